"""The account of one replay: what became of each input, in the order in which they came."""

from collections.abc import Callable
from dataclasses import replace

from playhead_proxy.engine.report import Entry, Played
from playhead_proxy.engine.transcript import Transcript
from playhead_proxy.insight.pins import likely_causes
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Outcome, Pins, Step


class Ledger:
    def __init__(self, say: Callable[[str], None], pins: Pins, pins_now: Callable[[], Pins]) -> None:
        self.say = say
        self.entries: list[Entry] = []
        self.ignored: list[str] = []
        self.transcript = Transcript()
        self._pins, self._pins_now = pins, pins_now
        self._first_miss: Miss | None = None

    def add(
        self, entry: Entry, step: Step, outcome: Callable[[], Outcome | None], same_as: Callable[[], Step] | None = None
    ) -> Entry:
        self.transcript.add(len(self.entries), step, outcome, same_as)
        self.entries.append(entry)
        return entry

    def missed(self, entry: Entry, miss: Miss) -> Miss:
        """Says it, with what is likely to have caused it."""
        cause = next(
            (each for each in reversed(self.entries) if each.outcome in (Played.CHANGED, Played.INJECTED)), None
        )
        hint = None
        if cause and cause is not entry:
            miss = _without_rules(miss)
            how = "ran live and gave another result" if cause.outcome is Played.CHANGED else "was injected"
            hint = f"This follows {cause.name}, which {how}. The run has no answer for what comes of that: see --until."
        elif self._first_miss:
            miss = _without_rules(miss)
            hint = f"This may follow from the first miss, {self._first_miss.name}." if miss.differences else None
        elif causes := likely_causes(self._pins, self._pins_now()):
            hint = f"Changed since the recording: {'; '.join(causes)}."
        miss = replace(miss, hints=(*miss.hints, hint)) if hint else miss
        self._first_miss = self._first_miss or miss
        entry.outcome, entry.miss = Played.MISS, miss
        self.say("miss: " + "\n".join(miss.lines()))
        return miss


def _without_rules(miss: Miss) -> Miss:
    """For a miss that may be an earlier step's doing. A rule would only hide that."""
    return replace(miss, remedy="" if miss.rules else miss.remedy, rules=(), tolerable=())
