"""The most that the proxy holds of one message, of which mitmproxy would hold any amount. The manual lists them."""

BODY = 256 << 20
"""Bytes of a request's body. A larger one is passed on, or dropped, as it arrives."""

HEAD = 1 << 20
"""Bytes of a head. Nothing can be passed on before its head is whole, so a larger one is refused."""

MESSAGE = 64 << 20
"""Bytes of a WebSocket message. A larger one is passed on in fragments."""


def passed(what: str, limit: int) -> str:
    return f"{what} was larger than the limit of {limit >> 20} MiB"
