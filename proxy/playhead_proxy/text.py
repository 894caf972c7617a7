"""Recorded text made safe and short enough to show to a person.

Text files as editors save them: with or without a byte order mark, in UTF-8, UTF-16 or UTF-32.
"""

import codecs
import re

# C0 and C1 controls start terminal escapes; the bidirectional controls reorder what stands around them; a lone
# surrogate cannot be encoded at all.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep: str = "") -> str:
    """`text` with every control character but those in `keep` spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def before_and_after(old: str, new: str) -> str:
    """Both, from a little before where they part."""
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    skipped = same - 30 if same > 60 else 0
    return " → ".join(clip("…" * bool(skipped) + text[skipped:], 80) for text in (old, new))


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_text(data: bytes) -> str:
    """With LF line ends. Raises ValueError that names the first line which is not text."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    # Every file that Playhead reads starts in ASCII, so a zero byte gives away UTF-16 that has no mark.
    if encoding == "utf-8-sig" and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not valid {encoding.removesuffix('-sig').upper()}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
