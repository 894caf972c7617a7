"""`playhead serve`: the proxy on its own, for processes that something else starts."""

import asyncio
import signal
import socket
import time
from collections.abc import Mapping
from contextlib import closing

from playhead_proxy.engine.recordings import Recordings
from playhead_proxy.engine.replayer import Options
from playhead_proxy.engine.replays import Replays
from playhead_proxy.engine.witness import Witness
from playhead_proxy.launch.environment import visible_environment
from playhead_proxy.launch.pins import zone
from playhead_proxy.launch.voice import say, say_recorded, say_report, say_shortcomings
from playhead_proxy.match.evidence import Side, zone_of
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Recording, Run, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.server import handlers
from playhead_proxy.server.address import Address, listen
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.proxy import proxying
from playhead_proxy.store import Store, Writer


def serve_recording(
    store: Store, proxy: Address, control: Address, rules: Rules, *, name: str, labels: Mapping[str, str]
) -> None:
    authority = Authority.open(store.path)
    with listen(proxy) as proxy_port, listen(control) as control_port, Writer(store) as writer:
        run = Run(new_id(), name, time.time(), labels=labels, pins=zone())
        recordings = Recordings(writer, Redactor(visible_environment(), rules.secrets), run, say, Witness([]))
        try:
            asyncio.run(_serve(handlers.Recording(recordings), authority, proxy_port, control_port))
        finally:
            say_recorded(recordings.finish(None, keep_if_empty=False))


def serve_replay(
    authority: Authority, recording: Recording, proxy: Address, control: Address, options: Options
) -> None:
    live = Side(time.time(), zone_of(*zone().values()))
    replays = Replays(recording, live, Redactor(visible_environment(), options.rules.secrets), options, say)
    say_shortcomings(recording)
    with listen(proxy) as proxy_port, listen(control) as control_port, closing(replays.ledger.transcript):
        asyncio.run(_serve(handlers.Replaying(replays), authority, proxy_port, control_port))
    say_report(replays.report())


async def _serve(handler: handlers.Mode, authority: Authority, proxy: socket.socket, control: socket.socket) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with proxying(handler, proxy, control, authority):
        say(f"proxy http://{Address.of(proxy)}, control http://{Address.of(control)}")
        await stop.wait()
