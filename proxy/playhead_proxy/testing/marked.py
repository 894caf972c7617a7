"""One marked test: whether it is replayed or recorded, and what comes of that after its body and after its teardown."""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pytest

from playhead import flush
from playhead._embedding import now
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, reading, safe, writing
from playhead_proxy.formats.fixture.rules import with_rules
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.model import Pins, Recording
from playhead_proxy.session.record import RecordSession
from playhead_proxy.store import Store, Writer
from playhead_proxy.testing import Diverged, fixture_folder, proxy_thread
from playhead_proxy.testing.calls import Call, selected
from playhead_proxy.testing.options import Choices
from playhead_proxy.testing.replaying import Replay
from playhead_proxy.text import count, printable

_RECORDED_BY = "recorded-by", "pytest"
_LINGER_S = 0.05
_LONGEST_NAME = 120
_CUT_SHORT = (
    "the replay passed its `until` step and stopped the agent, so the rest of this test did not run. "
    "Put the agent's call in `with playhead.ending():`"
)


class MarkedTest:
    def __init__(self, item: pytest.Item, mode: str) -> None:
        self.has_passed = self.has_failed = False
        self.said: list[str] = []
        self._item = item
        self._file, options = _fixture_and_options(item)
        self._was_faithful = False
        self._stack = ExitStack()
        self._choices = choices = Choices.of(options, item.path.parent)
        self.subject: Replay | InProcessRecording
        if self._records(mode):
            self.subject = InProcessRecording(item.nodeid, choices, self.said.append)
        else:
            self.subject = Replay(self._file, choices, item.config, self._say)
        self._stack.enter_context(self.subject.running())

    def _say(self, message: str) -> None:
        if not message.startswith("miss: "):  # The failure has those.
            self.said.append(message)

    def _records(self, mode: str) -> bool:
        if self._file.exists():
            may_replace = mode == "all" and not self._choices.needs_a_run
            # A fixture that no test recorded is an incident, which could not be recorded again.
            return may_replace and _RECORDED_BY in reading.read(self._file).run.labels.items()
        shown = shlex.quote(os.path.relpath(self._file))
        if self._choices.needs_a_run:
            raise PlayheadError(f"there is no fixture {shown}. Make it from a run: playhead export RUN -o {shown}")
        if mode == "none":
            test = shlex.quote(f"{os.path.relpath(self._item.path)}::{self._item.nodeid.partition('::')[2]}")
            raise PlayheadError(f"there is no fixture {shown}. Record it: pytest --playhead-record=once {test}")
        return True

    def after_body(self, error: BaseException | None) -> BaseException | None:
        """Returns what the test is to raise."""
        replay = self.subject
        if isinstance(replay, InProcessRecording):
            replay.note_teardown()
            return error
        if isinstance(error, pytest.skip.Exception | pytest.exit.Exception | KeyboardInterrupt):
            return error
        findings = replay.findings(excused_from=replay.recording.run.pins.teardown_started)
        if error and replay.is_ended_by(error):
            error = None if self._choices.options.check else AssertionError(_CUT_SHORT)
        if error and findings:
            error.add_note(replay.verdict(findings))
        elif findings:
            error = Diverged(replay.verdict(findings))
        self._was_faithful = error is None
        return error

    def stop(self) -> None:
        self._stack.close()

    def after_teardown(self, announce: Callable[[str], None]) -> None:
        self.stop()
        if isinstance(self.subject, InProcessRecording):
            if self.has_passed:
                steps = count(self.subject.write(self._file), "step")
                for message in (f"recorded {steps} in {os.path.relpath(self._file)}", *self.said):
                    announce(printable(message))
        elif self._was_faithful and (findings := self.subject.findings()):
            raise Diverged(self.subject.verdict(findings))


def _fixture_and_options(item: pytest.Item) -> tuple[Path, dict[str, Any]]:
    """A test's own marker adds to those of its class and its module."""
    path = None
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("playhead"))):
        if len(marker.args) > 1 or not all(isinstance(each, str | os.PathLike) for each in marker.args):
            raise PlayheadError("the playhead marker takes one path, and options by keyword")
        path = marker.args[0] if marker.args else path
        options.update(marker.kwargs)
    return (item.path.parent / path if path else fixture_folder(item.path) / f"{_fixture_name(item)}.playhead"), options


def _fixture_name(item: pytest.Item) -> str:
    """The name differs for any two tests of a file, even where the file system ignores case."""
    whole = ".".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
    function, _, parameters = whole.removesuffix("]").partition("[")
    name = re.sub(r"[^\w.-]+", "_", f"{function}-{parameters}" if parameters else function)
    if len(name.encode()) <= _LONGEST_NAME and re.fullmatch(r"[a-z0-9_.-]*", parameters):
        return name
    digest = hashlib.sha256(ascii(whole).encode()).hexdigest()[:8]
    return f"{name.encode()[:_LONGEST_NAME].decode(errors='ignore')}-{digest}"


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
                labels=dict([_RECORDED_BY]),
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
