"""Hides the machine's Unix sockets that have a path, which a network namespace does not cover."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

from playhead_proxy.isolation.helper import Helper

_LISTENING = 0x10000
_USUAL_PLACES = ("/run/*", "/run/*/*", "/run/postgresql/.s.PGSQL.*", "/tmp/.s.PGSQL.*")
"""A socket that is mounted into a container is served from another network namespace, so /proc does not list it."""
_KEPT = ("/run/systemd/userdb/*", "/var/lib/sss/pipes/nss", "/run/nslcd/*", "/run/samba/winbindd/*")
"""These tell the C library who the user is."""
_TRIED_UNASKED = ("*/nscd/socket", "/run/systemd/*", "/run/dbus/*", "/run/avahi-daemon/*", "/run/user/*/bus")
"""System libraries try these and do without them, so an attempt says nothing about the agent."""


def hide_sockets(helper: Helper, allowed: Iterable[Path], scratch: Path) -> Iterator[tuple[socket.socket, Path]]:
    """Yields each decoy with the path that it covers: a connection to it was meant for that path."""
    spared = {os.path.realpath(path) for path in allowed}
    for number, path in enumerate(sorted(_machine_sockets() - spared)):
        if _among(path, _KEPT):
            continue
        # A socket may have gone since it was listed, or lie where we may not look, and then neither may the agent.
        with suppress(OSError):
            if _among(path, _TRIED_UNASKED):
                helper.bind(Path(os.devnull), Path(path))
            else:
                yield _decoy(helper, Path(path), scratch / f"decoy-{number}"), Path(path)


def kept_sockets() -> list[Path]:
    """Those that no replay hides."""
    return [path for pattern in _KEPT for path in map(Path, glob(pattern)) if path.is_socket()]


def was_tried(decoy: socket.socket) -> bool:
    """Hangs up on whoever is waiting."""
    tried = False
    with suppress(OSError):
        while True:
            decoy.accept()[0].close()
            tried = True
    return tried


def _machine_sockets() -> set[str]:
    paths = [path for pattern in _USUAL_PLACES for path in glob(pattern)]
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_bytes().split(b"\n")[1:]:
            fields = os.fsdecode(line).split(maxsplit=7)
            with suppress(ValueError):
                if len(fields) == 8 and int(fields[3], 16) & _LISTENING:
                    paths.append(fields[7])
    found = set()
    for path in paths:
        with suppress(OSError):
            if path.startswith("/") and not path.startswith("/proc/") and Path(path).is_socket():
                found.add(os.path.realpath(path))
    return found


def _decoy(helper: Helper, target: Path, place: Path) -> socket.socket:
    decoy = helper.open_socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        folder = os.open(place.parent, os.O_RDONLY)
        try:
            # A socket's address holds 107 bytes, and the folder's own path may be longer.
            decoy.bind(f"/proc/self/fd/{folder}/{place.name}")
        finally:
            os.close(folder)
        decoy.setblocking(False)
        decoy.listen()
        helper.bind(place, target)
    except OSError:
        decoy.close()
        raise
    return decoy


def _among(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
