"""The n-th stand-in of each sort, written in the form of the value that it replaces."""

import re
from collections.abc import Iterator

from playhead_proxy.formats.scrub.finding import Sort, luhn
from playhead_proxy.formats.scrub.view import Change

_DOMAIN = "scrubbed.example.com"
_DIALLING = re.compile(r"\+(?:[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3})0?|0+|1(?=\d{10})|")
_NOT_DIALLED = re.compile(r"[^\d+]|(?<=.)\+")
_DIGIT = re.compile(r"[0-9]")


def stand_in(sort: Sort, original: str, number: int, kept: int = 0) -> str:
    """`kept` is how many characters at the start belong to the pattern, and not to the value."""
    match sort:
        case Sort.EMAIL:
            return f"person{number}@{_DOMAIN}"
        case Sort.PHONE:
            return _with_digits(original, _phone(_NOT_DIALLED.sub("", original), number))
        case Sort.CARD:
            return _with_digits(original, _card("".join(_DIGIT.findall(original)), number))
        case Sort.PATTERN:
            return _like(original, number, kept)


def changes(sort: Sort, original: str, new: str, start: int) -> Iterator[Change]:
    """Punctuation is left as it was spelled, so a stand-in is escaped wherever its original was."""
    if sort is Sort.EMAIL:
        at, (local, _, domain) = start + original.index("@"), new.partition("@")
        yield from ((start, at, local), (at + 1, start + len(original), domain))
    elif not new.isalnum():
        pairs = enumerate(zip(original, new, strict=True), start)
        yield from ((at, at + 1, after) for at, (before, after) in pairs if before != after)
    else:
        yield start, start + len(original), new


def _with_digits(original: str, digits: str) -> str:
    rest = iter(digits)
    return _DIGIT.sub(lambda _: next(rest), original)


def _phone(dialled: str, number: int) -> str:
    """555-0100 to 555-0199 are set aside for fiction in North America. The country's code stays."""
    found = _DIALLING.match(dialled)
    prefix = found[0] if found else ""
    size = len(dialled) - len(prefix)
    own = f"{2 + number // 100:02}55501{number % 100:02}".rjust(size, "2")
    return prefix.removeprefix("+") + own[len(own) - size :]


def _card(digits: str, number: int) -> str:
    """Zeros between the network's digits and a serial number, with a check digit that is right."""
    network = digits[: 1 if digits.startswith("4") else 2]
    body = network + str(number).zfill(len(digits) - len(network) - 1)
    return next(body + check for check in "0123456789" if luhn(body + check))


def _like(original: str, number: int, kept: int) -> str:
    """A value with digits keeps its shape, and stays a number if it was one."""
    prefix, own = original[:kept], original[kept:]
    size = len(_DIGIT.findall(own))
    digits = f"9{number:0{max(0, size - 1)}}"
    if len(digits) != size:
        return digits if original.isdecimal() else f"Scrubbed{number}"
    letter = "f" if re.fullmatch(r"[0-9a-fA-F-]+", own) else "x"
    masked = re.sub(r"[^\W0-9_]", lambda found: letter.upper() if found[0].isupper() else letter, own)
    return prefix + _with_digits(masked, digits)
