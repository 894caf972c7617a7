"""The agent's process. It keeps our standard streams, terminal and process group, and gets each signal once."""

import asyncio
import logging
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from playhead_proxy.errors import PlayheadError

_RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_WITNESS_WAIT_S = 0.1
_TIME_TO_STOP_S = 3.0

logger = logging.getLogger(__name__)


class CannotStart(PlayheadError):
    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        super().__init__(f"cannot run {program}: {'command not found' if missing else error.strerror}")
        self.exit_code = 127 if missing else 126


def check(command: Sequence[str]) -> None:
    """Raises now what `start` would most likely raise, so that a typing mistake leaves no empty run behind."""
    if not shutil.which(command[0]):
        exists = os.sep in command[0] and os.path.exists(command[0])
        raise CannotStart(command[0], PermissionError(0, "it is not executable") if exists else FileNotFoundError())


def start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    try:
        # Descriptors that we inherited, such as a shell's `<(...)`, are the agent's. Our own are close-on-exec.
        return subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise CannotStart(command[0], error) from None


def end(agent: subprocess.Popen[bytes]) -> None:
    """Asks the agent and what it started to stop, and then makes them."""
    with suppress(psutil.Error):
        root = psutil.Process(agent.pid)
        tree = [root, *root.children(recursive=True)] if agent.returncode is None else []
        _signal_all(tree, signal.SIGTERM)
        asyncio.get_running_loop().call_later(_TIME_TO_STOP_S, _signal_all, tree, signal.SIGKILL)


def _signal_all(processes: Sequence[psutil.Process], number: int) -> None:
    for each in processes:
        with suppress(psutil.Error):
            each.send_signal(number)


async def supervise(agent: subprocess.Popen[bytes]) -> int:
    """Waits for the agent, and returns its exit code as a shell would report it."""
    loop = asyncio.get_running_loop()
    received: asyncio.Queue[int] = asyncio.Queue()
    for number in _RELAYED:
        if signal.getsignal(number) is not signal.SIG_IGN:
            loop.add_signal_handler(number, received.put_nowait, number)
    relay = asyncio.create_task(_relay(received, agent))
    try:
        code = await asyncio.to_thread(agent.wait)
    finally:
        relay.cancel()
        with suppress(asyncio.CancelledError):
            await relay
    logger.debug("the agent, process %d, ended with %d", agent.pid, code)
    # The handlers stay until the loop closes, so that one more Ctrl-C cannot cut short the saving of the run.
    return 128 - code if code < 0 else code


async def _relay(received: asyncio.Queue[int], agent: subprocess.Popen[bytes]) -> None:
    """Passes on a signal that was sent to us alone.

    One that was sent to the whole process group, as Ctrl-C is, has reached the agent already. Nothing in a signal says
    which it was, so an idle member of the group is the witness: a signal to the group kills it.
    """
    while True:
        idle = ["/bin/sh", "-c", "ulimit -c 0; read line"]
        with subprocess.Popen(
            idle, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as witness:
            while witness.poll() is None:
                number = await received.get()
                await asyncio.sleep(_WITNESS_WAIT_S)
                if witness.poll() != -number and agent.returncode is None:
                    logger.debug("passing signal %d on to the agent", number)
                    with suppress(ProcessLookupError):
                        os.kill(agent.pid, number)
            # A signal that came while the witness lay dead most likely went the way of the one that killed it.
            while not received.empty():
                received.get_nowait()
