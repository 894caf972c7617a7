"""What stands in for a secret. A placeholder tells the secret's public shape and its identity, and nothing more.

    sk-proj-  PlayheadRedacted  IdRtkhvjmsqoigrp  Len56x
    head      mark              suffix            size

The head is a vendor's prefix, or a JWT's header and claims. The suffix is `Id` and the credential's identity, or `Hash`
and a digest for a *doubtful* value, which may be no secret at all, or `Sig` and a digest for a signature, which may be
made anew for each request. A *bare* placeholder has no suffix and stands for any credential, as in a run in format 1.
The size is that of the original, and is noted only in a reply that may count its own bytes.

The mark and the suffix are letters, so they are the same in JSON, XML and URLs, and they are valid base64.
"""

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from hashlib import blake2b
from heapq import merge
from typing import NamedTuple

from playhead_proxy.redact import identity, jwt
from playhead_proxy.redact.vendors import KEY_PREFIXES
from playhead_proxy.wire.edits import Edit, apply

PLACEHOLDER = "PlayheadRedacted"
MARK = PLACEHOLDER.encode()

_NUMBER_MARK = b"7529432"
NUMBER = _NUMBER_MARK + b"373322833"
"""For a secret that must stay a number: the mark on a telephone keypad. A double holds it exactly."""
# Ciphers check the length of a 256-bit key.
_HEX_MARK = MARK.hex().encode()
_HEX_KEY = re.compile(rb"(0x)?[0-9a-fA-F]{64}")
_BASE64_KEY = re.compile(rb"[\w+/-]{43}=")

MARKS = (MARK, _NUMBER_MARK, _HEX_MARK)
"""Every placeholder holds one of these."""
_TEXT_MARKS = tuple(mark.decode() for mark in MARKS)

_ID = b"Id" + identity.PATTERN
SIGNATURE = MARK + b"Sig"
TAGGED = re.compile(MARK + rb"Hash[g-v]{8}")
LARGEST_SIZE = 9999
_IN_LETTERS = re.compile(
    MARK
    + rb"(%s|Hash[g-v]{8}|Sig[g-v]{9})?(?:(?:A{27}|A{11})(?:=|%%(?:25)?3[Dd]|\\+u003[Dd])?)?(?:Len(\d{1,4})x)?" % _ID
)
_IN_DIGITS = re.compile(_NUMBER_MARK + rb"(\d{9})")
_IN_HEX = re.compile(_HEX_MARK + rb"([0-9a-f]{32})")

# Format 1 has this token, whose claims say nothing, in the place of every JWT.
_ANY_JWT = b"".join(
    urlsafe_b64encode(part).rstrip(b"=") + b"."
    for part in (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"redacted","iat":1700000000,"exp":4102444800}')
)
_PREFIXES = tuple(sorted((_ANY_JWT, *(prefix.encode() for prefix in KEY_PREFIXES)), key=len, reverse=True))


class Found(NamedTuple):
    """A placeholder in a text."""

    start: int
    mark: int
    end: int
    suffix: bytes
    size: int | None = None
    is_jwt: bool = False

    @property
    def is_doubtful(self) -> bool:
        return self.suffix.startswith(b"Hash")

    @property
    def identity(self) -> str:
        """Empty unless it is a credential's."""
        return self.suffix[2:].decode() if self.suffix.startswith(b"Id") else ""

    def plain(self, data: bytes) -> bytes:
        """Its one spelling for comparing: a JWT's claims, the mark and the suffix."""
        return (data[self.start : self.mark] if self.is_jwt else b"") + MARK + self.suffix


def find(data: bytes) -> Iterator[Found]:
    if not has_placeholder(data):
        return
    floor = 0
    for found in merge(*(form.finditer(data) for form in (_IN_LETTERS, _IN_DIGITS, _IN_HEX)), key=re.Match.start):
        mark, end = found.span()
        if mark < floor:
            continue
        if found.re is _IN_DIGITS:
            yield Found(mark, mark, end, b"" if found[0] == NUMBER else b"Id" + identity.from_digits(found[1]))
        elif found.re is _IN_HEX:
            suffix = bytes.fromhex(found[1].decode())
            start = mark - 2 if data.endswith(b"0x", floor, mark) else mark
            yield Found(start, mark, end, suffix if re.fullmatch(_ID, suffix) else b"")
        else:
            suffix, size = found[1] or b"", int(found[2]) if found[2] else None
            prefix = next((each for each in _PREFIXES if data.endswith(each, floor, mark)), b"")
            token = None if prefix == _ANY_JWT else jwt.start_before(data, floor, mark)
            yield Found(mark - len(prefix) if token is None else token, mark, end, suffix, size, token is not None)
        floor = end


