"""What follows the scheme in an `Authorization` value. Some schemes hold more than the credential."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from playhead_proxy.redact import looks
from playhead_proxy.redact.placeholders import has_placeholder, hide, is_placeholder, placeholder, signature
from playhead_proxy.wire.edits import Edit

BASIC = b"Basic "
"""A user and a password that are too plain to search for are learnt together, after this."""

# These sign each request anew. The group says who signed.
_SIGNED = (
    rb"\bCredential=([^/,\s&]++)",
    rb'\boauth_token="([^"]++)',
    rb'\boauth_consumer_key="([^"]++)',
    rb'\b(?:username|keyId|id)="([^"]++)(?=.*\b(?:response|signature|mac)=)',
    rb"\A([^/\s]++)/\d{8}/[\w-]++/[\w-]++/\w+_request\Z",
)
_SIGNER_FIRST = re.compile(rb"(?i)sharedkey(?:lite)?|aws|oss|hmac[\w-]*")
_NO_PASSWORD = (b"", b"x", b"X", b"x-oauth-basic", b"api_token")


def hidden(scheme: bytes, start: int, end: int, value: bytes) -> Iterator[Edit]:
    """The edit for `value`, which stands at `start:end` after its scheme. That may be empty."""
    if scheme.lower() == b"basic" and (pair := _basic_pair(value)):
        yield from _basic(start, end, value, *pair)
    elif signer := _signer(scheme, value[:2048]):
        yield Edit(start, end, signer if is_placeholder(signer) else placeholder(signer))
    else:
        yield from hide(start, end, value)


def _signer(scheme: bytes, value: bytes) -> bytes:
    if _SIGNER_FIRST.fullmatch(scheme) and b"=" not in value.rstrip(b"=") and b":" in value:
        return value.partition(b":")[0]
    if b"=" not in value and b"/" not in value:
        return b""
    return next((unquote_to_bytes(found[1]) for pattern in _SIGNED if (found := re.search(pattern, value))), b"")


def _basic_pair(encoded: bytes) -> tuple[bytes, bytes] | None:
    try:
        user, colon, password = b64decode(encoded, validate=True).partition(b":")
    except ValueError:
        return None
    return (user, password) if colon else None


def _basic(start: int, end: int, encoded: bytes, user: bytes, password: bytes) -> Iterator[Edit]:
    """It stays valid. The user stays too, unless that is or may be the key."""
    secret = b"" if has_placeholder(user + password) else BASIC + encoded
    has_password = password not in _NO_PASSWORD
    if (not has_password or looks.is_credible(user)) and user and not is_placeholder(user):
        secret, user = user if looks.is_random(user) else secret, placeholder(user)
    if has_password and not is_placeholder(password):
        secret, password = password if looks.is_distinctive(password) else secret, placeholder(password)
    if (replacement := b64encode(user + b":" + password)) != encoded:
        yield Edit(start, end, replacement, secret)


def one_use(start: int, end: int, value: bytes) -> Iterator[Edit]:
    """For a signature, which may differ with each request, and so is no user's identity."""
    if value and not is_placeholder(value):
        yield Edit(start, end, signature(value), value)
