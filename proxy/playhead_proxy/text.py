"""Decodes a text file, and makes recorded text safe and short enough to show to a person."""

import json
import re

# C0 and C1 controls start terminal escapes; the bidirectional controls reorder what stands around them; a lone
# surrogate cannot be encoded at all.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep: str = "") -> str:
    """Returns `text` with every control character but those in `keep` spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def before_and_after(old: str, new: str) -> str:
    """Shows both texts, from a little before their first difference."""
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    skipped = same - 30 if same > 60 else 0
    return " → ".join(clip(f"…{text[skipped:]}" if skipped else text, 80) for text in (old, new))


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def decode_text(data: bytes) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, and gives LF line ends. Raises ValueError that names a line which is not text."""
    encoding = json.detect_encoding(data)  # It fits any text that starts with a byte order mark or in ASCII.
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not valid {encoding.removesuffix('-sig').upper()}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
