"""One recording: of a command, of a test, or of all that passes through a sidecar."""

import logging
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from playhead_proxy.engine.record.pipeline import StoreWriter
from playhead_proxy.engine.record.router import Router, RunRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.model import Pins, Run, new_id
from playhead_proxy.redact import Declared
from playhead_proxy.server.address import Address, split_address
from playhead_proxy.server.handlers import RecordHandler
from playhead_proxy.session import FAILED, messages, pins
from playhead_proxy.session.agent_env import AgentEnv, Listener
from playhead_proxy.session.boundaries import Boundaries, tool_warnings
from playhead_proxy.session.redaction import build_redactor, visible_environment

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Recorded:
    runs: Sequence[Run]
    """The agent's own run, unless it is empty, and one for each `playhead.run` block."""
    exit_code: int | None
    """The agent's, or `FAILED` if Playhead failed."""
    unguarded: Sequence[tuple[str, str]]
    """For each tool that will run for real in replay, that problem and its remedy."""


class RecordSession[R: Router]:
    def __init__(
        self,
        writer: StoreWriter,
        secrets: Declared,
        agent: AgentEnv | None,
        router: Callable[..., R],
        *,
        name: str | None,
        labels: Mapping[str, str],
        boundaries: Sequence[str] = (),
        say: Callable[[str], None] = messages.say,
        strict: bool = False,
        token: str | None = None,
    ) -> None:
        """`router` builds what sorts the steps into runs. `strict` and `token` are those of a sidecar."""
        self._writer, self._agent, self._say = writer, agent, say
        self._is_named = name is not None
        self._boundaries = Boundaries(boundaries)
        self._direct_ports: set[int | None] = set()
        visible = visible_environment().new_child({"PLAYHEAD_TOKEN": token} if token else {})
        self.redactor = build_redactor(secrets, visible)
        origins = ValueOrigins([*agent.arguments, *visible.values()] if agent else [])
        reported = pins.Reported(agent, lambda found: self.router.outside.pin(found))
        pinned = pins.gather(agent.command, self.redactor) | reported.pins if agent else pins.zone()
        is_unseeded = bool(agent and agent.is_this_process and pins.OWN_HASH_SEED is None)
        pinned |= Pins(boundaries=self._boundaries.specs or None, unseeded=is_unseeded)
        self.run = Run(new_id(), name or pins.default_name(pinned), time.time(), labels=labels, pins=pinned)
        self.router = router(writer, self.redactor, self.run, say, origins)
        self._catch_up = agent.journal.read if agent else lambda: None
        self.handler = RecordHandler(self.router, self._catch_up, strict=strict)
        if agent:
            direct: dict[str, Listener] = {"direct": lambda fields: self._note_direct(fields[0])}
            agent.journal.listen(self._boundaries.listeners, origins.listeners, direct)
        logger.debug("recording run %s; boundaries: %s", self.run.id, self._boundaries.specs)

    def environment(self, listener: socket.socket, control: socket.socket) -> dict[str, str]:
        """Gives the agent's whole environment."""
        assert self._agent
        ours = {"PLAYHEAD_MODE": "record"} | pins.seed_variables(self.run.pins) | self._boundaries.variables
        return self._agent.environment(Address.of(listener), Address.of(control)) | ours

    def note_connection(self, address: str) -> None:
        """Takes a connection that went round the proxy, as the kernel's tables show it."""
        self._catch_up()  # The hook may have reported it, and knows the host's name.
        if split_address(address)[1] not in self._direct_ports:
            self._note_direct(address)

    def _note_direct(self, address: str) -> None:
        self._direct_ports.add(split_address(address)[1])
        self.router.outside.unrecorded(address, "it went round the proxy")

    def finish(self: "RecordSession[RunRouter]", exit_code: int | None) -> Recorded:
        """Blocks until every run is on disk, and warns of the tools that a replay will not stop."""
        assert self._agent
        self._catch_up()
        for complaint in self._boundaries.complaints():
            self.router.outside.gap(complaint)
        runs = self.router.finish(exit_code, keep_if_empty=self._is_named)
        tools = self.router.pipeline.tools.unguarded()
        unguarded = list(tool_warnings(tools, runs[0].pins, is_a_test=self._agent.is_this_process))
        for problem, remedy in unguarded:
            self._say(f"{problem}; {remedy}")
        for run in runs:
            logger.debug("recorded run %s: %d steps, exit code %s", run.id, run.step_count, run.exit_code)
        return Recorded(runs, FAILED if self.router.failed else exit_code, unguarded)

    def abandon(self: "RecordSession[RunRouter]") -> None:
        """Keeps what was recorded as an interrupted run. If the agent never made a step, it keeps nothing."""
        logger.debug("the recording of run %s was interrupted", self.run.id)
        self.router.finish(None, interrupted=True)
        if not any(recorder.steps for recorder in self.router.recorders):
            self._writer.remove(self.run.id)
