"""What a client took from the environment before the block began: whom it trusts, and which proxy it uses."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from playhead._hook import addresses, imports

_replaced: set[tuple[str, int]] = set()


@imports.once
def install() -> None:
    for method, position in (("wrap_socket", 1), ("wrap_bio", 2)):
        _trust_in(method, position)
    for method in ("connect", "connect_ex"):
        _divert_in(method)
    real: Any = socket.getaddrinfo

    def getaddrinfo(host: Any, port: Any, *arguments: object, **options: object) -> object:
        return real(*_diverted((host, port)), *arguments, **options)

    imports.wrap(socket, "getaddrinfo", getaddrinfo)


@contextmanager
def replacing_proxies_in(environ: Mapping[str, str]) -> Iterator[None]:
    """A connection to one of these goes to Playhead's proxy, which chains to it for whatever is forwarded."""
    for name, url in environ.items():
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy") and url.rpartition("://")[0] in ("", "http"):
            _replaced.add(addresses.of_url(url))
    try:
        yield
    finally:
        _replaced.clear()


def _diverted(address: Any) -> Any:
    if _replaced and addresses.has_proxy() and isinstance(address, tuple) and len(address) == 2:
        host, port = address
        if port and (addresses.plain(host), port) in _replaced:
            return addresses.PROXY
    return address


def _divert_in(method: str) -> None:
    real = getattr(socket.socket, method)
    imports.wrap(socket.socket, method, lambda self, address, /: real(self, _diverted(address)))


def _trust_in(method: str, position_of_side: int) -> None:
    real = getattr(ssl.SSLContext, method)
    load = ssl.SSLContext.load_verify_locations

    def wrap(self: Any, *arguments: Any, **options: Any) -> object:
        is_server = options.get("server_side") or any(arguments[position_of_side : position_of_side + 1])
        if addresses.has_proxy() and not is_server:
            load(self, addresses.CERTIFICATE)
        return real(self, *arguments, **options)

    imports.wrap(ssl.SSLContext, method, wrap)
