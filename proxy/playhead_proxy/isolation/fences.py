"""Chooses the strongest fences for the network and for files, and starts the agent inside them."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from playhead_proxy.engine.replay.report import ChangeKind, FileChange, file_view
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation import process
from playhead_proxy.isolation.files.landlock import Landlock
from playhead_proxy.isolation.files.sandbox import Sandbox
from playhead_proxy.isolation.helper import Helper, Unavailable, explain
from playhead_proxy.isolation.network import unix_sockets
from playhead_proxy.isolation.network.attempts import Blocked
from playhead_proxy.isolation.network.namespace import Namespace
from playhead_proxy.isolation.scratch import temporary_folder
from playhead_proxy.server.address import ANY_PORT, Address, Dial, dial_directly, listen

NAMESPACE, GUARD = "namespace", "guard"


@dataclass(frozen=True, slots=True, kw_only=True)
class Isolation:
    allowed: tuple[Address | Path, ...] = ()
    write: tuple[Path, ...] = ()
    """The files and folders that the agent may really change. They are absolute, and need not exist."""
    guard_only: bool = False
    required: bool = False


@contextmanager
def isolated(isolation: Isolation, shared: Path) -> Iterator["Fences"]:
    """`shared` is a folder that both we and the agent write to."""
    with ExitStack() as resources:
        yield Fences(isolation, shared, resources)


class Fences:
    """The proxy is to accept on `listener`, and the SDK's endpoint on `control`. The agent can reach both."""

    def __init__(self, isolation: Isolation, shared: Path, resources: ExitStack) -> None:
        self._namespace: Namespace | None = None
        self._variables: dict[str, str] = {}
        but = _exceptions(isolation.allowed)
        try:
            if isolation.guard_only:
                raise Unavailable("--isolation guard was given")
            self._namespace = resources.enter_context(Namespace.create(isolation.allowed, shared))
        except Unavailable as why:
            if isolation.required:
                raise PlayheadError(
                    f"--require-isolation needs a network namespace, and there is none: {why}"
                ) from None
            self.strength, self._helper = GUARD, _helper_with_network(resources)
            self.listener, self.control = (resources.enter_context(listen(ANY_PORT)) for _ in range(2))
            self._variables = {"PLAYHEAD_GUARD": "1", "PLAYHEAD_ALLOW": "\n".join(map(str, isolation.allowed))}
            network = f"{GUARD}, which is weaker: it stops only Python and Node code{but}. No namespace: {why}"
        else:
            self.strength, self._helper = NAMESPACE, self._namespace.helper
            self.listener, self.control = self._namespace.listener, self._namespace.control
            network = f"{NAMESPACE}; the agent has no network{but}"
        sockets = [each for each in isolation.allowed if isinstance(each, Path)]
        self.files = files = FileFence(self._helper, resources, isolation.write, sockets, shared)
        if isolation.required and not files.is_sandbox:
            raise PlayheadError(f"--require-isolation needs a file sandbox, and there is none: {files.why_no_sandbox}")
        self.description = f"isolation: {network}; files: {files.description}"

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """Starts the agent. It can be called only once."""
        environment = {**environment, **self.files.variables, **self._variables}
        return self._helper.become(command, environment) if self._helper else process.start(command, environment)

    def watching(self, blocked: Blocked) -> AbstractAsyncContextManager[None]:
        """Reports what the namespace blocks. The guard reports through the journal instead."""
        return self._namespace.watching(blocked) if self._namespace else nullcontext()

    def dialer(self, address: Address) -> Dial:
        """Returns a way to reach a server that the agent is about to start."""
        if self._namespace:
            return self._namespace.dialer(address)
        if other := dial_directly(address):
            other.close()
            raise PlayheadError(f"another program listens on {address}, and would get the request. Choose a free port.")
        return partial(dial_directly, address)


