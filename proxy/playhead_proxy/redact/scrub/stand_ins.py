"""The personal values of one run, and their stand-ins. Each is written in the form of the value that it replaces."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from playhead_proxy.redact.scrub import finding
from playhead_proxy.redact.scrub.finding import Change, DataKind, PersonalValue, UnescapedText, luhn

_DOMAIN = "scrubbed.example.com"
_DIALLING = re.compile(r"\+(?:[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3})0?|0+|1(?=\d{10})|")
_NOT_DIALLED = re.compile(r"[^\d+]|(?<=.)\+")
_DIGIT = re.compile(r"[0-9]")

# As in `CUST-\d+`, whose letters say what sort of value follows, and which an agent may well look for.
_FIXED_START = re.compile(r"(?:\\b)?([A-Za-z_-]+)(?=\\d|\[0-9)")
# A match stops where a JSON string does.
_WITHIN_A_STRING = re.compile(r'"*+([^"]*)')
_SHORTEST_SOUGHT = 4


def changes(sort: DataKind, original: str, new: str, start: int) -> Iterator[Change]:
    """Punctuation is left as it was spelled, so a stand-in is escaped wherever its original was."""
    if sort is DataKind.EMAIL:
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
    """A value with digits keeps its shape, and stays a number if it was one. `kept` characters are the pattern's."""
    prefix, own = original[:kept], original[kept:]
    size = len(_DIGIT.findall(own))
    digits = f"9{number:0{max(0, size - 1)}}"
    if len(digits) != size:
        return digits if original.isdecimal() else f"Scrubbed{number}"
    letter = "f" if re.fullmatch(r"[0-9a-fA-F-]+", own) else "x"
    masked = re.sub(r"[^\W0-9_]", lambda found: letter.upper() if found[0].isupper() else letter, own)
    return prefix + _with_digits(masked, digits)


class Register:
    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns = patterns
        self._starts = [found[1] for pattern in patterns if (found := _FIXED_START.match(pattern.pattern))]
        self.originals: dict[tuple[DataKind, str], str] = {}
        """The values that have been met, by sort and key."""
        self._numbers: dict[tuple[DataKind, str], int] = {}
        self._sought: re.Pattern[str] | None = None

    def matches(self, view: UnescapedText) -> list[PersonalValue]:
        """The values in order. Of those that overlap, the leftmost and then the longest counts."""
        found = (*self._by_pattern(view.text), *finding.emails(view), *finding.numbers(view.text))
        result: list[PersonalValue] = []
        for match in sorted(found, key=lambda match: (match.start, -match.end)):
            is_free = not result or match.start >= result[-1].end
            if is_free and (match.is_certain or (match.sort, match.key) in self.originals):
                result.append(match)
        return result

    def survey(self, view: UnescapedText) -> list[Change]:
        """Notes the values, and changes nothing."""
        for match in self.matches(view):
            self.originals.setdefault((match.sort, match.key), view.text[match.start : match.end])
        return []

    def assign(self) -> list[str]:
        """Ends the survey. Returns the stand-ins, in the order in which their originals were met."""
        taken = {_plain(sort, original) for (sort, _), original in self.originals.items()}
        numbers: Counter[DataKind] = Counter()
        result = []
        for (sort, key), original in self.originals.items():
            # A stand-in must not be some other value's original. A short phone number has only 100 to choose from.
            for _attempt in range(100):
                numbers[sort] += 1
                new = self._stand_in(sort, original, numbers[sort])
                if _plain(sort, new) not in taken:
                    break
            self._numbers[sort, key] = numbers[sort]
            result.append(new)
        # What a pattern found by its context is also replaced where that context is missing.
        values = [key for sort, key in self.originals if sort is DataKind.PATTERN and len(key) >= _SHORTEST_SOUGHT]
        if values:
            choices = "|".join(map(re.escape, sorted(values, key=len, reverse=True))).replace("\\ ", "[ +]")
            self._sought = re.compile(rf"(?<![0-9A-Za-z])(?<!\d\.)(?:{choices})(?![0-9A-Za-z]|\.\d)")
        return result

    def replacements(self, view: UnescapedText) -> list[Change]:
        result: list[Change] = []
        for start, end, sort, key, _ in self.matches(view):
            # Pieces of a stream that were joined may show a value that the survey met in no other place.
            number = self._numbers.setdefault((sort, key), len(self._numbers) + 100)
            original = self.originals[sort, key] = view.text[start:end]
            result += changes(sort, original, self._stand_in(sort, original, number), start)
        return result

    def _stand_in(self, sort: DataKind, original: str, number: int) -> str:
        match sort:
            case DataKind.EMAIL:
                return f"person{number}@{_DOMAIN}"
            case DataKind.PHONE:
                return _with_digits(original, _phone(_NOT_DIALLED.sub("", original), number))
            case DataKind.CARD:
                return _with_digits(original, _card("".join(_DIGIT.findall(original)), number))
            case DataKind.PATTERN:
                kept = max((len(start) for start in self._starts if original.startswith(start)), default=0)
                return _like(original, number, kept)

    def _by_pattern(self, text: str) -> Iterator[PersonalValue]:
        for pattern in self._patterns:
            at = 0
            while at <= len(text) and (found := pattern.search(text, at)):
                start, end = found.span(1 if pattern.groups and found[1] is not None else 0)
                inner = _WITHIN_A_STRING.match(text, start, end)
                if inner and inner[1]:
                    yield PersonalValue(*inner.span(1), DataKind.PATTERN, inner[1].replace("+", " "))
                is_clipped = inner is not None and inner.end() < end
                at = max(inner.end() if inner and is_clipped else found.end(), found.start() + 1)
        for found in self._sought.finditer(text) if self._sought else ():
            yield PersonalValue(*found.span(), DataKind.PATTERN, found[0].replace("+", " "))


def _plain(sort: DataKind, value: str) -> tuple[DataKind, str]:
    if sort in (DataKind.PHONE, DataKind.CARD):
        return sort, re.sub(r"\D", "", value)[-finding.SAME_PHONE if sort is DataKind.PHONE else 0 :]
    return sort, value.lower()
