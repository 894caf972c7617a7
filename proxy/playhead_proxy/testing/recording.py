"""Recording one test inside this process, into a store that lasts as long as the test."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from playhead import flush
from playhead_proxy import model
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, safe, writing
from playhead_proxy.formats.fixture.rules import with_rules
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.redact import Redactor
from playhead_proxy.server import handlers
from playhead_proxy.session import pins
from playhead_proxy.session.agent_env import visible_environment
from playhead_proxy.session.boundaries import Boundaries
from playhead_proxy.store import Store, Writer
from playhead_proxy.testing import divergence, proxy_thread, realtime
from playhead_proxy.testing.calls import Call, selected
from playhead_proxy.testing.options import Choices

RECORDED_BY = "recorded-by", "pytest"

_LINGER = 0.05


class InProcessRecording:
    """What the `playhead` fixture is while a test is recorded."""

    is_recording = True

    def __init__(self, name: str, choices: Choices, say: Callable[[str], None]) -> None:
        self._choices, self._say = choices, say
        visible = visible_environment()
        self._redactor = Redactor(visible, choices.options.rules.secrets)
        self._witness = ValueOrigins([*sys.argv, *visible.values()])
        self._boundaries = Boundaries(choices.boundaries)
        pinned = pins.gather(["pytest", name], self._redactor) | pins.of_python(sys.version.split()[0], sys.path)
        pinned |= model.Pins(boundaries=tuple(self._boundaries.specs) or None, unseeded=divergence.HASH_SEED is None)
        labels = dict([RECORDED_BY])
        self._run = model.Run(model.new_id(), name.rpartition("::")[2], realtime.now(), labels=labels, pins=pinned)
        self._whole: model.Recording | None = None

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
        self._sidecar.ask(partial(self._recordings.outside.pin, model.Pins(teardown_started=realtime.now())))

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._sidecar = stack.enter_context(proxy_thread.reserved())
            stage = self._sidecar.stage
            self._store = stack.enter_context(Store.open(stage.folder / "store", create=True))
            writer = stack.enter_context(Writer(self._store))
            self._recordings = recordings = RunRouter(
                writer, self._redactor, self._run, self._say, self._witness, one_run=True
            )
            listeners = {
                **self._boundaries.listeners,
                **self._witness.listeners,
                "direct": lambda fields: recordings.outside.unrecorded(fields[0], "it went round the proxy"),
            }
            catch_up = partial(stage.journal.read, listeners)
            variables = {"PLAYHEAD_MODE": "record"} | pins.seed_variables(self._run.pins) | self._boundaries.variables
            try:
                with self._sidecar.serving(handlers.RecordHandler(recordings, catch_up), variables, linger=_LINGER):
                    yield
                catch_up()
                for complaint in self._boundaries.complaints():
                    recordings.outside.gap(complaint)
            finally:
                recordings.finish(None)
            stored = self._so_far()
            # A block's beginning moves that of its run.
            self._whole = replace(stored, run=replace(stored.run, started=self._run.started), steps=list(stored.steps))

    def write(self, file: Path) -> int:
        """Returns the number of steps."""
        if self._recordings.failed:
            raise PlayheadError(f"{file} was not written, because Playhead failed while it recorded")
        recording, redactor = self._so_far(), self._redactor
        safe.teach(redactor, recording)
        recording = with_rules(safe.cleaned(with_model_pins(recording), redactor), self._choices.settings.rule_tables)
        try:
            fixture.load(text := fixture.dump(recording))
            writing.write_atomically(file.resolve(), [text.encode(errors="backslashreplace")])
        except (OSError, ValueError) as error:
            raise PlayheadError(f"cannot write {file}: {error}") from None
        return len(recording.steps)

    def _so_far(self) -> model.Recording:
        return self._whole or self._store.load(self._run.id)
