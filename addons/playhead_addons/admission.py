"""Who may use a proxy that has a token."""

import base64
import hmac
import json

from mitmproxy import http

from playhead_addons.entrances import Entrance, Explicit, Reverse
from playhead_addons.protocol import Refuse

TOKEN_HEADER = "x-playhead-token"

_MESSAGE = (
    "This Playhead proxy needs its token: as the password in the proxy URL (http://NAME:TOKEN@HOST:PORT), "
    "or on a reverse listener in the header X-Playhead-Token."
)
NO_TOKEN = Refuse(
    407,
    "Proxy Authentication Required",
    (("proxy-authenticate", 'Basic realm="Playhead"'), ("content-type", "application/json")),
    json.dumps({"error": {"message": _MESSAGE}, "message": _MESSAGE}).encode(),
)


def admit(token: str | None, entrance: Entrance, headers: http.Headers, tunnel: str) -> tuple[str, str] | None:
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
