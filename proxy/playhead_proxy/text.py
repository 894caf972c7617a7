"""Recorded text made safe and short enough to show to a person."""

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