def _helper_with_network(resources: ExitStack) -> Helper | None:
    """Starts a helper that keeps the machine's network, in a mount namespace if the kernel gives one."""
    if sys.platform != "linux":
        return None
    helper = Helper(resources)
    try:
        helper.unshare(network=False)
    except OSError as error:
        helper = Helper(resources)  # The first may be left in a user namespace in which it is nobody.
        helper.why_no_mounts = str(explain(error, "mount"))
    return helper


class FileFence:
    """Puts the sandbox around the helper, or else Landlock. Without the sandbox, `variables` turn on the guard."""

    def __init__(
        self, helper: Helper | None, resources: ExitStack, write: Iterable[Path], sockets: Iterable[Path], shared: Path
    ) -> None:
        self.variables: dict[str, str] = {}
        self.why_no_sandbox = helper.why_no_mounts if helper else "only Linux has one"
        self._fence: Sandbox | Landlock | None = None
        self.is_sandbox = self.is_guard_only = False
        self._refused: dict[str, str] = {}
        writable = tuple(Path(os.path.realpath(path)) for path in write)
        but = _exceptions(writable)
        if helper and not self.why_no_sandbox:
            exposed = [Path(os.path.realpath(path)) for path in (shared, *sockets, *unix_sockets.kept_sockets())]
            try:
                self._fence = Sandbox(helper, resources, writable, exposed)
                self.is_sandbox, self.description = True, f"sandbox; writes are discarded{but}"
                return
            except (OSError, Unavailable) as error:
                self.why_no_sandbox = getattr(error, "strerror", None) or str(error)
        scratch = resources.enter_context(temporary_folder("playhead-scratch-"))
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
                self._fence = Landlock(helper, resources, (*writable, scratch, shared.resolve()))
                self.description = f"Landlock; writes are refused{but}. No sandbox: {self.why_no_sandbox}"
                return
        self.is_guard_only = True
        self.description = (
            f"guard, which is weaker: it refuses only the writes of Python and Node code{but}. "
            f"No Landlock, and no sandbox: {self.why_no_sandbox}"
        )

    def note_refusal(self, fields: list[str]) -> None:
        """Takes a journal line from the hook's guard."""
        self._refused.setdefault(fields[0], fields[1] if len(fields) > 1 else ChangeKind.CHANGED)

    def finish(self, keep_in: Path | None) -> tuple[FileChange, ...]:
        """Returns what was discarded or refused. Call it once the agent has ended."""
        sandbox = self._fence if isinstance(self._fence, Sandbox) else None
        discarded = _listed(sandbox.finish() if sandbox else {}, is_refused=False)
        files = discarded + _listed((self._fence.refused if self._fence else {}) | self._refused, is_refused=True)
        if keep_in:
            try:
                keep_in.mkdir(parents=True, exist_ok=True)
                (keep_in / "playhead-files.json").write_text(json.dumps(list(map(file_view, files)), indent=2) + "\n")
                for file in discarded:
                    if sandbox and file.change != ChangeKind.DELETED:
                        sandbox.view.copy(file.path, keep_in / file.path.lstrip("/"))
            except OSError as error:
                raise PlayheadError(f"cannot keep the agent's files in {keep_in}: {error.strerror}") from None
        return files


def check_keep_folder(folder: Path | None) -> None:
    """Call it before the agent runs, so that a wrong path does not cost a replay."""
    if folder is None:
        return
    existing = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise PlayheadError(f"--keep-files cannot write to {folder}")
    if existing == folder and any(folder.iterdir()):
        raise PlayheadError(f"--keep-files needs a new or empty folder, and {folder} is not empty")


def _listed(changes: Mapping[str, str], *, is_refused: bool) -> tuple[FileChange, ...]:
    paths = sorted(path for path in changes if "/__pycache__/" not in f"{path}/")
    return tuple(FileChange(path, changes[path], is_refused) for path in paths)


def _exceptions(exempt: Sequence[object]) -> str:
    return f", but for {', '.join(map(str, exempt))}" if exempt else ""
