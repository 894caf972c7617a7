import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.harness.playhead import Playhead
from tests.harness.process import Result


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Shop:
    """shop.py under uvicorn. Every start has a port of its own."""

    def __init__(self, playhead: Playhead) -> None:
        self._playhead = playhead

    def command(self, port: int) -> list[str]:
        here = str(Path(__file__).parent)
        return [sys.executable, "-m", "uvicorn", "shop:app", "--app-dir", here, f"--port={port}", "--no-access-log"]

    @contextmanager
    def recording(self) -> Iterator[httpx.Client]:
        process = self._playhead.start_recording(self.command(0))
        url = process.expect(r"running on (http://\S+)")[1]
        with httpx.Client(base_url=url, trust_env=False, timeout=45) as client:
            yield client
        process.signal(signal.SIGTERM)
        process.wait()

    def replay(self, *options: str, run: str = "last", code: int = 0, edit: str = "") -> Result:
        port = free_port()
        options = ("--inbound", f"http://127.0.0.1:{port}", *options)
        return self._playhead.replay(self.command(port), run=run, options=options, code=code, env={"EDIT": edit})


@pytest.fixture
def shop(playhead, origin) -> Shop:
    playhead.env["ORIGIN"] = origin.url
    return Shop(playhead)
