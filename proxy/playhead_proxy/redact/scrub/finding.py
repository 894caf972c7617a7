"""Finds e-mail addresses, phone numbers and card numbers, in the text that a reader sees once escapes are undone.

Digits are more often an id, a time or an amount than a person's. So a number needs evidence: its form, its check digit,
or the word before it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple
from urllib.parse import unquote

from playhead_proxy.redact import PLACEHOLDER, neutral
from playhead_proxy.wire.edits import Edit

type Change = tuple[int, int, str]
"""A stretch of the text, and what to put there. That must need no escaping."""

# JSON inside JSON doubles its backslashes, and a URL inside a URL escapes its percent signs.
_ESCAPE = re.compile(
    r'\\++(?:u(?P<json>[0-9a-fA-F]{4})|(?P<short>[nrt"/]))?'
    r"|(?P<url>%(?:25){0,3}[0-7][0-9a-fA-F]|%[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){1,3})"
    r"|&\#(?:(?P<decimal>[0-9]{2,4})|x(?P<hex>[0-9a-fA-F]{2,4}));"
)
_SHORT = {"n": "\n", "r": "\r", "t": "\t"}

# Scripts that are written without spaces are left out, or an address would take in the sentence around it.
_LETTER = r"0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u04ff"
_LOCAL = re.compile(rf"[{_LETTER}_][{_LETTER}_.+'-]*+\Z")
_DOMAIN = re.compile(rf"@(?:[{_LETTER}-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}(?![0-9A-Za-z])")
_FILE = re.compile(r"(?i)\.(?:png|jpe?g|gif|svg|webp|js|css|json|service)\Z")
_URL_USER = re.compile(r"://[^\s/\"'<>?&=]*\Z")
_BINARY = re.compile("[\x00-\x08\x0e-\x1f\udc80-\udcff]")
_SHORT_ADDRESS = 12

_DIGITS = re.compile(r"[0-9][0-9 ().+\u00a0\u2010-\u2013-]{5,}[0-9]")
_GAP = r"[ .+\u00a0\u2010-\u2013-]"
_FORMS = {
    "grouped": rf"[2-6]\d{{3}}(?:(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}})",
    "american": rf"(?:\+?1{_GAP}?)?(?:\([2-9]\d\d\){_GAP}?|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}|\+1{_GAP}?\d{{10}}",
    "international": rf"\+[1-9](?:(?:{_GAP}?\(|\){_GAP}?|{_GAP})?\d){{7,14}}",
    "national": rf"(?:\(0[1-9]\d{{0,3}}\){_GAP}?|0[1-9]\d{{0,3}}[ -])(?:\d{{3,4}}[ -]\d{{3,4}}|\d{{6,8}})"
    rf"|0[1-9](?:[ .]\d\d){{4}}",
    "bare": r"\d{7,19}",
}
_NUMBER = re.compile(
    r"(?<![0-9A-Za-z_])(?<![0-9A-Za-z][-])(?<!\d[.:])(?:"
    + "|".join(f"(?P<{name}>{form})" for name, form in _FORMS.items())
    + r")(?![0-9A-Za-z_]|[.:]\d|-[0-9A-Za-z])",
    re.ASCII,
)
_LOOSE = re.compile(r"(?<![\w.-])(?<!\d:)\d{2,5}(?:[ -]\d{2,8}){1,4}(?!\w|[.:-]\d)", re.ASCII)
_ISSUED = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
_NOT_A_PHONE = re.compile(r"\+\d++\.\d++|\+\d{0,9}|\+\d*00000|\+\d{1,3}(?:[ .]\d{3})*[ .]000|\d{4}-\d\d-\d\d.*")

_THEN = r"(?:[ _-]?(?:number|num|no)s?)?(?: is)?[\s\"':=#>\[.+]{0,8}\Z"
_SAYS_PHONE = re.compile(
    rf"(?i)(?:phone|mobile|whatsapp|msisdn|(?<![a-z])(?:tel|fax|cell|sms)|call(?: \w+)? (?:at|on)){_THEN}"
)
_SAYS_CARD = re.compile(rf"(?i)(?:card|visa|amex|(?<![a-z])(?:pan|cc)){_THEN}")
_SAYS_OTHER = re.compile(
    r"(?:(?<![A-Za-z])(?i:id|ids|order|invoice|sku|seed|nonce|created|at|ts|ms|ns)|Ids?|IDs?|At"
    r"|(?i:amount|total|price|balance|tokens|count|time|timestamp|size|length))[\"']?\s?[:=#][\s\"'\[]{0,4}\Z"
)
_CONTEXT = 40
SAME_PHONE = 9
"""Numbers that end in this many of the same digits differ only in how they are dialled."""


class UnescapedText:
    """Bytes as text, with JSON, URL and HTML escapes undone. It turns changes to that text into edits to the bytes."""

    def __init__(self, data: bytes) -> None:
        self._raw = data.decode("utf-8", "surrogateescape")
        self._seen = [0]
        self._shifts = [0]
        self.text = _ESCAPE.sub(self._character, self._raw)

    def spelling(self, at: int) -> str:
        return self._raw[self._place(at) : self._place(at + 1)]

    def edits(self, changes: Iterable[Change]) -> Iterator[Edit]:
        """`changes` are in order and do not overlap."""
        position = offset = 0
        for start, end, replacement in changes:
            first, last = self._place(start), self._place(end)
            begins = offset + self._size(position, first)
            position, offset = last, begins + self._size(first, last)
            yield Edit(begins, offset, replacement.encode())

    def _size(self, start: int, end: int) -> int:
        return len(self._raw[start:end].encode("utf-8", "surrogateescape"))

    def _place(self, at: int) -> int:
        return at + self._shifts[bisect_right(self._seen, at) - 1]

    def _character(self, found: re.Match[str]) -> str:
        self._shifts.append(self._shifts[-1] + len(found[0]) - 1)
        self._seen.append(found.end() - self._shifts[-1])
        if digits := found["json"] or found["hex"]:
            return chr(int(digits, 16))
        if escape := found["url"]:
            return unquote("%" + escape[-2:] if escape.count("%") == 1 else escape)[0]
        if found["decimal"]:
            return chr(int(found["decimal"]))
        return _SHORT.get(found["short"], found["short"] or "\\")


class DataKind(Enum):
    EMAIL = "e-mail address", "e-mail addresses"
    PHONE = "phone number", "phone numbers"
    CARD = "card number", "card numbers"
    PATTERN = "value that matches a pattern", "values that match a pattern"


class PersonalValue(NamedTuple):
    start: int
    end: int
    sort: DataKind
    key: str
    """The key is the same for every way of writing one value."""
    is_certain: bool = True
    """One that is not is replaced only if its key was certain somewhere else."""


def emails(view: UnescapedText) -> Iterator[PersonalValue]:
    text = view.text
    for domain in _DOMAIN.finditer(text):
        at, end = domain.span()
        local = _LOCAL.search(text, max(0, at - 64), at)
        if not local or _FILE.search(domain[0]):
            continue
        start = local.start()
        if view.spelling(at).startswith("%"):
            # Where the @ had to be escaped, a plain + is a space.
            start = max((place + 1 for place in range(start, at) if view.spelling(place) == "+"), default=start)
        is_login = _URL_USER.search(text, max(0, start - 200), start) or neutral(text[start:at]) in ("git", PLACEHOLDER)
        is_chance = end - start < _SHORT_ADDRESS and _BINARY.search(text, max(0, start - 16), end + 16)
        if start < at and not is_login and not is_chance:
            yield PersonalValue(start, end, DataKind.EMAIL, text[start:end].lower())


def numbers(text: str) -> Iterator[PersonalValue]:
    for run in _DIGITS.finditer(text):
        span = max(0, run.start() - 2), run.end() + 2
        for found in (*_NUMBER.finditer(text, *span), *_LOOSE.finditer(text, *span)):
            yield from _judged(found, text[max(0, found.start() - _CONTEXT) : found.start()])


def _judged(found: re.Match[str], before: str) -> Iterator[PersonalValue]:
    form, digits = found.lastgroup, re.sub(r"\D", "", found[0])
    if form in ("grouped", "bare") and len(digits) >= 13 and luhn(digits) and neutral(digits) != PLACEHOLDER:
        looks_it = form == "grouped" or _ISSUED.fullmatch(digits) is not None
        is_certain = _SAYS_CARD.search(before) or (looks_it and not _SAYS_OTHER.search(before))
        yield PersonalValue(*found.span(), DataKind.CARD, digits, bool(is_certain))
    if form != "grouped" and 7 <= len(digits) <= 15:
        looks_it = form in ("american", "international") or (form == "national" and len(digits) >= 10)
        is_certain = _SAYS_PHONE.search(before) or (looks_it and not _SAYS_OTHER.search(before))
        is_other = form != "american" and _NOT_A_PHONE.fullmatch(found[0])
        yield PersonalValue(*found.span(), DataKind.PHONE, digits[-SAME_PHONE:], bool(is_certain) and not is_other)


def luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits))) % 10 == 0
