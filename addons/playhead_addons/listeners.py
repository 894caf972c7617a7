"""The three kinds of listener, and how each learns which origin a request is for."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from mitmproxy import http

_SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class Explicit:
    """The client knows that it speaks to a proxy, and names the origin itself."""


@dataclass(frozen=True, slots=True)
class Reverse:
    """The client takes the listener for the origin."""

    scheme: str
    host: str
    port: int
    path: str
    exposed: bool
    """Whether other machines can reach the listener."""

    @classmethod
    def to(cls, base_url: str, listener: socket.socket) -> "Reverse":
        base = urlsplit(base_url)
        if base.scheme not in _SCHEMES or not base.hostname or "@" in base.netloc or base.query or base.fragment:
            # The value is not shown: it may hold a password.
            raise ValueError("a base URL has a scheme, a host and at most a path, as in https://api.openai.com/v1")
        scheme, host = _SCHEMES[base.scheme], base.hostname.encode("idna").decode()
        exposed = not ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        return cls(scheme, host, base.port or _DEFAULT_PORTS[scheme], quote(base.path, "/%:@!$&'()*+,;="), exposed)

    def readdress(self, request: http.Request) -> None:
        """Makes it the request that the client would have sent through a proxy, whatever origin it names."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        authority = host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"
        request.scheme, request.data.host, request.data.port = self.scheme, self.host, self.port
        request.host_header = authority
        if not request.is_http2:
            request.authority = authority if self.scheme == "http" else ""
        path, mark, query = request.data.path.partition(b"?")
        if self.path and path == b"/":
            # No client can ask for less than "/", so that stands for the base URL itself.
            request.data.path = self.path.encode() + mark + query
        elif path.startswith(b"/"):
            request.data.path = self.path.rstrip("/").encode() + request.data.path


@dataclass(frozen=True, slots=True)
class Transparent:
    """The client connected to `destination`, and the kernel brought it here."""

    destination: tuple[str, int]


type ListenerMode = Explicit | Reverse | Transparent
