"""Starts the agent's process for a replay, behind its fences, and waits for its end."""

import asyncio
import logging
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.replay.report import Report
from playhead_proxy.isolation import process
from playhead_proxy.isolation.fences import Fences, Isolation, check_keep_folder, isolated
from playhead_proxy.launch import inbound
from playhead_proxy.model import Json, Recording
from playhead_proxy.related.prelude import relatives
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.proxy import proxying
from playhead_proxy.session import DIVERGED, FAILED, messages
from playhead_proxy.session.agent_env import prepared
from playhead_proxy.session.options import allowed_by
from playhead_proxy.session.replay import Interceptor, ReplaySession
from playhead_proxy.store import Store

_GRACE_AFTER_UNTIL_S = 1.0
"""The agent has this long to take in the last step's result, if it asks for nothing more."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Replayed:
    session: ReplaySession
    fences: Fences
    report: Report
    view: Callable[[], dict[str, Json]]
    code: int

    @property
    def agent_code(self) -> int:
        """An agent that was stopped after `--until` has succeeded, whatever its `code`."""
        return 0 if self.session.coordinator.has_ended else self.code


def replay(store: Path, recording: Recording, command: Sequence[str], options: ResolvedOptions) -> int:
    """Replays, tells the user what came of it, and returns the exit code."""
    messages.check_report_file(options.report)
    with Store.open(store) as opened:
        related = partial(relatives, opened, recording.run)
        with replaying(recording, command, options, related, Authority.existing(store)) as replayed:
            for line in messages.report_lines(replayed.report):
                messages.say(line)
            replayed.session.save_if_new(store, replayed.report, replayed.code)
            if options.report:
                messages.write_report_file(options.report, replayed.view())
    return FAILED if replayed.session.failed else DIVERGED if replayed.report.diverged else replayed.agent_code


@contextmanager
def replaying(
    recording: Recording,
    command: Sequence[str],
    options: ResolvedOptions,
    related: Callable[[], Sequence[Recording]],
    authority: Authority | None,
    *,
    intercept: Interceptor = lambda *_: None,
    on_start: Callable[[], object] = lambda: None,
) -> Iterator[Replayed]:
    """Runs the agent to its end, and then gives what came of it. `on_start` is called on the event loop."""
    process.check(command)
    check_keep_folder(options.keep_files)
    request = inbound.request_for(recording, options)
    isolation = Isolation(
        allowed=allowed_by(options),
        write=options.write,
        guard_only=options.isolation == "guard",
        required=options.require_isolation,
    )
    child: subprocess.Popen[bytes]

    def end_child(asks_for_more: bool) -> None:
        asyncio.get_running_loop().call_later(0 if asks_for_more else _GRACE_AFTER_UNTIL_S, process.end, child)

    async def run() -> int:
        nonlocal child
        environment = session.environment(fences.listener, fences.control, fences.files.variables.get("TMPDIR"))
        if options.until is not None:
            environment["PLAYHEAD_UNTIL"] = "1"
        serving = proxying(session.handler, fences.listener, fences.control, agent.authority)
        async with serving, fences.watching(session.note_blocked):
            dial = request and fences.dialer(request.address)
            child = fences.start(command, environment)
            on_start()
            if request and dial:
                return await inbound.drive(request, dial, session.coordinator, child)
            return await process.supervise(child)

    with prepared(authority, command) as agent:
        session = ReplaySession(recording, options, agent, relatives=related, on_until=end_child, intercept=intercept)
        with isolated(isolation, agent.folder) as fences, asyncio.Runner() as runner:
            messages.say(fences.description)
            logger.debug("fences: %s", fences.description)
            agent.journal.listen({"refused": fences.files.note_refusal})
            code = runner.run(run())
            session.finish()
            report, view = session.report(fences.strength, fences.files.finish(options.keep_files))
            yield Replayed(session, fences, report, view, code)
