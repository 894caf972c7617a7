"""Our end of the helper (inside.py): the process that enters the namespaces and then becomes the agent."""

import ctypes
import errno
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from playhead_proxy.isolation.process import CannotStart

_PROGRAM = Path(__file__).with_name("inside.py")
_NEEDED_CAPABILITIES = 1 << 10 | 1 << 12 | 1 << 13 | 1 << 21  # NET_BIND_SERVICE, NET_ADMIN, NET_RAW, SYS_ADMIN
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_ALL_IDS = range(0xFFFFFFFF)
_FSCONFIG, _FSCONFIG_CMD_RECONFIGURE = 431, 7


class Unavailable(Exception):
    """Says in one line why this machine gives no namespace."""


class Helper:
    """A method raises OSError for a system call that failed inside, or if the helper has died."""

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._became_agent = False
        self._no_mounts: OSError | None = OSError(errno.EINVAL, "there is no mount namespace")
        self._ids: list[list[range]] = [[], []]
        self.is_root = False
        """Whether it has root's rights over the machine's file systems, and not only in a user namespace."""
        with theirs:
            # `pass_fds` would close the descriptors that we inherited, which are the agent's.
            theirs.set_inheritable(True)
            command = [sys.executable, "-I", "-S", str(_PROGRAM), str(theirs.fileno())]
            try:
                self._process = subprocess.Popen(command, close_fds=False)
            except OSError:
                self._channel.close()
                raise

    @property
    def pid(self) -> int:
        return self._process.pid

    def unshare(self, *, network: bool) -> None:
        kinds = os.CLONE_NEWNS | (os.CLONE_NEWNET if network else 0)
        if _privileged():
            self._ask("unshare", kinds)
            self.is_root = _mapped(self.pid, "uid_map") == [_ALL_IDS]
        else:
            self._ask("unshare", kinds | os.CLONE_NEWUSER)
            _keep_identity(Path(f"/proc/{self.pid}"))
        self._ids = [_mapped(self.pid, "uid_map"), _mapped(self.pid, "gid_map")]
        try:
            self._ask("mount", b"none", b"/", b"", _MS_REC | _MS_SLAVE, b"")
            self._no_mounts = None
        except OSError as error:
            self._no_mounts = OSError(error.errno, f"nothing can be mounted, as in a chroot ({error.strerror})")

    def knows_owner(self, file: os.stat_result) -> bool:
        """Whether the file's user and group exist inside. For an ordinary user, only their own do."""
        users, groups = self._ids
        return any(file.st_uid in each for each in users) and any(file.st_gid in each for each in groups)

    def open_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        (descriptor,) = self._ask("socket", int(family), int(kind), int(protocol))
        return socket.socket(family, kind, protocol, descriptor)

    def require_mounts(self) -> None:
        """Raises unless a mount would be seen only inside."""
        if self._no_mounts:
            raise self._no_mounts

    def mount(
        self, source: Path | str, target: Path | str, kind: str = "", *, flags: int = 0, options: str = ""
    ) -> None:
        self.require_mounts()
        self._ask("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())

    def bind(self, source: Path, target: Path | str) -> None:
        """With all that is mounted below `source`."""
        self.mount(source, target, flags=_MS_BIND | _MS_REC)

    def make_read_only(self, target: str) -> None:
        """With all that is mounted below it."""
        self._ask("read-only", os.fsencode(target))

    def overlay(self, lower: Path, upper: Path, work: Path, target: str, flags: int, options: str) -> int:
        """Returns a descriptor for `forget_lookups`."""
        self.require_mounts()
        return self._ask(
            "overlay", [bytes(lower), bytes(upper), bytes(work)], os.fsencode(target), flags, options.encode()
        )[0]

    @staticmethod
    def forget_lookups(overlay: int) -> None:
        """Remounts an overlay, which makes it look again at each path that is not in use."""
        ctypes.CDLL(None).syscall(_FSCONFIG, overlay, _FSCONFIG_CMD_RECONFIGURE, None, None, 0)

    def enter(self, root: Path, cwd: Path) -> None:
        self._ask("enter", bytes(root), bytes(cwd))

    def drop_privileges(self) -> None:
        """From now on no program gains rights by being run, which Landlock and seccomp require of an ordinary user."""
        self._ask("drop-privileges")

    def restrict(self, handled: int, rules: Mapping[Path, int]) -> None:
        """Landlock refuses the `handled` kinds of access, except for those that a rule grants at or below its path."""
        self._ask("restrict", handled, {bytes(path): rights for path, rights in rules.items()})

    def filter_calls(self, seccomp: int, program: bytes) -> int:
        """Installs a seccomp filter, by the system call of that number, and returns its listener."""
        return self._ask("filter", seccomp, program)[0]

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

    def _ask(self, *request: str | bytes | int | list[bytes] | dict[bytes, int]) -> list[int]:
        self._channel.sendall(marshal.dumps(request))
        answer, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not answer:
            raise OSError(errno.EPIPE, f"the helper ended with status {self._process.wait()}")
        if answer[0]:
            raise OSError(answer[0], os.strerror(answer[0]))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return descriptors


def explain(error: OSError, kind: str = "network") -> Unavailable:
    """The kernel says little more than EPERM, so the settings that commonly cause it are looked at."""
    cause = f"the kernel gives no {kind} namespace ({error.strerror})"
    if error.errno == errno.ENOSPC:
        limit = "net" if kind == "network" else "mnt"
        cause += f": user.max_user_namespaces or user.max_{limit}_namespaces is used up, or 0"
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


def _mapped(pid: int, name: str) -> list[range]:
    lines = (map(int, line.split()) for line in Path(f"/proc/{pid}/{name}").read_text().splitlines())
    return [range(first, first + count) for first, _, count in lines]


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
