"""Regular expressions from a stranger, held to a time that is linear in the text that they are given.

No check of the pattern alone would do: `\\d+ ms` is quadratic on a long run of digits, and a fixture brings the text
too. `re` cannot be interrupted outside the main thread, so these run on `regex`, which can.
"""

import re
import time
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any, cast

from playhead_proxy.errors import PlayheadError
from playhead_proxy.text import clip, printable

RESERVE = 2.0
"""CPU seconds that a run's patterns may fall behind what their texts have earned them."""
LARGEST = 10_000

_PER_CHARACTER = 2e-6
_PER_TEXT = 1e-4
# `regex` reads `{e}` or `{d<2}` as leave to match approximately. To `re` a brace that opens no count is a character.
_BRACE = re.compile(r"(\\N\{|\\.|\{(?=\d*+,?\d*+\}))|\{", re.DOTALL)


class TooSlow(PlayheadError):
    pass


class RegexBudget:
    """The time that is left to the patterns of one run."""

    def __init__(self) -> None:
        self.credit = RESERVE

    def compile(self, text: str) -> re.Pattern[str]:
        """Raises as `re.compile` does, or ValueError. Of a pattern, rules use only `finditer` and `groups`."""
        if len(text) > LARGEST or _size(_parser.parse(text)) > LARGEST:
            raise ValueError(f"with its counted repeats written out, it has more than {LARGEST:,} parts")
        re.compile(text)
        return cast(re.Pattern[str], _Metered(text, self))


class _Metered:
    def __init__(self, pattern: str, meter: RegexBudget) -> None:
        import regex

        try:
            self._compiled = regex.compile(_BRACE.sub(lambda found: found[1] or r"\{", pattern), regex.VERSION0)
        except regex.error as error:
            raise ValueError(str(error)) from None
        self._meter = meter
        self.pattern = pattern
        self.groups = self._compiled.groups

    def finditer(self, text: str) -> Iterator[Any]:
        allowed = min(self._meter.credit, RESERVE) + _PER_TEXT + _PER_CHARACTER * len(text)
        started = time.thread_time()
        try:
            found = list(self._compiled.finditer(text, concurrent=False, timeout=allowed))
        except (TimeoutError, MemoryError):
            self._meter.credit = RESERVE  # The report of this failure is redacted too.
            raise TooSlow(
                f"the pattern '{printable(clip(self.pattern, 100))}' in the run's own rules takes too long on a text "
                f"of {len(text):,} characters; start it with fixed words and bound its repeats, as in \\d{{1,20}}"
            ) from None
        self._meter.credit = max(0.0, allowed - (time.thread_time() - started))
        return iter(found)


def _size(part: object) -> int:
    """What compiling costs, which no time limit covers: `regex` unrolls a repeat, and `re` lists a range."""
    match part:
        case (_parser.MAX_REPEAT | _parser.MIN_REPEAT | _parser.POSSESSIVE_REPEAT, (int(least), _, inner)):
            return (least + 1) * _size(inner)
        case (_parser.RANGE, (int(low), int(high))):
            return 1 + (min(high, 0xFFFF) - min(low, 0xFFFF)) // 256
    return max(1, sum(map(_size, part))) if isinstance(part, list | tuple | _parser.SubPattern) else 0
