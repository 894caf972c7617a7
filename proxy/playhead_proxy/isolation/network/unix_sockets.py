"""Hides the machine's Unix sockets that have a path, which a network namespace does not cover."""

import os
import re
import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

from playhead_proxy.isolation.helper import Helper, opened

_LISTENING = re.compile(r"^\S+ \w+ \w+ 00010000 \w+ \w+ +\d+ (/.*)", re.MULTILINE)
"""A line of /proc/net/unix with the flag of a listener, and a path."""
_USUAL_PLACES = ("/run/*", "/run/*/*", "/run/postgresql/.s.PGSQL.*", "/tmp/.s.PGSQL.*")
"""A socket that is mounted into a container is served from another network namespace, so /proc does not list it."""
_KEPT = ("/run/systemd/userdb/*", "/var/lib/sss/pipes/nss", "/run/nslcd/*", "/run/samba/winbindd/*")
"""These tell the C library who the user is."""
_TRIED_UNASKED = ("*/nscd/socket", "/run/systemd/*", "/run/dbus/*", "/run/avahi-daemon/*", "/run/user/*/bus")
"""System libraries try these and do without them, so an attempt says nothing about the agent."""


def hide(helper: Helper, allowed: Iterable[Path], scratch: Path) -> dict[socket.socket, str]:
    """Covers each socket with a decoy, and returns the path that a connection to each decoy was meant for."""
    decoys = {}
    for number, path in enumerate(sorted(_machine_sockets() - {os.path.realpath(path) for path in allowed})):
        if _among(path, _KEPT):
            continue
        # A socket may have gone since it was listed, or lie where we may not look, and then neither may the agent.
        with suppress(OSError):
            if _among(path, _TRIED_UNASKED):
                helper.bind(os.devnull, path)
            else:
                decoys[_decoy(helper, path, scratch / f"decoy-{number}")] = path
    return decoys


def kept_sockets() -> list[Path]:
    """Returns the sockets that no replay hides."""
    return [path for pattern in _KEPT for path in map(Path, glob(pattern)) if path.is_socket()]


def _machine_sockets() -> set[str]:
    paths = [path for pattern in _USUAL_PLACES for path in glob(pattern)]
    with suppress(OSError):
        paths += _LISTENING.findall(os.fsdecode(Path("/proc/net/unix").read_bytes()))
    found = [path for path in paths if not path.startswith("/proc/") and os.path.exists(path)]
    return {os.path.realpath(path) for path in found if Path(path).is_socket()}


def _decoy(helper: Helper, target: str, place: Path) -> socket.socket:
    decoy = helper.open_socket(socket.AF_UNIX, socket.SOCK_STREAM)
    with ExitStack() as stack:
        # A socket's address holds 107 bytes, and the folder's own path may be longer.
        decoy.bind(f"{opened(place.parent, stack)}/{place.name}")
    decoy.setblocking(False)
    decoy.listen()
    helper.bind(place, target)
    return decoy


def _among(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
