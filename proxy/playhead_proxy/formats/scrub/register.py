"""The personal values of one run, and the stand-in that each gets."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from playhead_proxy.formats.scrub import finding, standins
from playhead_proxy.formats.scrub.finding import Match, Sort
from playhead_proxy.formats.scrub.view import Change, View

# As in `CUST-\d+`, whose letters say what sort of value follows, and which an agent may well look for.
_FIXED_START = re.compile(r"(?:\\b)?([A-Za-z_-]+)(?=\\d|\[0-9)")
# A match stops where a JSON string does.
_WITHIN_A_STRING = re.compile(r'"*+([^"]*)')
_SHORTEST_SOUGHT = 4


@dataclass(slots=True)
class _Known:
    original: str
    number: int = 0


class Register:
    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns = patterns
        self._starts = [found[1] for pattern in patterns if (found := _FIXED_START.match(pattern.pattern))]
        self._known: dict[tuple[Sort, str], _Known] = {}
        self._sought: re.Pattern[str] | None = None

    def __len__(self) -> int:
        return len(self._known)

    def sorts(self) -> list[Sort]:
        return [sort for sort, _ in self._known]

    def matches(self, view: View) -> list[Match]:
        """In order. Of those that overlap, the leftmost and then the longest counts."""
        found = (*self._by_pattern(view.text), *finding.emails(view), *finding.numbers(view.text))
        result: list[Match] = []
        for match in sorted(found, key=lambda match: (match.start, -match.end)):
            is_free = not result or match.start >= result[-1].end
            if is_free and (match.is_certain or (match.sort, match.key) in self._known):
                result.append(match)
        return result

    def survey(self, view: View) -> list[Change]:
        """Notes the values, and changes nothing."""
        for match in self.matches(view):
            self._known.setdefault((match.sort, match.key), _Known(view.text[match.start : match.end]))
        return []

    def assign(self) -> list[str]:
        """Ends the survey. Returns the stand-ins, in the order in which their originals were met."""
        taken = {_plain(sort, known.original) for (sort, _), known in self._known.items()}
        numbers: Counter[Sort] = Counter()
        result = []
        for (sort, _), known in self._known.items():
            # A stand-in must not be some other value's original. A short phone number has only 100 to choose from.
            for _attempt in range(100):
                numbers[sort] += 1
                new = self._stand_in(sort, known.original, numbers[sort])
                if _plain(sort, new) not in taken:
                    break
            known.number = numbers[sort]
            result.append(new)
        # What a pattern found by its context is also replaced where that context is missing.
        values = [key for sort, key in self._known if sort is Sort.PATTERN and len(key) >= _SHORTEST_SOUGHT]
        if values:
            choices = "|".join(map(re.escape, sorted(values, key=len, reverse=True))).replace("\\ ", "[ +]")
            self._sought = re.compile(rf"(?<![0-9A-Za-z])(?<!\d\.)(?:{choices})(?![0-9A-Za-z]|\.\d)")
        return result

    def replacements(self, view: View) -> list[Change]:
        result: list[Change] = []
        for start, end, sort, key, _ in self.matches(view):
            # Pieces of a stream that were joined may show a value that the survey met in no other place.
            known = self._known.setdefault((sort, key), _Known(key, len(self._known) + 100))
            original = view.text[start:end]
            result += standins.changes(sort, original, self._stand_in(sort, original, known.number), start)
        return result

    def _stand_in(self, sort: Sort, original: str, number: int) -> str:
        kept = max((len(start) for start in self._starts if original.startswith(start)), default=0)
        return standins.stand_in(sort, original, number, kept)

    def _by_pattern(self, text: str) -> Iterator[Match]:
        for pattern in self._patterns:
            at = 0
            while at <= len(text) and (found := pattern.search(text, at)):
                start, end = found.span(1 if pattern.groups and found[1] is not None else 0)
                inner = _WITHIN_A_STRING.match(text, start, end)
                if inner and inner[1]:
                    yield Match(*inner.span(1), Sort.PATTERN, inner[1].replace("+", " "))
                is_clipped = inner is not None and inner.end() < end
                at = max(inner.end() if inner and is_clipped else found.end(), found.start() + 1)
        for found in self._sought.finditer(text) if self._sought else ():
            yield Match(*found.span(), Sort.PATTERN, found[0].replace("+", " "))


def _plain(sort: Sort, value: str) -> tuple[Sort, str]:
    if sort in (Sort.PHONE, Sort.CARD):
        return sort, re.sub(r"\D", "", value)[-finding.SAME_PHONE if sort is Sort.PHONE else 0 :]
    return sort, value.lower()
