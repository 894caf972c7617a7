"""What the addon asks of whoever embeds it. Importing this does not import mitmproxy.

The addon gives a `Handler` each request, and obeys its verdict: `Forward` it, have the handler `Play` an answer, or
`Respond` at once. Header names, header values and request targets are the wire's bytes read as Latin-1.
"""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Literal, Protocol

type Headers = tuple[tuple[str, str], ...]
type Culprit = Literal["unreachable", "origin", "client"]


@dataclass(frozen=True, slots=True)
class RawRequest:
    """A whole request, its body as it was sent. Headers that start with `X-Playhead-` never reach an origin."""

    method: str
    scheme: str
    host: str
    port: int
    target: str
    headers: Headers
    body: bytes
    http_version: str
    proxy_credentials: tuple[str, str] = ("", "")
    """The user and password in the client's proxy URL. The password is without the proxy's token."""
    is_too_large: bool = False
    """The body is past `limits.BODY`, and is left out. If the request is forwarded, the origin gets all of it."""


class Observer(Protocol):
    """Watches one forwarded exchange. It cannot change or break it."""

    def head(self, status: int, reason: str, headers: Headers, http_version: str) -> None: ...

    def data(self, data: bytes) -> None: ...

    async def end(self, trailers: Headers) -> None:
        """The response is whole. The client gets its last byte only after this returns."""

    def message(self, from_client: bool, is_text: bool, data: bytes) -> None: ...

    def closed(self, from_client: bool, code: int, reason: str) -> None:
        """The WebSocket has ended."""

    def failed(self, culprit: Culprit, message: str) -> None: ...

    def lost(self, cause: str) -> None:
        """The exchange goes on, but is past a limit, so a part of it will not be shown."""


class Client(Protocol):
    """The client of one served exchange."""

    def head(self, status: int, reason: str, headers: Headers, http_version: str) -> None:
        """Send the head. Status 101 accepts a WebSocket."""

    def data(self, data: bytes) -> None: ...

    def end(self, trailers: Headers) -> None: ...

    def drop(self) -> None:
        """Hang up, as an origin that crashed would."""

    def unreachable(self, message: str) -> None:
        """Answer as the proxy does when it cannot connect to an origin."""

    def message(self, is_text: bool, data: bytes) -> None: ...

    def close(self, code: int, reason: str) -> None: ...

    async def receive(self) -> tuple[bool, bytes] | None:
        """The client's next WebSocket message as (is_text, data), or None once it has closed."""


@dataclass(frozen=True, slots=True)
class Forward:
    observer: Observer | None = None


@dataclass(frozen=True, slots=True)
class Play:
    """`play` writes the answer. It is cancelled if an HTTP client leaves. If it returns early, we hang up."""

    play: Callable[[Client], Coroutine[Any, Any, None]]


@dataclass(frozen=True, slots=True)
class Respond:
    status: int
    reason: str
    headers: Headers
    body: bytes


type Verdict = Forward | Play | Respond


class Handler(Protocol):
    async def exchange(self, request: RawRequest) -> Verdict:
        """Decide what becomes of a request. If this raises, the request is refused."""

    def tunnel(self, host: str, port: int) -> bool:
        """Whether bytes that are not HTTP may pass to this address, unseen."""

    def distrusted(self, host: str) -> None:
        """A client rejected the certificate that the proxy showed for this host."""

    def turned_away(self, cause: str) -> None:
        """A request was refused before it could be read."""

    def crashed(self, error: BaseException) -> None:
        """The handler, the addon or mitmproxy raised."""


@dataclass(frozen=True, slots=True)
class Upstream:
    """Another proxy through which origins are reached."""

    scheme: Literal["http", "https"]
    host: str
    port: int
    authorization: str = ""


type Route = Callable[[str, str, int], Upstream | None]
"""Given an origin's scheme, host and port, the proxy to go through."""

type PassThrough = Callable[[str, int], bool]
"""Given a host and port, whether its traffic passes untouched. The handler never hears of what does."""
