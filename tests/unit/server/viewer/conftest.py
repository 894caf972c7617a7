import asyncio
import socket
import threading
from collections.abc import Iterator

import pytest

from playhead_proxy.match.rules import Rules
from playhead_proxy.server.viewer.app import viewing
from playhead_proxy.server.viewer.run_source import RunSource
from playhead_proxy.store import Store
from tests.harness.playhead import Playhead
from tests.unit.server.viewer.client import Viewer

TOKEN = "0123456789abcdef"


@pytest.fixture
def viewer(playhead: Playhead) -> Iterator[Viewer]:
    """The viewer, on a thread of this process, for the test's store, which does not exist yet."""
    has_ended = threading.Event()

    async def serve() -> None:
        async with viewing(listener, RunSource(store), Rules(), TOKEN):
            await asyncio.to_thread(has_ended.wait)

    with Store(playhead.store) as store, socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        (thread := threading.Thread(target=asyncio.run, args=(serve(),))).start()
        yield Viewer(url, TOKEN)
        has_ended.set()
        thread.join()
