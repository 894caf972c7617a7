"""The helper program. It runs under `python -I -S`, so it has the standard library and nothing else.

It reads marshalled calls of its public functions from the descriptor in its argument. It answers each with an errno (0
for success), and with the descriptor that the function returned, if it returned one. `execute` closes the channel
instead.
"""

import ctypes
import marshal
import os
import signal
import socket
import struct
import sys

_LIBC = ctypes.CDLL(None, use_errno=True)
_FSPICK, _MOUNT_SETATTR, _LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 433, 442, 444, 445, 446
_AT_FDCWD, _AT_RECURSIVE = -100, 0x8000
_MOUNT_ATTR_RDONLY, _MS_MOVE, _MS_PRIVATE = 1, 0x2000, 0x40000
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5


def _call(function: str, *arguments: int | bytes | None) -> int:
    converted = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_LIBC, function)(*converted)
    if result < 0:
        raise OSError(ctypes.get_errno(), function)
    return result


def unshare(flags: int) -> None:
    os.unshare(flags)


def open_socket(family: int, kind: int, protocol: int) -> int:
    return socket.socket(family, kind, protocol).detach()


def mount(source: bytes, target: bytes, kind: bytes, flags: int, options: bytes) -> None:
    _call("mount", source, target, kind, flags, options)


def make_read_only(target: bytes) -> None:
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, _MS_PRIVATE, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes))


def overlay(folders: list[bytes], target: bytes, flags: int, options: bytes) -> int:
    """Takes the lower, upper and work folders, and returns a descriptor by which the overlay can be remounted."""
    # The folders are named by descriptor, since a comma or a colon in a path would be taken for a separator.
    descriptors = [os.open(folder, os.O_PATH) for folder in folders]
    try:
        named = b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d," % tuple(descriptors)
        _call("mount", b"playhead", target, b"overlay", flags, named + options)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    return _call("syscall", _FSPICK, _AT_FDCWD, target, 0)


def enter(root: bytes, cwd: bytes) -> None:
    """The new root is moved onto the old one, since a process in a plain chroot could make no namespace of its own."""
    os.chdir(root + cwd)
    try:
        os.chdir(root)
        _call("mount", b".", b"/", None, _MS_MOVE, None)
        os.chroot(".")
    finally:
        os.chdir(cwd)


def restrict(handled: int, rules: dict[bytes, int]) -> None:
    """Landlock refuses the `handled` kinds of access, except for those that a rule grants at or below its path."""
    ruleset = _call("syscall", _LANDLOCK_CREATE_RULESET, struct.pack("Q", handled), 8, 0)
    for path, rights in rules.items():
        place = os.open(path, os.O_PATH)
        _call("syscall", _LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def drop_privileges() -> None:
    """From now on no program gains rights by being run, which Landlock and seccomp require of an ordinary user."""
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def filter_calls(seccomp: int, program: bytes) -> int:
    """Installs a seccomp filter, by the system call of that number, and returns its listener."""
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    try:
        return _call("syscall", seccomp, _SECCOMP_SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
    except OSError:  # Before Linux 5.19, a signal can interrupt a call that is being looked at.
        return _call("syscall", seccomp, _SECCOMP_SET_MODE_FILTER, _NEW_LISTENER, header)


def execute(command: list[bytes], environment: dict[bytes, bytes]) -> None:
    os.execvpe(command[0], command, environment)


def _main() -> None:
    # Python ignores two signals, which `exec` would pass on, and turns Ctrl-C into a traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    requests = channel.makefile("rb")
    while requests.peek(1):
        name, arguments = marshal.load(requests)
        try:
            error, descriptor = 0, globals()[name](*arguments)
        except OSError as failure:
            error, descriptor = failure.errno or 255, None
        socket.send_fds(channel, [bytes([error])], [] if descriptor is None else [descriptor])
        if descriptor is not None:
            os.close(descriptor)


if __name__ == "__main__":
    _main()
