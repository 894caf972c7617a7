"""Our end of the helper (inside.py): the process that enters the namespaces and then becomes the agent."""

import errno
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from playhead_proxy.launch.process import CannotStart

_PROGRAM = Path(__file__).with_name("inside.py")
_NEEDED_CAPABILITIES = 1 << 10 | 1 << 12 | 1 << 13 | 1 << 21  # NET_BIND_SERVICE, NET_ADMIN, NET_RAW, SYS_ADMIN
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000


class Unavailable(Exception):
    """Says in one line why this machine gives no namespace."""


class Helper:
    """A method raises OSError for a system call that failed inside, or if the helper has died."""

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._became_agent = False
        self._mounts_stay_inside = False
        with theirs:
            # `pass_fds` would close the descriptors that we inherited, which are the agent's.
            theirs.set_inheritable(True)
            command = [sys.executable, "-I", "-S", str(_PROGRAM), str(theirs.fileno())]
            try:
                self._process = subprocess.Popen(command, close_fds=False)
            except OSError:
                self._channel.close()
                raise

    def unshare(self) -> None:
        if _privileged():
            self._ask("unshare", os.CLONE_NEWNET | os.CLONE_NEWNS)
        else:
            self._ask("unshare", os.CLONE_NEWNET | os.CLONE_NEWNS | os.CLONE_NEWUSER)
            _keep_identity(Path(f"/proc/{self._process.pid}"))
        # This fails in a chroot, which then does without mounts.
        with suppress(OSError):
            self._ask("mount", b"none", b"/", _MS_REC | _MS_SLAVE)
            self._mounts_stay_inside = True

    def open_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        (descriptor,) = self._ask("socket", int(family), int(kind), int(protocol))
        os.set_inheritable(descriptor, False)
        return socket.socket(family, kind, protocol, descriptor)

    def cover(self, target: Path, source: Path) -> None:
        """Inside, and only there, `target` becomes the file at `source`."""
        if not self._mounts_stay_inside:
            raise OSError(errno.EINVAL, "a mount would be seen outside")
        self._ask("mount", bytes(source), bytes(target), _MS_BIND)

    def become(self, command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        try:
            self._channel.sendall(marshal.dumps(("exec", [os.fsencode(word) for word in command], variables)))
            if failure := self._channel.recv(1):
                raise OSError(failure[0], os.strerror(failure[0]))
        except OSError as error:
            raise CannotStart(command[0], error) from None
        self._became_agent = True
        return self._process

    def close(self) -> None:
        self._channel.close()
        if not self._became_agent:
            self._process.kill()
            self._process.wait()

    def _ask(self, *request: str | bytes | int) -> list[int]:
        self._channel.sendall(marshal.dumps(request))
        answer, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not answer:
            raise OSError(errno.EPIPE, f"the helper ended with status {self._process.wait()}")
        if answer[0]:
            raise OSError(answer[0], os.strerror(answer[0]))
        return descriptors


def explain(error: OSError) -> Unavailable:
    """The kernel says little more than EPERM, so the settings that commonly cause it are looked at."""
    cause = f"the kernel gives no network namespace ({error.strerror})"
    if error.errno == errno.ENOSPC:
        cause += ": user.max_user_namespaces or user.max_net_namespaces is used up, or 0"
    elif error.errno in (errno.EPERM, errno.EACCES):
        if _setting("apparmor_restrict_unprivileged_userns") == "1" and not _privileged():
            cause += ": AppArmor forbids it while kernel.apparmor_restrict_unprivileged_userns is 1"
        elif _setting("unprivileged_userns_clone") == "0":
            cause += ": kernel.unprivileged_userns_clone is 0"
        elif _status("Seccomp") == "2":
            cause += ": a seccomp filter is in force, as in a container"
    return Unavailable(cause)


def _privileged() -> bool:
    return int(_status("CapEff") or "0", 16) & _NEEDED_CAPABILITIES == _NEEDED_CAPABILITIES


def _keep_identity(process: Path) -> None:
    """Maps ids to themselves: all of them where we may, so that root can still open others' files, else only ours."""
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
        try:
            (process / name).write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        except PermissionError:
            if name == "gid_map":
                (process / "setgroups").write_text("deny")
            (process / name).write_text(f"{own} {own} 1\n")


def _setting(name: str) -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel", name).read_text().strip()
    return ""


def _status(field: str) -> str:
    with suppress(OSError):
        for line in Path("/proc/self/status").read_text(errors="replace").splitlines():
            if line.startswith(f"{field}:"):
                return line.split()[1]
    return ""
