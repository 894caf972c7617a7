"""Requests to the control port.

They go over plain sockets, so that no proxy setting, mock or patch of an HTTP client applies to them. Each has a
connection of its own: nothing goes stale, and nothing is shared with a forked child.
"""

from __future__ import annotations

import codecs
import json
import os
import socket
from contextlib import suppress
from itertools import takewhile
from threading import RLock
from typing import Any
from urllib.parse import urlsplit

from playhead import _runtime

_CONNECT_TIMEOUT_S = 5.0
_FORK_TIMEOUT_S = 2.0

# The resolver takes locks that a child forked in the middle of a look-up would never get, so a fork waits for this.
_looking_up = RLock()


class Unreachable(Exception):
    """No answer came, so the same request may yet succeed."""


class Refused(Unreachable):
    """The sidecar says that the request itself is at fault."""


class ControlClient:
    def __init__(self, url: str, token: str = "", run: str = "") -> None:
        self.url = url
        codecs.lookup("idna")  # For a host's name: imported now, and not by the sending thread while the agent forks.
        self._authorization = f"Authorization: Bearer {token.strip()}\r\n" if token else ""
        self._run = f"X-Playhead-Run: {run}\r\n" if run else ""

    def request(self, route: str, body: str | None, timeout: float) -> dict[str, Any]:
        try:
            address, message = self._message(route, body)
            with _connected(*address, min(timeout, _CONNECT_TIMEOUT_S)) as sock, sock.makefile("rb") as reply:
                sock.settimeout(timeout)
                sock.sendall(message)
                status, length = _read_head(b"".join(takewhile(lambda line: line != b"\r\n", reply)))
                return _content(status, reply.read(length))
        except (OSError, ValueError) as error:
            raise Unreachable(str(error)) from None

    async def request_async(self, route: str, body: str, timeout: float) -> dict[str, Any]:
        """Takes no thread under asyncio: the sidecar may hold one answer back until another has been asked for."""
        asyncio = _runtime.running_asyncio()
        if asyncio is None:
            return await _runtime.in_thread(lambda: self.request(route, body, timeout))
        try:
            address, message = self._message(route, body)
            reader, writer = await asyncio.open_connection(*address)
            timer = asyncio.get_running_loop().call_later(timeout, writer.transport.abort)
            try:
                writer.write(message)
                status, length = _read_head(await reader.readuntil(b"\r\n\r\n"))
                return _content(status, await (reader.read() if length < 0 else reader.readexactly(length)))
            finally:
                timer.cancel()
                writer.transport.abort()
        except (EOFError, asyncio.LimitOverrunError):
            raise Unreachable("it gave no answer") from None
        except (OSError, ValueError) as error:
            raise Unreachable(str(error)) from None

    def _message(self, route: str, body: str | None) -> tuple[tuple[str, int], bytes]:
        url = urlsplit(self.url)
        if url.scheme != "http" or not url.hostname:
            raise ValueError("PLAYHEAD_URL must look like http://HOST:PORT")
        content = (body or "").encode()
        # HTTP/1.0, to which no reply is chunked.
        head = (
            f"{'GET' if body is None else 'POST'} {url.path.rstrip('/')}/v1/{route} HTTP/1.0\r\n"
            f"Host: {url.netloc}\r\n{self._authorization}{self._run}"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
        )
        return (url.hostname, url.port or 80), head.encode() + content


def _connected(host: str, port: int, timeout: float) -> socket.socket:
    *others, last = _addresses(host, port)
    for family, address in others:
        with suppress(OSError):
            return _dialled(family, address, timeout)
    return _dialled(*last, timeout)


def _addresses(host: str, port: int) -> list[tuple[int, Any]]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError):
        socket.inet_pton(family, host)
        return [(family, (host, port))]
    with _looking_up:
        return [(found[0], found[4]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def _dialled(family: int, address: Any, timeout: float) -> socket.socket:
    connection = socket.socket(family)
    try:
        connection.settimeout(timeout)
        connection.connect(address)
    except BaseException:
        connection.close()
        raise
    return connection


def _read_head(head: bytes) -> tuple[int, int]:
    """Returns the status, and the body's length or -1. A forked child may hold the connection open past its end."""
    if not head:
        raise Unreachable("it gave no answer")
    first, *fields = head.lower().splitlines()
    length = next((int(field[15:]) for field in fields if field.startswith(b"content-length:")), -1)
    return int(first.partition(b" ")[2][:3]), length


def _content(status: int, body: bytes) -> dict[str, Any]:
    try:
        content = json.loads(body)
    except ValueError:
        content = None
    if status == 200 and isinstance(content, dict):
        return content
    said = content.get("error") if isinstance(content, dict) else "that was not a JSON object"
    raise (Refused if 400 <= status < 500 else Unreachable)(f"it answered {status}: {said}")


def _before_fork() -> None:
    _looking_up.acquire(timeout=_FORK_TIMEOUT_S)  # Bounded, since a name server that is down must not stop the agent.


def _after_fork_in_parent() -> None:
    with suppress(RuntimeError):  # The wait ran out.
        _looking_up.release()


def _after_fork_in_child() -> None:
    global _looking_up
    _looking_up = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
