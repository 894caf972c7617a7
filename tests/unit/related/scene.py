"""Replays with no process and no socket, and the commands that move runs, called inside the test's own process."""

import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from click.testing import CliRunner

from playhead_proxy.cli import playhead as command_line
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.steps import Stamp, http_step
from playhead_proxy.launch.inbound import position_in
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.model import Request
from playhead_proxy.redact import Declared, Redactor
from playhead_proxy.related.prelude import relatives
from playhead_proxy.session.run_source import opened_run
from playhead_proxy.store import Store


def cli(*words):
    return CliRunner(catch_exceptions=False).invoke(command_line, list(map(str, words)), standalone_mode=False)


class Replay(ExitStack):
    def __init__(self, store, run, **options):
        super().__init__()
        self.recording = self.enter_context(opened_run(Path(store), str(run), Declared()))
        family = partial(relatives, self.enter_context(Store.open(Path(store))), self.recording.run)
        self.said, self._redactor = [], Redactor({})
        self.replays = ReplayCoordinator(
            self.recording,
            RunContext(time.time()),
            self._redactor,
            ResolvedOptions(**options),
            self.said.append,
            relatives=family,
        )
        self.callback(self.replays.ledger.transcript.close)

    def send_inbound(self):
        """As `--inbound` does. Returns the request."""
        position = position_in(self.recording)
        self.replays.inbound.send(position, request := self.recording.steps[position].input)
        return request

    def answer(self, request, block=None):
        """The recorded reply that the request gets, or None for a miss."""
        self.replays.decide(http_step(request, time.time(), self._redactor), Stamp(block))
        entries = self.replays.ledger.entries
        return None if entries[-1].miss else self.replays.ledger.transcript.step(len(entries) - 1).response

    async def send(self, url, method, path, headers, body):
        to = urlsplit(url)
        headers = (("accept", "*/*"), *headers.items())
        reply = self.answer(Request(method, to.scheme, to.hostname, to.port, path, headers, body))
        return (reply.status, reply.body) if reply else (422, b"")
