"""The proxy and the SDK's endpoint on a thread of this process, and the hook that sends the other threads to them.

That thread stays on the real clock, even while a test freezes time.
"""

import asyncio
import atexit
import datetime
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from playhead._embedding import addresses, attach, in_process, now
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.errors import PlayheadError
from playhead_proxy.server import authority
from playhead_proxy.server.address import ANY_PORT, listen
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.proxy import proxying
from playhead_proxy.session import debug_log, discovery
from playhead_proxy.session.agent_env import PROXY_VARIABLES, AgentEnv, prepared
from playhead_proxy.session.pins import script_of
from playhead_proxy.session.record import RecordSession
from playhead_proxy.session.replay import ReplaySession

_monotonic = partial(time.clock_gettime, time.CLOCK_MONOTONIC)

TIMED_MODULES = (
    "playhead_proxy.session.record",
    "playhead_proxy.session.replay",
    "playhead_proxy.engine.",
    "playhead_proxy.store.",
    "playhead_addons.",
    "mitmproxy.proxy.",
)
"""The names of the modules that time steps and connections start with these."""
_TIME = SimpleNamespace(**vars(time) | {"time": now, "monotonic": _monotonic})
_taken = threading.Lock()


class ProxyThread:
    """A session is not thread-safe, so while this serves one, other threads reach it through `ask`."""

    def __init__(self, agent: AgentEnv) -> None:
        self.agent = agent
        self._loop: asyncio.AbstractEventLoop | None = None

    def ask[T](self, question: Callable[[], T]) -> T:
        def informed() -> T:
            self.agent.journal.read()
            return question()

        async def answer() -> T:
            return informed()

        return self._wait(answer()) if self._loop else informed()

    def _wait[T](self, work: Coroutine[Any, Any, T]) -> T:
        assert self._loop
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    @contextmanager
    def serving(
        self, session: RecordSession[RunRouter] | ReplaySession, variables: Mapping[str, str], linger: float = 0
    ) -> Iterator[None]:
        """Each block has ports and connections of its own, so nothing of one can reach the next."""
        with ExitStack() as stack:
            listener, control = (stack.enter_context(listen(ANY_PORT)) for _ in range(2))
            everything = session.environment(listener, control) | dict(variables)
            discovery.publish_more(variables)  # An MCP server inherits none of them, and needs the guard too.
            for_children = {name: everything.pop(name) for name in PROXY_VARIABLES}
            own = {name: value for name, value in everything.items() if _is_ours(name, value)}
            stack.enter_context(self._thread())
            proxy = proxying(session.handler, listener, control, self.agent.authority, linger)
            self._wait(proxy.__aenter__())
            stack.callback(lambda: self._wait(proxy.__aexit__(None, None, None)))
            stack.enter_context(attach(own["PLAYHEAD_URL"], own["PLAYHEAD_MODE"]))
            script = script_of(session.recording.run.pins) if isinstance(session, ReplaySession) else ""
            stack.enter_context(in_process.hooked(own, for_children, script))
            yield

    @contextmanager
    def _thread(self) -> Iterator[None]:
        loop, stopped = _RealTimeLoop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(initializer=addresses.exempt_this_thread))

        def run() -> None:
            addresses.exempt_this_thread()
            with asyncio.Runner(loop_factory=lambda: loop, debug=False) as runner:
                runner.run(stopped.wait())

        thread = threading.Thread(target=run, name="playhead", daemon=True)
        # So that a breakpoint, which stops all threads in an IDE, leaves this one to answer.
        vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
        thread.start()
        self._loop = loop
        try:
            yield
        finally:
            self._loop = None
            loop.call_soon_threadsafe(stopped.set)
            thread.join()


@contextmanager
def reserved(command: Sequence[str]) -> Iterator[ProxyThread]:
    if not _taken.acquire(blocking=False):
        raise PlayheadError("this process is in a replay or a recording already, and they cannot be nested")
    try:
        debug_log.start()
        with _real_time(), prepared(_authority(), command, is_this_process=True) as agent:
            yield ProxyThread(agent)
    finally:
        _taken.release()


def _is_ours(name: str, value: str) -> bool:
    return name.startswith("PLAYHEAD_") or os.environ.get(name) != value


@cache
def _authority() -> Authority:
    """The process has one, since a TLS context cannot be made to forget an authority. Its key ends with it."""
    folder, process = tempfile.mkdtemp(prefix="playhead-"), os.getpid()
    atexit.register(lambda: os.getpid() == process and shutil.rmtree(folder, ignore_errors=True))
    # cryptography keeps for good the `datetime` class that it finds when it first signs, even a frozen one.
    real = next(each for each in datetime.datetime.__mro__ if each.__module__ == "datetime")
    with patch.object(datetime, "datetime", real):
        return Authority.open(Path(folder))


class _RealTimeLoop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return _monotonic()


def _calendar(zone: datetime.tzinfo | None = None) -> datetime.datetime:
    """Reads the kernel's stamp on a new pipe, which no library can move. OpenSSL checks certificates by that clock."""
    ends = os.pipe()
    try:
        return datetime.datetime.fromtimestamp(os.fstat(ends[0]).st_mtime, zone)
    finally:
        for end in ends:
            os.close(end)


@contextmanager
def _real_time() -> Iterator[None]:
    """Libraries that freeze time patch the `time` and `datetime` modules, so ours get stand-ins for those."""
    calendar = SimpleNamespace(now=_calendar)
    with ExitStack() as stack:
        stack.enter_context(patch.object(authority, "datetime", calendar))
        for name, module in list(sys.modules.items()):
            if name.startswith(TIMED_MODULES) and vars(module).get("time") is time:
                stack.enter_context(patch.object(module, "time", _TIME))
            elif name == "mitmproxy.certs":
                stand_in = SimpleNamespace(**vars(datetime) | {"datetime": calendar})
                stack.enter_context(patch.object(module, "datetime", stand_in))
        yield
