"""What came of a test's replays taken together: that of the whole run, and one for each step called alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from playhead_proxy.engine import checks
from playhead_proxy.engine.replays import Replays
from playhead_proxy.engine.report import FileChange, Report, report_view
from playhead_proxy.launch.confinement import GUARD
from playhead_proxy.model import Json, Step


class Account:
    def __init__(self, expressions: Sequence[str]) -> None:
        self.parts: list[Replays] = []
        self.refused: dict[FileChange, None] = {}
        self.unfenced: dict[str, None] = {}
        """A sentence on each command that was not started."""
        self.created: Callable[[], list[FileChange]] = list
        self._expressions = expressions

    def steps(self) -> list[tuple[Step | None, str]]:
        """Each with its outcome. A blocked connection is no step."""
        return [
            (part.ledger.transcript.step(number), entry.outcome.value)
            for part in self.parts
            for number, entry in enumerate(part.ledger.entries)
        ]

    def view(self, report: Report) -> dict[str, Json]:
        view = report_view(report, GUARD, [step for step, _ in self.steps()].__getitem__)
        return view | {"diverged": True} if self.unfenced else view

    def report(self) -> Report:
        reports = [part.report() for part in self.parts]
        first, *later = reports
        # Once a step has been called alone, the rest of the run is not expected.
        is_first_expected = not later or (self.parts[0].options.only is not None and bool(first.entries))
        report = Report(
            tuple(entry for each in reports for entry in each.entries),
            tuple(step for each in (reports if is_first_expected else later) for step in each.unplayed),
            tuple(name for each in reports for name in each.ignored),
            files=(*self.refused, *self.created()),
        )
        if self._expressions:
            return replace(report, failed_checks=tuple(checks.failures(self._expressions, self.view(report))))
        return report
