"""Whether a connection leads to Playhead's proxy."""

from __future__ import annotations

import os

from playhead._hook import addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ISSUER = b"Playhead private CA"
_VARIABLES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
_resolved: dict[str, set[str]] = {}


def address() -> tuple[str, int]:
    """The port is 0 if there is no proxy."""
    if addresses.PROXY[1]:
        return addresses.PROXY
    if named := os.environ.get("PLAYHEAD_PROXY"):
        return addresses.split(named)
    # A sidecar has both of its ports on one host. A proxy anywhere else is someone else's.
    sidecar, _ = addresses.of_url(os.environ.get("PLAYHEAD_URL", ""))
    for name in _VARIABLES:
        host, port = addresses.of_url(os.environ.get(name, ""))
        if sidecar and port and addresses.same_host(host, sidecar):
            return host, port
    return "", 0


def user() -> str:
    """The user in the proxy's URL, as it is written there. In a sidecar it names the run."""
    for url in filter(None, map(os.environ.get, _VARIABLES)):
        if "@" in url and addresses.of_url(url) == address():
            name = url.rpartition("://")[2].rpartition("@")[0].partition(":")[0]
            return name if name.isascii() and name.isprintable() else ""
    return ""


def reads(peer: object, tls: Any) -> bool:
    """Whether the proxy reads what is sent on a connection, and so takes the stamps off. `peer` is from `getpeername`.

    A tunnel to a host that is passed through leads to the proxy too, but its certificate is that host's own.
    """
    return _is_at(peer) and (tls is None or _ISSUER in (tls.getpeercert(True) or b""))


def _is_at(peer: object) -> bool:
    host, port = address()
    if not isinstance(peer, tuple) or not port or peer[1] != port:
        return False
    return addresses.same_host(addresses.plain(peer[0]), host) or addresses.plain(peer[0]) in _numbers_of(host)


def _numbers_of(host: str) -> set[str]:
    if host not in _resolved:
        import socket

        try:
            _resolved[host] = {addresses.plain(str(answer[4][0])) for answer in socket.getaddrinfo(host, None)}
        except OSError:
            return set()
    return _resolved[host]
