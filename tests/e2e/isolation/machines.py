"""Prefixes for a command that make it run as on another kind of machine, or as another user."""

import ctypes
import os
import struct
import subprocess
import sys
from pathlib import Path

from tests.harness.script import source_of

USER, OTHER_GROUP = 4711, 4712
_NO_NAMESPACES = "for kind in user mnt net; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done"
WITHOUT_NAMESPACES = ["unshare", "-r", "sh", "-c", f'{_NO_NAMESPACES} && exec "$@"', "sh"]
_LANDLOCK_CREATE_RULESET = 444
_MOUNT = {"x86_64": 165, "aarch64": 40}
_SECCOMP = {"x86_64": 317, "aarch64": 277}


def as_real_user():
    """Unlike with `unshare --map-user`, root's files stay root's. Only root can do this."""
    needed = [sys.base_prefix, sys.prefix, str(Path(__file__).parents[3])]
    return [sys.executable, "-c", source_of(_become_user, needed)]


def without_landlock():
    return [*WITHOUT_NAMESPACES, sys.executable, "-c", source_of(_deny, _LANDLOCK_CREATE_RULESET)]


def without_seccomp():
    return [sys.executable, "-c", source_of(_deny, _SECCOMP[os.uname().machine])]


def without_mounts():
    return [sys.executable, "-c", source_of(_deny, _MOUNT[os.uname().machine])]


def after_mounting(script):
    """The shell script's mounts are seen only by the command."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh"]


def has_landlock():
    return ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, 0, 1) > 0


def _become_user(needed):
    """A private folder that holds the interpreter is replaced, for this process, by one that holds nothing else."""
    os.unshare(os.CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    for path, descriptor in [(Path(each), os.open(each, os.O_PATH)) for each in needed]:
        for closed in [each for each in path.parents if each.exists() and not each.stat().st_mode & 1][-1:]:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed], check=True)
        if not path.exists():
            path.mkdir(parents=True)
            source = f"/proc/{os.getpid()}/fd/{descriptor}"
            subprocess.run(["mount", "--no-canonicalize", "--bind", source, path], check=True)
    os.setgroups([OTHER_GROUP])
    os.setgid(USER)
    os.setuid(USER)
    os.execvp(sys.argv[1], sys.argv[1:])


def _deny(number):
    """Makes one system call fail as on a kernel that lacks it."""
    program = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | 38), (0x06, 0, 0, 0x7FFF0000)]
    instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    libc = ctypes.CDLL(None)
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    assert libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(instructions)), 0, 0) == 0
    os.execvp(sys.argv[1], sys.argv[1:])
