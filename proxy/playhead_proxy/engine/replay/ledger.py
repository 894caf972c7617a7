"""The account of one replay: what became of each input, in the order in which they came."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace

from playhead_proxy.engine.replay.report import Played, ReportEntry
from playhead_proxy.insight.pins import likely_causes
from playhead_proxy.match.index import without_body
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Outcome, Pins, Request, Step


class Ledger:
    def __init__(self, say: Callable[[str], None], pins: Pins, pins_now: Callable[[], Pins]) -> None:
        self.say = say
        self.entries: list[ReportEntry] = []
        self.ignored: list[str] = []
        self.transcript = Transcript()
        self._pins, self._pins_now = pins, pins_now
        self._first_miss: Miss | None = None

    def add(self, entry: ReportEntry, step: Step, same_as: Callable[[], Step] | None = None) -> int:
        """Returns the entry's number. `same_as` gives a recorded step whose body means the same as this one's."""
        self.transcript.add(len(self.entries), step, same_as)
        self.entries.append(entry)
        return len(self.entries) - 1

    def missed(self, entry: ReportEntry, miss: Miss) -> Miss:
        """Marks the entry as a miss, and tells the user, with what is likely to have caused it."""
        steered = (each for each in reversed(self.entries) if each.outcome in (Played.CHANGED, Played.INJECTED))
        cause, hint = next(steered, None), None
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
    """A miss that may be an earlier step's doing is offered no rule, which would only hide that."""
    return replace(miss, remedy="" if miss.rules else miss.remedy, rules=(), tolerable=())


class Transcript:
    """The steps of a replay as they really went, by their numbers in the ledger, in case it is saved or reported.

    A long conversation's requests add up to far more than fits in memory, so each is fetched when it is wanted.
    """

    def __init__(self) -> None:
        self._steps: dict[int, tuple[Step, Callable[[], bytes]]] = {}
        self.outcomes: dict[int, Callable[[], Outcome]] = {}
        """Those that are not in the step that was added: a recorded one, or a live one once it has ended."""
        self._spool = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
        self.close = weakref.finalize(self, self._spool.close)

    def add(self, entry: int, step: Step, same_as: Callable[[], Step] | None) -> None:
        def read() -> bytes:
            self._spool.seek(start)
            return self._spool.read(size)

        if not same_as:
            start, size = self._spool.seek(0, 2), self._spool.write(_body(step))
        self._steps[entry] = without_body(step), (lambda: _body(same_as())) if same_as else read

    def step(self, entry: int) -> Step | None:
        """Returns None for an entry that was no step, such as a blocked connection."""
        if entry not in self._steps:
            return None
        step, body = self._steps[entry]
        whole = replace(step.input, body=body()) if isinstance(step.input, Request) else step.input
        return replace(step, input=whole, outcome=self.outcomes[entry]() if entry in self.outcomes else step.outcome)

    def __iter__(self) -> Iterator[Step]:
        return filter(None, map(self.step, self._steps))


def _body(step: Step) -> bytes:
    return step.input.body if isinstance(step.input, Request) else b""
