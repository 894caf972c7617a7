"""What stands in for a secret. A placeholder tells the secret's public shape and nothing more.

Its core is letters only, so it is the same in JSON, XML and URLs, and it is valid base64. A value that may not be a
secret at all gets a *tagged* placeholder, which ends in a digest, so that two such values still differ.
"""

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from hashlib import blake2b

from playhead_proxy.redact.vendors import KEY_PREFIXES
from playhead_proxy.wire.edits import Edit

PLACEHOLDER = "PlayheadRedacted"
MARK = PLACEHOLDER.encode()

NUMBER = b"7529432373322833"
"""For a secret that must stay a number: the placeholder on a telephone keypad. A double holds it exactly."""

# The digest's letters are not hexadecimal digits, which matching would take for an id.
_TAG = MARK + b"Hash"
_TAG_LETTERS = bytes.maketrans(b"0123456789abcdef", b"ghijklmnopqrstuv")
TAGGED = re.compile(_TAG + rb"[g-v]{8}")

# Ciphers check the length of a 256-bit key.
_HEX_KEY = MARK.hex() * 2
_BASE64_FILL = "A" * 27
_BASE64_KEY = MARK + _BASE64_FILL.encode() + b"="

CORES = (MARK, NUMBER, _HEX_KEY.encode())
"""Every placeholder holds one of these."""

# It expires in 2100, so no client refreshes it.
_JWT_PREFIX = "".join(
    urlsafe_b64encode(part).decode().rstrip("=") + "."
    for part in (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"redacted","iat":1700000000,"exp":4102444800}')
)

_PREFIXES = tuple(sorted((*KEY_PREFIXES, _JWT_PREFIX), key=len, reverse=True))
_PREFIX = re.compile("|".join(map(re.escape, _PREFIXES)).encode())
_FILL = re.compile(rf"{PLACEHOLDER}{_BASE64_FILL}(?:=|%(?:25)?3[Dd]|\\+u003[Dd])?")
_NUMBER = NUMBER.decode()
_SHAPES = (
    (re.compile(rb"eyJ[\w-]++\.[\w-]++\.[\w-]*+"), _JWT_PREFIX.encode() + MARK),
    (re.compile(rb"0x[0-9a-fA-F]{64}"), b"0x" + _HEX_KEY.encode()),
    (re.compile(rb"[0-9a-fA-F]{64}"), _HEX_KEY.encode()),
    (re.compile(rb"[\w+/-]{43}="), _BASE64_KEY),
)

ANY_PLACEHOLDER = re.compile(
    f"{TAGGED.pattern.decode()}|(?:{_PREFIX.pattern.decode()})?(?:{_FILL.pattern}|{PLACEHOLDER})"
    f"|(?:0x)?{_HEX_KEY}|{_NUMBER}"
)


def placeholder(secret: bytes) -> bytes:
    for shape, stand_in in _SHAPES:
        if shape.fullmatch(secret):
            return stand_in
    prefix = _PREFIX.match(secret)
    return prefix[0] + MARK if prefix else MARK


def tagged(value: bytes) -> bytes:
    """Its 32 bits tell values apart, and are far too few to give a random value away."""
    digest = blake2b(neutral(value.decode("latin-1")).encode("latin-1"), digest_size=4, person=b"playhead")
    return _TAG + digest.hexdigest().encode().translate(_TAG_LETTERS)


def dummy(secret: bytes) -> bytes:
    return NUMBER if secret.isdigit() else placeholder(secret)


def hide(start: int, end: int, secret: bytes, *, counts: bool = False) -> Iterator[Edit]:
    """`counts` is for a value that must still count in matching."""
    if secret and not is_placeholder(secret):
        yield Edit(start, end, tagged(secret) if counts else placeholder(secret), secret)


def without_placeholders(value: bytes) -> bytes:
    if not has_placeholder(value):
        return value
    return ANY_PLACEHOLDER.sub("", neutral(value.decode("latin-1"))).encode("latin-1")


def is_placeholder(value: bytes) -> bool:
    return ANY_PLACEHOLDER.fullmatch(value.decode("latin-1")) is not None


def has_placeholder(value: bytes) -> bool:
    return any(core in value for core in CORES)


def neutral(text: str) -> str:
    """`text` with every placeholder, whatever its shape, as the plain `PLACEHOLDER`. Tags stay."""
    if PLACEHOLDER in text:
        *pieces, last = _FILL.sub(PLACEHOLDER, text).split(PLACEHOLDER)
        text = PLACEHOLDER.join([*map(_without_prefix, pieces), last])
    if _NUMBER in text:
        text = text.replace(_NUMBER, PLACEHOLDER)
    if _HEX_KEY in text:
        text = text.replace("0x" + _HEX_KEY, PLACEHOLDER).replace(_HEX_KEY, PLACEHOLDER)
    return text


def _without_prefix(piece: str) -> str:
    if not piece.endswith(_PREFIXES):
        return piece
    return piece.removesuffix(next(prefix for prefix in _PREFIXES if piece.endswith(prefix)))
