"""Records one test inside this process, into a store that lasts as long as the test."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from playhead import flush
from playhead._embedding import now
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, safe, writing
from playhead_proxy.formats.fixture.rules import with_rules
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.model import Pins, Recording
from playhead_proxy.session.record import RecordSession
from playhead_proxy.store import Store, Writer
from playhead_proxy.testing import proxy_thread
from playhead_proxy.testing.calls import Call, selected
from playhead_proxy.testing.options import Choices

RECORDED_BY = "recorded-by", "pytest"

_LINGER_S = 0.05


class InProcessRecording:
    """The `playhead` fixture is one of these while a test is recorded."""

    is_recording = True

    def __init__(self, test_id: str, choices: Choices, say: Callable[[str], None]) -> None:
        self._test_id, self._choices, self._say = test_id, choices, say
        self._whole: Recording | None = None

    def calls(self, name: str = "*") -> list[Call]:
        flush()
        return selected([(step, "live") for step in self._so_far().steps], name)

    @property
    def report(self) -> dict[str, Any]:
        keys = ("name", "kind", "outcome", "input", "output", "error", "llm")
        steps = [{key: getattr(call, key) for key in keys} for call in self.calls()]
        return {"diverged": False, "isolation": "none", "steps": steps, "unplayed": []}

    def call(self, *_: object, **__: object) -> NoReturn:
        raise PlayheadError("call() takes its arguments from a run, and this test has none yet. See `playhead export`")

    @contextmanager
    def ending(self) -> Iterator[None]:
        yield

    def note_teardown(self) -> None:
        self._proxy.ask(partial(self._session.router.outside.pin, Pins(teardown_started=now())))

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            proxy_thread.reserved(["pytest", self._test_id]) as self._proxy,
            Store.open(self._proxy.agent.folder / "store", create=True) as self._store,
            Writer(self._store) as writer,
        ):
            self._session = session = RecordSession(
                writer,
                self._choices.options.rules.secrets,
                self._proxy.agent,
                partial(RunRouter, one_run=True),  # A fixture holds one run, whatever blocks the test opens.
                name=self._test_id.rpartition("::")[2],
                labels=dict([RECORDED_BY]),
                boundaries=self._choices.options.boundaries,
                say=self._say,
            )
            try:
                with self._proxy.serving(session, {}, linger=_LINGER_S):
                    yield
            finally:
                session.finish(None)
            stored = self._so_far()
            run = replace(stored.run, started=session.run.started)  # The beginning of a block has moved it.
            self._whole = replace(stored, run=run, steps=list(stored.steps))

    def write(self, file: Path) -> int:
        """Writes the fixture, and returns its number of steps."""
        if self._session.router.failed:
            raise PlayheadError(f"{file} was not written, because Playhead failed while it recorded")
        recording, redactor = self._so_far(), self._session.redactor
        safe.teach(redactor, recording)
        recording = with_rules(safe.cleaned(with_model_pins(recording), redactor), self._choices.settings.rule_tables)
        try:
            fixture.load(text := fixture.dump(recording))
            writing.write_atomically(file.resolve(), [text.encode(errors="backslashreplace")])
        except (OSError, ValueError) as error:
            raise PlayheadError(f"cannot write {file}: {error}") from None
        return len(recording.steps)

    def _so_far(self) -> Recording:
        return self._whole or self._store.load(self._session.run.id)
