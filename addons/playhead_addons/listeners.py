"""The three ways in which a client arrives, and how each tells which origin a request is meant for.

Who may use a proxy that has a token.
"""

import base64
import hmac
import ipaddress
import json
import socket
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from mitmproxy import http
from mitmproxy.net.http import url
from mitmproxy.platform import linux

from playhead_addons.protocol import Respond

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
        """Make it the request that the client would have sent through a proxy, whatever origin it names."""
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

    @classmethod
    def of(cls, accepted: socket.socket) -> "Transparent | None":
        """None if nothing redirected the connection, whose destination is then the listener itself."""
        try:
            destination = linux.original_addr(accepted)
            host, port = accepted.getsockname()[:2]
        except OSError:
            return None
        return None if destination == (host.removeprefix("::ffff:"), port) else cls(destination)

    def name(self, request: http.Request, sni: str | None) -> str:
        """The host as the client would have named it to a proxy."""
        return sni or url.parse_authority(request.host_header or "", check=False)[0] or self.destination[0]


type ListenerMode = Explicit | Reverse | Transparent


TOKEN_HEADER = "x-playhead-token"

_MESSAGE = (
    "This Playhead proxy needs its token: as the password in the proxy URL (http://NAME:TOKEN@HOST:PORT), "
    "or on a reverse listener in the header X-Playhead-Token."
)
NO_TOKEN = Respond(
    407,
    "Proxy Authentication Required",
    (("proxy-authenticate", 'Basic realm="Playhead"'), ("content-type", "application/json")),
    json.dumps({"error": {"message": _MESSAGE}, "message": _MESSAGE}).encode(),
)


def admit(token: str | None, entrance: ListenerMode, headers: http.Headers, tunnel: str) -> tuple[str, str] | None:
    """The user and password of the proxy URL, less the token; or None for a client that must be turned away.

    `tunnel` is the Proxy-Authorization of the CONNECT that the request came through, if it did.
    """
    user, password = _basic(tunnel or headers.get("proxy-authorization", ""))
    if not token:
        return user, password.rpartition("~")[2]
    if isinstance(entrance, Explicit):
        # One comparison covers TOKEN and TOKEN~REST, also for a token that has a tilde of its own.
        end = len(token) + 1
        return (user, password[end:]) if _same((password + "~")[:end], token + "~") else None
    # A redirected client knows of no proxy, so it has no way to send a token.
    if isinstance(entrance, Reverse) and entrance.exposed and not _same(headers.get(TOKEN_HEADER, ""), token):
        return None
    return "", ""


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="surrogateescape"), expected.encode(errors="surrogateescape"))


def _basic(authorization: str) -> tuple[str, str]:
    scheme, _, encoded = authorization.partition(" ")
    try:
        user, _, password = base64.b64decode(encoded).decode(errors="replace").partition(":")
    except ValueError:
        return "", ""
    return (user, password) if scheme.lower() == "basic" else ("", "")