def placeholder(secret: bytes) -> bytes:
    suffix = _suffix(secret)
    if jwt.claims_of(secret) is not None:
        return secret[: secret.rindex(b".") + 1] + MARK + suffix
    if hexadecimal := _HEX_KEY.fullmatch(secret):
        return (hexadecimal[1] or b"") + (MARK + suffix).hex().encode()
    if _BASE64_KEY.fullmatch(secret):
        return (MARK + suffix).ljust(43, b"A") + b"="
    return next((each for each in _PREFIXES if secret.startswith(each)), b"") + MARK + suffix


def _suffix(secret: bytes) -> bytes:
    """A value that is built around other secrets has an identity that follows from theirs."""
    inner = list(find(secret))
    if not inner:
        return b"Id" + identity.identity_of(secret)
    if not any(each.suffix for each in inner):
        return b""
    return b"Id" + identity.identity_of(plain(secret), may_be_guessed=True)


def number(digits: bytes) -> bytes:
    return digits if has_placeholder(digits) else _NUMBER_MARK + identity.as_digits(identity.identity_of_number(digits))


def tagged(value: bytes) -> bytes:
    """Its 32 bits tell values apart, and are far too few to give a random value away."""
    digest = blake2b(_neutral(value), digest_size=4, person=b"playhead")
    inner = (MARK + each.suffix for each in find(value) if each.identity)
    return b"".join([MARK, b"Hash", identity.letters(digest.hexdigest()), *inner])


def signature(value: bytes) -> bytes:
    """Its digest tells the signatures of one run apart. One that could be guessed gets a bare placeholder."""
    found = identity.identity_of(value) if identity.is_strong(value) else b""
    return SIGNATURE + found[-9:] if found else MARK


def is_signature(placeholder: bytes) -> bool:
    return placeholder == MARK or placeholder.startswith(SIGNATURE)


def dummy(secret: bytes) -> bytes:
    return number(secret) if secret.isdigit() else placeholder(secret)


def hide(start: int, end: int, secret: bytes, *, counts: bool = False) -> Iterator[Edit]:
    """`counts` is for a doubtful value, for which no other may stand in."""
    if without_placeholders(secret):
        yield Edit(start, end, tagged(secret) if counts else placeholder(secret), secret)


def sized(edit: Edit, data: bytes) -> Edit:
    """The edit, with the size of what it replaces noted on its placeholder."""
    replaced, new = data[edit.start : edit.end], edit.replacement
    size = len(replaced) + sum(each.size - (each.end - each.start) for each in find(replaced) if each.size)
    if size == len(new) or not 0 < size <= LARGEST_SIZE or MARK not in new or not is_placeholder(new):
        return edit
    return edit._replace(replacement=new + b"Len%dx" % size)


def without_placeholders(value: bytes) -> bytes:
    return apply(value, [Edit(each.start, each.end, b"") for each in find(value)])


def is_placeholder(value: bytes) -> bool:
    first = next(find(value), None)
    return first is not None and (first.start, first.end) == (0, len(value))


def has_placeholder(value: bytes) -> bool:
    return MARK in value or _HEX_MARK in value or (_NUMBER_MARK in value and bool(_IN_DIGITS.search(value)))


def is_marked(text: str) -> bool:
    return any(mark in text for mark in _TEXT_MARKS)


def identities(text: str) -> set[str]:
    """Those of the credentials that a redacted text holds."""
    return {each.identity for each in find(text.encode(errors="replace")) if each.identity}


def neutral(text: str) -> str:
    """`text` with the placeholder of every credential, whatever its shape, as the bare `PLACEHOLDER`."""
    return _neutral(text.encode(errors="surrogatepass")).decode(errors="surrogatepass") if is_marked(text) else text


def _neutral(data: bytes) -> bytes:
    return apply(data, [Edit(e.start, e.end, MARK + e.suffix if e.is_doubtful else MARK) for e in find(data)])


def plain(data: bytes) -> bytes:
    """`data` with each placeholder in its plain form."""
    return apply(data, [Edit(each.start, each.end, each.plain(data)) for each in find(data)])
