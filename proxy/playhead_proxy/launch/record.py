"""Starts the agent's process for a recording, and waits for its end. It loads none of a replay's fences."""

import asyncio
from collections.abc import Mapping, Sequence

from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.isolation import process
from playhead_proxy.isolation.network import direct_connections
from playhead_proxy.redact import Declared
from playhead_proxy.server.address import ANY_PORT, Address, listen
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.proxy import proxying
from playhead_proxy.session import messages
from playhead_proxy.session.agent_env import AgentEnv, prepared
from playhead_proxy.session.record import Recorded, RecordSession
from playhead_proxy.store import Store, Writer


def record(
    store: Store,
    command: Sequence[str],
    secrets: Declared,
    name: str | None,
    labels: Mapping[str, str],
    boundaries: Sequence[str],
) -> Recorded:
    process.check(command)
    with prepared(Authority.open(store.path), command) as agent, Writer(store) as writer, asyncio.Runner() as runner:
        session = RecordSession(writer, secrets, agent, RunRouter, name=name, labels=labels, boundaries=boundaries)
        try:
            code = runner.run(_run_recorded(session, agent))
        except BaseException:
            session.abandon()
            raise
        recorded = session.finish(code)
    lines = [messages.recorded_line(run) for run in recorded.runs]
    for line in messages.first_few(lines, "run", remedy="; `playhead ls` lists them"):
        messages.say(line)
    return recorded


async def _run_recorded(session: RecordSession[RunRouter], agent: AgentEnv) -> int:
    with listen(ANY_PORT) as listener, listen(ANY_PORT) as control:
        async with proxying(session.handler, listener, control, agent.authority):
            child = process.start(agent.command, session.environment(listener, control))
            ours = Address.of(listener), Address.of(control)
            async with direct_connections.watching(child.pid, ours, session.note_connection):
                return await process.supervise(child)
