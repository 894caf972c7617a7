"""The proxy and the SDK's endpoint on a thread of this process, and the hook that sends the other threads to them."""

import asyncio
import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from playhead._embedding import addresses, attach, in_process
from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.errors import PlayheadError
from playhead_proxy.server.address import ANY_PORT, listen
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.proxy import proxying
from playhead_proxy.session import debug_log
from playhead_proxy.session.agent_env import PROXY_VARIABLES, AgentEnv, prepared
from playhead_proxy.session.pins import script_of
from playhead_proxy.session.record import RecordSession
from playhead_proxy.session.replay import ReplaySession
from playhead_proxy.testing import realtime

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
        loop, stopped = realtime.Loop(), asyncio.Event()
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
        with realtime.shielded(), prepared(_authority(), command, is_this_process=True) as agent:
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
    with realtime.real_datetime():
        return Authority.open(Path(folder))
