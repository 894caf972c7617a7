"""What is stored of a run besides its steps: its labels and pins, and the notes on what it lacks."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace

from playhead_proxy.engine.workers import Workers
from playhead_proxy.model import Json, Note, Pins, Run

GAP = "gap"
UNRECORDED = "unrecorded"


class RunRecord:
    def __init__(self, workers: Workers, run: Run) -> None:
        self._workers = workers
        self._writer, self._redactor, self._warn = workers.writer, workers.redactor, workers.warn
        self.run = replace(run, name=self._redactor.text(run.name), labels=self._redactor.labels(run.labels))
        workers.late_secrets.note(self.run.id, self.run)
        self._lock = threading.Lock()
        self._gaps: dict[str, Future[None]] = {}
        self._unrecorded: set[str] = set()
        self.written = self._writer.put_run(self.run)
        """Of the latest change to the run itself."""

    def _check(self, written: Future[None]) -> None:
        if error := written.exception():
            self.crashed(error)

    def crashed(self, error: BaseException) -> None:
        self._workers.failures += 1
        self.gap(f"{type(error).__name__}: {error}")

    def gap(self, cause: str) -> None:
        """Says on the run that something is missing from it."""
        cause = self._redactor.text(cause)
        with self._lock:
            if cause in self._gaps:
                return
            self._gaps[cause] = self._writer.put_note(self.run.id, Note(GAP, {"cause": cause}))
        self._warn(f"the recording has a gap: {cause}")

    def mend(self) -> None:
        """Writes again the run itself and its gaps, if the store failed to take them."""
        with self._lock:
            if _has_failed(self.written):
                self.written = self._writer.put_run(self.run)
            for cause in [cause for cause, written in self._gaps.items() if _has_failed(written)]:
                self._gaps[cause] = self._writer.put_note(self.run.id, Note(GAP, {"cause": cause}))
                self._gaps[cause].add_done_callback(self._workers.note_write)

    @property
    def is_written(self) -> bool:
        return all(each.done() and not each.exception() for each in (self.written, *list(self._gaps.values())))

    def unrecorded(self, address: str, why: str) -> None:
        """Says on the run that the agent talked to this address in a way that could not be recorded."""
        if address not in self._unrecorded:
            self._unrecorded.add(address)
            self.note(UNRECORDED, {"address": address, "why": why})
            self._warn(self._redactor.text(f"traffic to {address} is not recorded: {why}"))

    def note(self, kind: str, data: Mapping[str, Json]) -> None:
        self._writer.put_note(self.run.id, Note(kind, self._redacted(data))).add_done_callback(self._check)

    def pin(self, pins: Pins) -> None:
        redacted = Pins.from_stored(self._redacted(pins.to_stored()))
        self._update(lambda run: replace(run, pins=run.pins | redacted))

    def label(self, labels: Mapping[str, str], started: float) -> None:
        redacted = self._redactor.labels(labels)
        self._update(lambda run: replace(run, labels={**run.labels, **redacted}, started=min(run.started, started)))

    def _update(self, change: Callable[[Run], Run]) -> None:
        with self._lock:
            self.run = change(self.run)
            self.written = written = self._writer.put_run(self.run)
        written.add_done_callback(self._check)

    def _redacted(self, data: Mapping[str, Json]) -> Mapping[str, Json]:
        redacted = self._redactor.value(data)
        assert isinstance(redacted, Mapping)
        return redacted

    @property
    def has_notes(self) -> bool:
        return bool(self._gaps or self._unrecorded)


def _has_failed(written: Future[None]) -> bool:
    return written.done() and written.exception() is not None
