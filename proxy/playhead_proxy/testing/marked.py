"""One marked test: whether it is replayed or recorded, and what comes of that after its body and after its teardown."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import reading
from playhead_proxy.testing import Diverged, fixture_paths
from playhead_proxy.testing.options import Choices
from playhead_proxy.testing.recording import RECORDED_BY, InProcessRecording
from playhead_proxy.testing.replaying import Replay
from playhead_proxy.text import count, printable


class MarkedTest:
    def __init__(self, item: pytest.Item, mode: str) -> None:
        self.has_passed = self.has_failed = False
        self.said: list[str] = []
        self._item = item
        self._file, options = fixture_paths.of_test(item)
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
            return mode == "all" and not self._choices.needs_a_run and _is_from_a_test(self._file)
        shown = shlex.quote(fixture_paths.shown(self._file))
        if self._choices.needs_a_run:
            raise PlayheadError(f"there is no fixture {shown}. Make it from a run: playhead export RUN -o {shown}")
        if mode == "none":
            test = shlex.quote(f"{fixture_paths.shown(self._item.path)}::{self._item.nodeid.partition('::')[2]}")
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
                for message in (f"recorded {steps} in {fixture_paths.shown(self._file)}", *self.said):
                    announce(printable(message))
        elif self._was_faithful and (findings := self.subject.findings()):
            raise Diverged(self.subject.verdict(findings))


_CUT_SHORT = (
    "the replay passed its `until` step and stopped the agent, so the rest of this test did not run. "
    "Put the agent's call in `with playhead.ending():`"
)


def _is_from_a_test(file: Path) -> bool:
    """Any other fixture is an incident, which could not be recorded again."""
    return RECORDED_BY in reading.read(file).run.labels.items()
