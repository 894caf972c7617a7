"""JSON Web Tokens. The signature is the secret. The header and the claims are data, which an agent may read."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Any

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


def claims_of(token: bytes) -> dict[str, Any] | None:
    """None if it is no JWT. Its signature may be missing or a placeholder."""
    parts = token.split(b".", 3)
    if len(parts) != 3 or not token.startswith(b"eyJ") or b"".join(parts).strip(_BASE64):
        return None
    return _object_in(parts[1])


def key_id(token: bytes) -> object:
    """What the header says of the key that signed it."""
    return (_object_in(token.partition(b".")[0]) or {}).get("kid")


def _object_in(part: bytes) -> dict[str, Any] | None:
    try:
        members = json.loads(urlsafe_b64decode(part + b"=="))
    except (ValueError, RecursionError):
        return None
    return members if isinstance(members, dict) else None


def start_before(data: bytes, floor: int, signature: int) -> int | None:
    """Where the token begins whose signature begins at `signature`, if there is one from `floor` on."""
    if not data.endswith(b".", floor, signature):
        return None
    before_claims = data[floor : signature - 1].rstrip(_BASE64)
    before_header = before_claims.removesuffix(b".").rstrip(_BASE64)
    start = data.find(b"eyJ", floor + len(before_header), floor + len(before_claims))
    return start if start >= 0 and claims_of(data[start:signature]) is not None else None


def with_claims(token: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """`edit` is given the claims as the JSON text that they are."""
    header, claims, signature = token.split(b".")
    text = urlsafe_b64decode(claims + b"==")
    if (edited := edit(text)) == text:
        return token
    return b".".join([header, urlsafe_b64encode(edited).rstrip(b"="), signature])
