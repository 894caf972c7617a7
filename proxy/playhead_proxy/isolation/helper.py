"""Our end of the helper: the process that enters the namespaces and then becomes the agent."""

import errno
import marshal
import os
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from playhead_proxy.isolation import helper_main
from playhead_proxy.isolation.process import CannotStart

_NEEDED_CAPABILITIES = 1 << 10 | 1 << 12 | 1 << 13 | 1 << 21  # NET_BIND_SERVICE, NET_ADMIN, NET_RAW, SYS_ADMIN
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_ALL_IDS = range(0xFFFFFFFF)

type _AnyPath = Path | str | bytes


class Unavailable(Exception):
    """Says in one line why this machine gives no namespace, or no sandbox."""


class Helper:
    """The helper, and each socket that it opens, last as long as `resources`.

    A method raises OSError for a system call that failed inside, or if the helper has died.
    """

    def __init__(self, resources: ExitStack) -> None:
        self.why_no_mounts = "there is no mount namespace"
        """Empty once a mount would be seen only inside."""
        self.is_root = False
        """Whether it has root's rights over the machine's file systems, and not only in a user namespace."""
        self._resources = resources
        self._knows: Callable[[int, int], bool] = lambda user, group: False
        self._became_agent = False
        self._channel, theirs = map(resources.enter_context, socket.socketpair())
        with theirs:
            # `pass_fds` would close the descriptors that we inherited, which are the agent's.
            theirs.set_inheritable(True)
            command = [sys.executable, "-I", "-S", helper_main.__file__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, close_fds=False)
        self.pid = self._process.pid
        resources.callback(self._stop)

    def call[*Values](self, function: Callable[[*Values], int | None], *values: *Values) -> int:
        """Runs a function of `helper_main` inside. Returns our copy of the descriptor that it returned, or -1."""
        name = function.__name__
        self._channel.sendall(marshal.dumps((name, values)))  # type: ignore[arg-type]
        answer, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not answer and name != "execute":
            raise OSError(errno.EPIPE, f"the helper ended with status {self._process.wait()}")
        if answer and answer[0]:
            raise OSError(answer[0], os.strerror(answer[0]))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return descriptors[0] if descriptors else -1

    def unshare(self, *, network: bool) -> None:
        kinds = os.CLONE_NEWNS | (os.CLONE_NEWNET if network else 0)
        if is_privileged := _is_privileged():
            self.call(helper_main.unshare, kinds)
        else:
            self.call(helper_main.unshare, kinds | os.CLONE_NEWUSER)
            _keep_identity(self.pid)
        users, groups = _mapped(self.pid, "uid_map"), _mapped(self.pid, "gid_map")
        self._knows = cache(
            lambda user, group: any(user in ids for ids in users) and any(group in ids for ids in groups)
        )
        self.is_root = is_privileged and users == [_ALL_IDS]
        try:
            self.call(helper_main.mount, b"none", b"/", b"", _MS_REC | _MS_SLAVE, b"")
            self.why_no_mounts = ""
        except OSError as error:
            self.why_no_mounts = f"nothing can be mounted, as in a chroot ({error.strerror})"

    def knows_owner(self, file: os.stat_result) -> bool:
        """Whether the file's user and group exist inside. For an ordinary user, only their own do."""
        return self._knows(file.st_uid, file.st_gid)

    def open_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        descriptor = self.call(helper_main.open_socket, int(family), int(kind), int(protocol))
        return self._resources.enter_context(socket.socket(family, kind, protocol, descriptor))

    def mount(self, source: _AnyPath, target: _AnyPath, kind: str = "", flags: int = 0, options: str = "") -> None:
        if self.why_no_mounts:
            raise OSError(errno.EINVAL, self.why_no_mounts)
        self.call(helper_main.mount, os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())

    def bind(self, source: _AnyPath, target: _AnyPath) -> None:
        """Binds `source` with all that is mounted below it."""
        self.mount(source, target, flags=_MS_BIND | _MS_REC)

    def become(self, command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """Like `process.start`, but inside, and only once."""
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        try:
            self.call(helper_main.execute, [os.fsencode(word) for word in command], variables)
        except OSError as error:
            raise CannotStart(command[0], error) from None
        self._became_agent = True
        return self._process

    def _stop(self) -> None:
        if not self._became_agent:
            self._process.kill()
            self._process.wait()


def opened(folder: _AnyPath, resources: ExitStack) -> Path:
    """Returns a path to the folder that stays good after the process through which it was reached has ended."""
    descriptor = os.open(folder, os.O_PATH)
    resources.callback(os.close, descriptor)
    return Path(f"/proc/self/fd/{descriptor}")


def explain(error: OSError, kind: str = "network") -> Unavailable:
    """The kernel says little more than EPERM, so the settings that commonly cause it are looked at."""
    cause = f"the kernel gives no {kind} namespace ({error.strerror})"
    if error.errno == errno.ENOSPC:
        limit = "net" if kind == "network" else "mnt"
        cause += f": user.max_user_namespaces or user.max_{limit}_namespaces is used up, or 0"
    elif error.errno in (errno.EPERM, errno.EACCES):
        if _read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1" and not _is_privileged():
            cause += ": AppArmor forbids it while kernel.apparmor_restrict_unprivileged_userns is 1"
        elif _read("sys/kernel/unprivileged_userns_clone") == "0":
            cause += ": kernel.unprivileged_userns_clone is 0"
        elif _status("Seccomp") == "2":
            cause += ": a seccomp filter is in force, as in a container"
    return Unavailable(cause)


def _is_privileged() -> bool:
    return int(_status("CapEff") or "0", 16) & _NEEDED_CAPABILITIES == _NEEDED_CAPABILITIES


def _keep_identity(pid: int) -> None:
    """Maps ids to themselves: all of them where we may, so that root can still open others' files, else only ours."""
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        identity = "".join(f"{ids.start} {ids.start} {len(ids)}\n" for ids in _mapped(os.getpid(), name))
        try:
            Path(f"/proc/{pid}/{name}").write_text(identity)
        except PermissionError:
            if name == "gid_map":
                Path(f"/proc/{pid}/setgroups").write_text("deny")
            Path(f"/proc/{pid}/{name}").write_text(f"{own} {own} 1\n")


def _mapped(pid: int, name: str) -> list[range]:
    lines = (map(int, line.split()) for line in Path(f"/proc/{pid}/{name}").read_text().splitlines())
    return [range(first, first + count) for first, _, count in lines]


def _status(field: str) -> str:
    found = re.search(rf"^{field}:\s(\w+)", _read("self/status"), re.MULTILINE)
    return found[1] if found else ""


def _read(name: str) -> str:
    with suppress(OSError):
        return Path("/proc", name).read_text(errors="replace").strip()
    return ""
