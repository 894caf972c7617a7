"""What keeps a replayed agent off the network and the disk: namespaces where the kernel gives them, else less."""

import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.launch import process
from playhead_proxy.launch.files import FileFence
from playhead_proxy.launch.namespace import Namespace, Unavailable
from playhead_proxy.launch.namespace.helper import Helper, explain
from playhead_proxy.launch.stage import Stage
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
    files: FileFence


@contextmanager
def confined(isolation: Isolation, stage: Stage) -> Iterator[Confinement]:
    but = f", but for {', '.join(map(str, isolation.allowed))}" if isolation.allowed else ""
    with ExitStack() as resources:
        try:
            if isolation.guard_only:
                raise Unavailable("--isolation guard was given")
            created = resources.enter_context(Namespace.create(isolation.allowed, stage.folder))
        except Unavailable as why:
            if isolation.required:
                raise PlayheadError(
                    f"--require-isolation needs a network namespace, and there is none: {why}"
                ) from None
            namespace, (helper, no_mounts) = None, _helper_with_network(resources)
            network = f"{GUARD}, which is weaker: it stops only Python and Node code{but}. No namespace: {why}"
        else:
            namespace, helper, no_mounts = created, created.helper, None
            network = f"{NAMESPACE}; the agent has no network{but}"
        sockets = [each for each in isolation.allowed if isinstance(each, Path)]
        files = FileFence(helper, no_mounts, resources, isolation.write, sockets, stage.folder)
        if isolation.required and not files.is_sandbox:
            raise PlayheadError(f"--require-isolation needs a file sandbox, and there is none: {files.why_no_sandbox}")
        say(f"isolation: {network}; {files.describe()}")

        def start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
            guard = {"PLAYHEAD_GUARD": "1", "PLAYHEAD_ALLOW": "\n".join(map(str, isolation.allowed))}
            environment = {**environment, **files.variables, **({} if namespace else guard)}
            return (helper.become if helper else process.start)(command, environment)

        if namespace:
            yield Confinement(
                NAMESPACE, namespace.listener, namespace.control, start, namespace.watching, namespace.dialer, files
            )
        else:
            listener, control = (resources.enter_context(listen(ANY_PORT)) for _ in range(2))
            # The guard reports through the journal.
            yield Confinement(GUARD, listener, control, start, lambda _: nullcontext(), _unconfined_dialer, files)


def _helper_with_network(resources: ExitStack) -> tuple[Helper | None, str | None]:
    """A helper that keeps the machine's network, and why it has no mount namespace, if it has none."""
    if sys.platform != "linux":
        return None, "only Linux has one"
    helper = resources.enter_context(closing(Helper()))
    try:
        helper.unshare(network=False)
    except OSError as error:
        # It may be left in a user namespace in which it is nobody.
        return resources.enter_context(closing(Helper())), str(explain(error, "mount"))
    return helper, None


def _unconfined_dialer(address: Address) -> Dial:
    if other := dial_directly(address):
        other.close()
        raise PlayheadError(f"another program listens on {address}, and would get the request. Choose a free port.")
    return partial(dial_directly, address)
