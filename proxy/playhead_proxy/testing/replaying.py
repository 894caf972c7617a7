"""One replay inside this process, and its divergence in words."""

import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from playhead import ReplayEnded, flush
from playhead_proxy.engine.replay.report import FileChange, Report
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation.fences import GUARD
from playhead_proxy.isolation.files.in_process import ExistingFiles, guarded
from playhead_proxy.model import Json, Recording
from playhead_proxy.related.prelude import relatives
from playhead_proxy.session import messages
from playhead_proxy.session.options import allowed_by
from playhead_proxy.session.pins import OWN_HASH_SEED
from playhead_proxy.session.replay import ReplaySession
from playhead_proxy.session.run_source import opened_run
from playhead_proxy.store import Store
from playhead_proxy.testing import proxy_thread
from playhead_proxy.testing.calls import Call, call_again, name_of, position_of, selected
from playhead_proxy.testing.options import Choices
from playhead_proxy.text import printable


class Replay:
    """`playhead.replay` and the `playhead` fixture give one of these. It can still be read after the block."""

    is_recording = False

    def __init__(
        self,
        run: str | os.PathLike[str],
        choices: Choices,
        pytest_config: object,
        say: Callable[[str], None] = messages.say,
    ) -> None:
        self._name, self._options, self._store, self._say = os.fspath(run), choices.options, choices.store, say
        self._pytest_config = pytest_config
        held = ExitStack()
        # Nothing in it may lead back here, as all of the engine does, or this would never be collected.
        weakref.finalize(self, held.close)
        reference = self._name if isinstance(run, str) else os.path.abspath(run)
        self.recording = held.enter_context(opened_run(self._store, reference, self._options.rules.secrets))
        self._is_stored = not os.path.isfile(reference)
        self._relatives: Callable[[], list[Recording]] = list
        if self._is_stored:
            self._relatives = partial(relatives, held.enter_context(Store.open(self._store)), self.recording.run)
        step = self._options.step
        self._prepared = None if step is None else position_of(self.recording, step)
        self._refused: list[list[str]] = []
        """The path and the change of each write that the file guard refused."""
        self._unstarted: list[list[str]] = []
        """A sentence on each command that the file guard could not fence, and so did not start."""
        self._is_told_to_end = False

    def calls(self, name: str = "*") -> list[Call]:
        """Gives the calls so far that the selector names, in the order in which they began."""

        def select() -> list[Call]:
            entries = (entry for each in self._session.coordinators for entry in each.ledger.entries)
            steps = ((self._session.step(number), entry.outcome.value) for number, entry in enumerate(entries))
            return selected([(step, outcome) for step, outcome in steps if step], name)

        return self._ask(select)

    @property
    def report(self) -> dict[str, Any]:
        """What `--report` would write now."""
        view = self._ask(lambda: self._report()[1]())
        return view | {"diverged": True} if self._unstarted else view

    def call(self, function: Callable[..., Any] | str | None = None, /, step: str | None = None, **changes: Any) -> Any:
        """Calls today's function with a step's recorded arguments, and serves the calls that it made."""
        position = self._prepared
        if position is None or step is not None:
            if not (text := step or self._options.step or (function and name_of(function))):
                raise PlayheadError("call() needs a function or a step")
            position = position_of(self.recording, text)
            self._ask(partial(self._session.begin, position))
        self._prepared = None
        return call_again(function, self.recording.steps[position], changes)

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Catches whatever the agent raises when it is stopped after `until`, so that assertions can follow."""
        try:
            yield
        except BaseException as error:
            if not self.is_ended_by(error):
                raise

    def is_ended_by(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.is_ended_by, error.exceptions))
        is_agents = isinstance(error, Exception | SystemExit) and not isinstance(error, AssertionError)
        return isinstance(error, ReplayEnded) or (self._is_told_to_end and is_agents)

    @contextmanager
    def running(self) -> Iterator[None]:
        with proxy_thread.reserved(sys.argv) as self._proxy:
            agent = self._proxy.agent
            self._session = session = ReplaySession(
                self.recording,
                self._options,
                agent,
                relatives=self._relatives,
                step=self._prepared,
                say=self._say,
                on_until=self._reached_until,
            )
            self._fence = ExistingFiles([*self._options.write, agent.folder], self._pytest_config)
            agent.journal.listen({"refused": self._refused.append, "unfenced": self._unstarted.append})
            guard = {"PLAYHEAD_GUARD": "1", "PLAYHEAD_ALLOW": "\n".join(map(str, allowed_by(self._options)))}
            try:
                with self._proxy.serving(session, guard), guarded(self._fence):
                    yield
            finally:
                session.finish()
        if self._is_stored:  # The replay of a fixture leaves nothing behind.
            session.save_if_new(self._store, self._report()[0])

    def findings(self, *, excused_from: float | None = None) -> list[str]:
        """Lists each way in which it has diverged so far. Steps recorded after `excused_from` are not due yet."""
        report, _ = self._ask(self._report)
        if excused_from is not None:
            due = tuple(each for each in report.unplayed if self._started(each.position) < excused_from)
            report = replace(report, unplayed=due)
        found = ["miss: " + "\n".join(entry.miss.lines()) for entry in report.entries if entry.miss]
        found += map(messages.unplayed_line, report.overdue)
        found += [
            f"refused: the test would have {file.change} {file.path}; let it with write={file.path!r}"
            for file in report.refused
        ]
        found += [f"check failed: {failure}" for failure in report.failed_checks]
        found += dict.fromkeys(f"refused: {sentence}" for sentence, *_ in self._unstarted)
        if self._session.failed:
            found.append("Playhead itself failed. Its stderr has the cause.")
        return found

    def verdict(self, findings: list[str]) -> str:
        lines = [f"the replay of {self._name} diverged", *messages.first_few(findings, "finding")]
        if any(each.startswith("miss: ") for each in findings):
            pins, advice = self.recording.run.pins, "If the order of a set is what differs,"
            if pins.unseeded:
                lines.append(f"{advice} set PYTHONHASHSEED and record again: the run was made without it.")
            elif (seed := pins.hash_seed) not in (None, OWN_HASH_SEED):
                lines.append(
                    f"{advice} start Python with PYTHONHASHSEED={seed}: a running process cannot take it over."
                )
        return printable("\n".join(lines), keep="\n")

    def _report(self) -> tuple[Report, Callable[[], dict[str, Json]]]:
        refused = dict.fromkeys(FileChange(path, change, is_refused=True) for path, change, *_ in self._refused)
        return self._session.report(GUARD, [*refused, *self._fence.created()])

    def _started(self, position: int) -> float:
        steps = self.recording.steps
        return steps[position].started if position < len(steps) else 0.0  # It may be one of a related run's.

    def _reached_until(self, asks_for_more: bool) -> None:
        self._is_told_to_end |= asks_for_more

    def _ask[T](self, question: Callable[[], T]) -> T:
        flush()
        return self._proxy.ask(question)
