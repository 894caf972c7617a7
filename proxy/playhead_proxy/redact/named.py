"""Given a value and what its name says about it: which part, if any, is the secret."""

import re
from base64 import b64decode
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from playhead_proxy.redact import looks
from playhead_proxy.redact.names import Declared, Holds
from playhead_proxy.redact.placeholders import has_placeholder, is_placeholder, placeholder
from playhead_proxy.wire.edits import Edit

type Decode = Callable[[bytes], bytes]

_SCHEME = re.compile(
    rb"(?i)(bearer|basic|token|bot|digest|negotiate|ntlm|oauth|dpop|key|api-?key|sharedkey|aws4-[\w-]{1,32})"
    rb"(?: |%20|\+)++"
)
_ANY_SCHEME = re.compile(rb"([A-Za-z][A-Za-z-]{0,23}) ++(?=\S)")
_COOKIE = re.compile(rb'(?:\A|;) *+([^=; "\\]++)=(?:\\*+")?((?:[^;"\\]|\\++[^;"])*+)')
_SESSION_COOKIE = re.compile(rb"(?i)sess|sid\b|token|auth|csrf|xsrf|jwt|secret|login|remember")
_ABOUT_A_PASSWORD = re.compile(rb"(?i)\bpass(?:word|phrase)\b|\brequired\b")


def verbatim(value: bytes) -> bytes:
    return value


def hide(start: int, end: int, secret: bytes) -> Iterator[Edit]:
    if secret and not is_placeholder(secret):
        yield Edit(start, end, placeholder(secret), secret)


def is_secret_number(holds: Holds | None, digits: bytes) -> bool:
    """A short number under a password's name is a flag or a count."""
    return holds is Holds.DECLARED or (holds is Holds.PASSWORD and len(digits) >= 4)


@dataclass(frozen=True)
class Judge:
    declared: Declared
    certain: Container[bytes] = ()
    """The environment's secrets, even those too short or plain to search for. Replay has dummies in their place."""

    def field(self, holds: Holds, raw: bytes, decode: Decode = verbatim) -> Iterator[Edit]:
        """Edits to the value of a field, which may well be prose, code or an example."""
        if holds in (Holds.COOKIES, Holds.SET_COOKIE):
            if _COOKIE.match(raw) or looks.is_random(raw):
                yield from _cookies(holds, raw)
            return
        scheme = _SCHEME.match(raw) if holds in (Holds.AUTHORIZATION, Holds.TOKEN, Holds.PERHAPS) else None
        start = scheme.end() if scheme else 0
        value = decode(raw[start:])
        if scheme and holds is Holds.AUTHORIZATION:
            holds = Holds.DECLARED if b"=" in value else Holds.TOKEN
        if value in self.certain or _convincing(holds, value):
            yield from hide(start, len(raw), value)

    def header(self, holds: Holds, raw: bytes) -> Iterator[Edit]:
        """Edits to the value of a credential header, which is a secret whatever it looks like."""
        if holds in (Holds.COOKIES, Holds.SET_COOKIE):
            yield from _cookies(holds, raw)
            return
        scheme = _SCHEME.match(raw) or (_ANY_SCHEME.match(raw) if holds is Holds.AUTHORIZATION else None)
        start = scheme.end() if scheme else 0
        for edit in hide(start, len(raw), raw[start:]):
            yield edit._replace(secret=_basic(edit.secret)) if scheme and scheme[1].lower() == b"basic" else edit


def _convincing(holds: Holds, value: bytes) -> bool:
    if holds is Holds.DECLARED:
        return True
    if looks.is_template(value) or value.startswith(b"-----BEGIN"):
        return False
    match holds:
        case Holds.PASSWORD:
            return not (b" " in value and _ABOUT_A_PASSWORD.search(value))
        case Holds.TOKEN:
            return len(value.split()) == 1 and not looks.is_location(value)
        case Holds.KEY:
            return looks.is_random(value) and not (looks.is_uuid(value) or any(mark in value for mark in b"/:."))
        case _:
            return looks.is_random(value) and not looks.is_solana_address(value)


def _cookies(holds: Holds, raw: bytes) -> Iterator[Edit]:
    if raw and holds is Holds.COOKIES and b"=" not in raw and looks.is_random(raw):
        yield from hide(0, len(raw), raw)
    for cookie in _COOKIE.finditer(raw):
        for edit in hide(*cookie.span(2), cookie[2]):
            # Other cookies hold preferences and ids, which mean something where they appear again.
            yield edit if _SESSION_COOKIE.search(cookie[1]) else edit._replace(secret=b"")
        if holds is Holds.SET_COOKIE:
            return


def _basic(encoded: bytes) -> bytes:
    """The secret in Basic credentials: the password, or the user if there is no real password."""
    try:
        user, colon, password = b64decode(encoded, validate=True).partition(b":")
    except ValueError:
        return encoded
    if not colon:
        return encoded
    if has_placeholder(user + password):
        return b""
    if looks.is_distinctive(password):
        return password
    return user if looks.is_random(user) else encoded
