"""The fence around a replayed agent's files: the sandbox, or else Landlock, or else the hook's guard.

What keeps a replayed agent off the network and the disk: namespaces where the kernel gives them, else less.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from playhead_proxy.engine.replay.report import ChangeKind, FileChange, file_view
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation import process
from playhead_proxy.isolation.files import Landlock, Sandbox
from playhead_proxy.isolation.helper import Helper, explain
from playhead_proxy.isolation.network import Namespace, Unavailable, unix_sockets
from playhead_proxy.server.address import ANY_PORT, Address, Dial, dial_directly, listen
from playhead_proxy.session.agent_env import AgentEnv
from playhead_proxy.session.messages import say

_LIST = "playhead-files.json"


class FileFence:
    """Puts up the strongest fence that there is around the helper, which is to become the agent.

    `no_mounts` says why there is no mount namespace, if there is none. The agent shares the `stage` folder with us.
    """

    def __init__(
        self,
        helper: Helper | None,
        no_mounts: str | None,
        resources: ExitStack,
        write: Iterable[Path],
        sockets: Iterable[Path],
        stage: Path,
    ) -> None:
        self.variables: dict[str, str] = {}
        self.why_no_sandbox = no_mounts
        self._sandbox: Sandbox | None = None
        self._landlock: Landlock | None = None
        self._refused: dict[Path, str] = {}
        self._writable = writable = tuple(Path(os.path.realpath(path)) for path in write)
        if helper and not no_mounts:
            exposed = [Path(os.path.realpath(path)) for path in (stage, *sockets, *unix_sockets.kept_sockets())]
            try:
                helper.require_mounts()
                self._sandbox = Sandbox(helper, resources, writable, exposed)
                return
            except OSError as error:
                self.why_no_sandbox = error.strerror or str(error)
        temporary = tempfile.TemporaryDirectory(prefix="playhead-scratch-", ignore_cleanup_errors=True)
        scratch = Path(resources.enter_context(temporary)).resolve()
        for name, folder in (("TMPDIR", "tmp"), ("XDG_CACHE_HOME", "cache"), ("npm_config_cache", "npm")):
            (scratch / folder).mkdir()
            self.variables[name] = str(scratch / folder)
        self.variables |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_OPTIONAL_LOCKS": "0",  # Otherwise `git status` writes the index.
            "PLAYHEAD_GUARD_FILES": "1",
            "PLAYHEAD_WRITE": "\n".join(map(str, (*writable, scratch))),
        }
        if helper:
            with suppress(OSError):
                self._landlock = Landlock(helper, resources, (*writable, scratch, stage.resolve()))

    @property
    def is_sandbox(self) -> bool:
        return self._sandbox is not None

    @property
    def is_guard_only(self) -> bool:
        return not (self._sandbox or self._landlock)

    def describe(self) -> str:
        but = f", but for {', '.join(map(str, self._writable))}" if self._writable else ""
        if self._sandbox:
            return f"files: sandbox; writes are discarded{but}"
        if self._landlock:
            return f"files: Landlock; writes are refused{but}. No sandbox: {self.why_no_sandbox}"
        return (
            f"files: guard, which is weaker: it refuses only the writes of Python and Node code{but}. "
            f"No Landlock, and no sandbox: {self.why_no_sandbox}"
        )

    def note_refusal(self, fields: list[str]) -> None:
        """Takes a journal line from the hook's guard."""
        self._refused.setdefault(Path(fields[0]), fields[1] if len(fields) > 1 else ChangeKind.CHANGED)

    def finish(self, keep_in: Path | None) -> tuple[FileChange, ...]:
        """Call it once the agent has ended."""
        discarded = self._sandbox.finish() if self._sandbox else {}
        fence = self._sandbox or self._landlock
        files = _listed(discarded, is_refused=False)
        files += _listed({**(fence.refused if fence else {}), **self._refused}, is_refused=True)
        if keep_in:
            self._keep(files, keep_in)
        return tuple(files)

    def _keep(self, files: list[FileChange], folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _LIST).write_text(json.dumps([file_view(file) for file in files], indent=2) + "\n")
            for file in files:
                if self._sandbox and file.change != ChangeKind.DELETED and not file.is_refused:
                    self._sandbox.save(Path(file.path), folder)
        except OSError as error:
            raise PlayheadError(f"cannot keep the agent's files in {folder}: {error.strerror}") from None


def check_keep_folder(folder: Path | None) -> None:
    """Before the agent runs, so that a wrong path does not cost a replay."""
    if folder is None:
        return
    existing = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise PlayheadError(f"--keep-files cannot write to {folder}")
    if existing == folder and any(folder.iterdir()):
        raise PlayheadError(f"--keep-files needs a new or empty folder, and {folder} is not empty")


def _listed(changes: Mapping[Path, str], *, is_refused: bool) -> list[FileChange]:
    listed = sorted((str(path), change) for path, change in changes.items())
    return [FileChange(path, change, is_refused) for path, change in listed if "/__pycache__/" not in f"{path}/"]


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
class Fences:
    strength: str
    listener: socket.socket
    control: socket.socket
    start: Callable[[Sequence[str], Mapping[str, str]], subprocess.Popen[bytes]]
    watching: Callable[[Callable[[str, int | None], None]], AbstractAsyncContextManager[None]]
    dialer: Callable[[Address], Dial]
    """How to reach a server that the agent is about to start."""
    files: FileFence


@contextmanager
def isolated(isolation: Isolation, stage: AgentEnv) -> Iterator[Fences]:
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
            yield Fences(
                NAMESPACE, namespace.listener, namespace.control, start, namespace.watching, namespace.dialer, files
            )
        else:
            listener, control = (resources.enter_context(listen(ANY_PORT)) for _ in range(2))
            # The guard reports through the journal.
            yield Fences(GUARD, listener, control, start, lambda _: nullcontext(), _unconfined_dialer, files)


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
