"""What keeps a replayed agent off the network: a namespace where the kernel gives one, else the hook's guard."""

import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.launch import process
from playhead_proxy.launch.namespace import Namespace, Unavailable
from playhead_proxy.launch.voice import say
from playhead_proxy.server.address import ANY_PORT, Address, listen
from playhead_proxy.server.dialing import Dial, dial_directly

NAMESPACE, GUARD = "namespace", "guard"


@dataclass(frozen=True, slots=True, kw_only=True)
class Isolation:
    allowed: tuple[Address | Path, ...] = ()
    write: tuple[Path, ...] = ()
    """The files and folders that the agent may really change. They are absolute, and need not exist."""
    guard_only: bool = False
    required: bool = False

    @property
    def addresses(self) -> frozenset[tuple[str, int]]:
        return frozenset((each.host, each.port) for each in self.allowed if isinstance(each, Address))


@dataclass(frozen=True, slots=True)
class Confinement:
    strength: str
    listener: socket.socket
    control: socket.socket
    start: Callable[[Sequence[str], Mapping[str, str]], subprocess.Popen[bytes]]
    watching: Callable[[Callable[[str, int | None], None]], AbstractAsyncContextManager[None]]
    dialer: Callable[[Address], Dial]
    """How to reach a server that the agent is about to start."""


@contextmanager
def confined(isolation: Isolation, scratch: Path) -> Iterator[Confinement]:
    but = f", but for {', '.join(map(str, isolation.allowed))}" if isolation.allowed else ""
    try:
        if isolation.guard_only:
            raise Unavailable("--isolation guard was given")
        namespace = Namespace.create(isolation.allowed, scratch)
    except Unavailable as why:
        if isolation.required:
            raise PlayheadError(f"--require-isolation needs a network namespace, and there is none: {why}") from None
        say(f"isolation: {GUARD}, which is weaker: it stops only Python and Node code{but}. No namespace: {why}")
    else:
        with namespace:
            say(f"isolation: {NAMESPACE}; the agent has no network{but}")
            yield Confinement(
                NAMESPACE, namespace.listener, namespace.control, namespace.start, namespace.watching, namespace.dialer
            )
        return

    def start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        guard = {"PLAYHEAD_GUARD": "1", "PLAYHEAD_ALLOW": "\n".join(map(str, isolation.allowed))}
        return process.start(command, {**environment, **guard})

    with listen(ANY_PORT) as listener, listen(ANY_PORT) as control:
        # The guard reports through the journal.
        yield Confinement(GUARD, listener, control, start, lambda _: nullcontext(), _unconfined_dialer)


def _unconfined_dialer(address: Address) -> Dial:
    if other := dial_directly(address):
        other.close()
        raise PlayheadError(f"another program listens on {address}, and would get the request. Choose a free port.")
    return partial(dial_directly, address)
