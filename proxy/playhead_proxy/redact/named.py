"""Given a value and what its name says about it: which part, if any, is the secret."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from playhead_proxy.redact import authorization, looks, shapes
from playhead_proxy.redact.names import DOUBTFUL, Declared, Holds
from playhead_proxy.redact.placeholders import MARK, TAGGED, hide
from playhead_proxy.wire.edits import Edit

type Decode = Callable[[bytes], bytes]

_SCHEME = re.compile(
    rb"(?i)(bearer|basic|token|bot|digest|negotiate|ntlm|oauth|dpop|key|api-?key|sharedkey|(?:aws4|hmac)-[\w-]{1,32})"
    rb"(?: |%20|\+)++"
)
_ANY_SCHEME = re.compile(rb"([A-Za-z][A-Za-z-]{0,23}) ++(?=\S)")
_COOKIE = re.compile(rb'(?:\A|;) *+([^=; "\\]++)=(?:\\*+")?((?:[^;"\\]|\\++[^;"])*+)')
_SESSION_COOKIE = re.compile(
    rb"(?i)(?<!as)(?<!pos)sess|sid\b|token|auth(?!or(?!iz))|antiforgery|csrf|xsrf|jwt|secret|login|remember"
)
_NAMES_A_USER = re.compile(rb"(?i)login|user|name|email")
_ABOUT_A_PASSWORD = re.compile(rb"(?i)\bpass(?:word|phrase)\b|\brequired\b")
_A_DIGEST = re.compile(rb"[\w+/-]{20,}+={1,2}|[\w-]{43}")
_LONGEST_PREFERENCE = 24


def verbatim(value: bytes) -> bytes:
    return value


def is_secret_number(holds: Holds | None, digits: bytes) -> bool:
    """A short number under a password's name is a flag or a count."""
    return holds is Holds.DECLARED or (holds is Holds.PASSWORD and len(digits) >= 4)


@dataclass(frozen=True)
class Judge:
    declared: Declared
    certain: Container[bytes] = ()
    """Values known to be secret, even those too short or plain to search for. Replay has dummies in their place."""
    in_reply: bool = False
    """What is blanked in a reply reaches the agent in replay, so there the benefit of the doubt goes the other way."""

    def field(self, holds: Holds, raw: bytes, decode: Decode = verbatim) -> Iterator[Edit]:
        """Edits to the value of a field, which may well be prose, code or an example."""
        if holds in (Holds.COOKIES, Holds.SET_COOKIE):
            if _COOKIE.match(raw) or looks.is_random(raw):
                yield from self._cookies(holds, raw)
            return
        scheme = _SCHEME.match(raw) if holds not in (Holds.DECLARED, Holds.PASSWORD, Holds.KEY) else None
        start = scheme.end() if scheme else 0
        value = decode(raw[start:])
        if holds is Holds.DECLARED and TAGGED.fullmatch(value):
            # It was stored before the field was declared, and must now stop counting.
            yield Edit(start, len(raw), MARK)
            return
        if scheme and holds is Holds.AUTHORIZATION:
            holds = Holds.DECLARED if b"=" in value else Holds.TOKEN
        if holds in (Holds.ONE_USE, Holds.SIGNATURE) and self._is_convincing(holds, value):
            yield from authorization.one_use(start, len(raw), value)
        elif value in self.certain or self._is_convincing(holds, value):
            yield from authorization.hidden(scheme[1] if scheme else b"", start, len(raw), value)
        elif _is_doubtful(holds, value):
            yield from hide(start, len(raw), value, counts=not any(shapes.find(value)))

    def listed(self, holds: Holds, raw: bytes, decode: Decode = verbatim) -> Iterator[Edit]:
        """For an item of a list under a secret's name, which may also be a key's title or an error message."""
        return self.field(Holds.PERHAPS if holds in (Holds.PASSWORD, Holds.TOKEN) else holds, raw, decode)

    def paired(self, holds: Holds, raw: bytes, decode: Decode = verbatim) -> Iterator[Edit]:
        """For the second of two strings. It may be the first one's value, or just another name."""
        value = decode(raw)
        if _SCHEME.match(raw) or _COOKIE.match(raw) or looks.is_random(value) or value in self.certain:
            yield from self.field(holds, raw, decode)

    def header(self, holds: Holds, raw: bytes) -> Iterator[Edit]:
        """Edits to the value of a header. That of a credential header is a secret whatever it looks like."""
        if holds in (Holds.COOKIES, Holds.SET_COOKIE):
            yield from self._cookies(holds, raw)
        elif holds in DOUBTFUL:
            edits = list(self.field(holds, raw))
            if not edits and holds is Holds.HANDLE and not looks.is_symbol(raw):
                edits += hide(0, len(raw), raw, counts=len(raw) >= looks.SHORTEST_TAGGED)
            yield from edits
        else:
            scheme = _SCHEME.match(raw) or (_ANY_SCHEME.match(raw) if holds is Holds.AUTHORIZATION else None)
            start = scheme.end() if scheme else 0
            yield from authorization.hidden(scheme[1] if scheme else b"", start, len(raw), raw[start:])

    def _is_convincing(self, holds: Holds, value: bytes) -> bool:
        if holds is Holds.DECLARED:
            return True
        if looks.is_template(value) or looks.is_switch(value) or value.startswith(b"-----BEGIN"):
            return False
        if self.in_reply and looks.is_stock(value) and value.isalnum():
            return False
        match holds:
            case Holds.PASSWORD:
                return not (_is_about_a_password(value) or (self.in_reply and looks.is_caption(value)))
            case Holds.TOKEN | Holds.ONE_USE:
                return len(value.split()) == 1 and not looks.is_location(value)
            case Holds.SIGNATURE if _A_DIGEST.fullmatch(value):  # By chance, one in many does not look random.
                return True
            case _:
                return holds not in DOUBTFUL and looks.is_random(value) and not looks.is_solana_address(value)

    def _cookies(self, holds: Holds, raw: bytes) -> Iterator[Edit]:
        if raw and holds is Holds.COOKIES and b"=" not in raw and looks.is_random(raw):
            yield from hide(0, len(raw), raw)
        for cookie in _COOKIE.finditer(raw):
            value = cookie[2]
            if _is_a_session(cookie[1], value) or value in self.certain:
                yield from hide(*cookie.span(2), value)
            elif looks.is_credible(value) or len(value) > _LONGEST_PREFERENCE:
                yield from hide(*cookie.span(2), value, counts=not any(shapes.find(value)))
            if holds is Holds.SET_COOKIE:
                return


def _is_a_session(name: bytes, value: bytes) -> bool:
    """`login=alice` and `auth_user=bob` say who the user is, and prove nothing."""
    if _NAMES_A_USER.search(name) and (looks.is_symbol(value) or b"@" in value):
        return False
    return _SESSION_COOKIE.search(name) is not None and not looks.is_switch(value)


def _is_about_a_password(value: bytes) -> bool:
    return bool(b" " in value and _ABOUT_A_PASSWORD.search(value)) and not any(map(looks.is_credible, value.split()))


def _is_doubtful(holds: Holds, value: bytes) -> bool:
    if holds in (Holds.PASSWORD, Holds.TOKEN, Holds.ONE_USE) or not looks.is_credible(value):
        return False
    if holds is Holds.KEY:
        return value.endswith(b"=") or not any(mark in value for mark in b"/:")
    return not (looks.is_solana_address(value) or (holds is Holds.CODE and looks.is_constant(value)))
