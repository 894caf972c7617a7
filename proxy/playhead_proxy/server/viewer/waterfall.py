"""A run's steps as the waterfall's rows, kept up to date by reading only the steps that can have changed."""

import threading
from dataclasses import asdict

from playhead_proxy.insight.timeline import headline
from playhead_proxy.model import Json, Kind, Recording, Request, Step, header, new_id
from playhead_proxy.server.viewer.run_source import RunSource
from playhead_proxy.text import clip
from playhead_proxy.wire.decoding import answer_of, decode

_LONGEST_TITLE = 300


class Waterfall:
    def __init__(self, source: RunSource, run_id: str) -> None:
        self._source, self._run_id = source, run_id
        self._rows: list[tuple[int, dict[str, Json]]] = []
        """Each row has the revision in which it last changed."""
        self._indexes: dict[str | None, int] = {}
        self._epoch = new_id()
        """This tells this object's revisions from those of one that was here before, or in an earlier server."""
        self._revision = 0
        self._lock = threading.Lock()

    def changes(self, since: str) -> tuple[Recording, str, list[Json]]:
        """Returns the run, its revision now, and the rows that differ from those of revision `since`."""
        epoch, _, number = since.partition("-")
        known = int(number) if epoch == self._epoch and number.isdecimal() and len(number) < 16 else 0
        with self._lock:
            recording = self._source.load(self._run_id)
            self._catch_up(recording)
            changed: list[Json] = [row for revision, row in self._rows if revision > known]
            return recording, f"{self._epoch}-{self._revision}", changed

    def _catch_up(self, recording: Recording) -> None:
        self._revision += 1
        steps, known = recording.steps, len(self._rows)
        # A step may be stored after one that started later, which moves those behind it.
        if not 0 < known <= len(steps) or self._indexes.get(steps[known - 1].id) != known:
            steps, known = self._source.outline(self._run_id)[: len(steps)], 0
            self._rows, self._indexes = [], {}
        for position, (_, row) in enumerate(self._rows):
            if row["duration"] is None and (step := steps[position]).outcome:
                self._rows[position] = self._row(step, position + 1, recording)
        for position in range(known, len(steps)):
            self._rows.append(self._row(steps[position], position + 1, recording))

    def _row(self, step: Step, index: int, recording: Recording) -> tuple[int, dict[str, Json]]:
        shown = headline(step, answer_of(step))
        if _is_named_by_its_body(step, shown.is_error):
            whole = recording.steps[index - 1]
            shown = headline(whole, decode(whole))
        self._indexes[step.id] = index
        return self._revision, {
            "index": index,
            "kind": step.kind.value,
            "parent": self._indexes.get(step.parent),
            **asdict(shown),
            "title": clip(shown.title, _LONGEST_TITLE),
            "at": round(step.started - recording.run.started, 6),
            "duration": round(step.outcome.ended - step.started, 6) if step.outcome else None,
        }


def _is_named_by_its_body(step: Step, is_error: bool) -> bool:
    """Only an MCP call, or a model call with no answer to name the model, needs its costly request body."""
    if not isinstance(step.input, Request):
        return False
    if step.kind is Kind.LLM:
        return is_error or step.outcome is None
    return step.kind is Kind.TOOL or "text/event-stream" in header(step.input.headers, "accept")
