"""Secrets in an instance's attributes. A name such as `key` or `pw` says little in a request, and much there."""

import re
from collections.abc import Mapping
from typing import cast

from playhead_proxy.model import Json
from playhead_proxy.redact import Redactor, looks
from playhead_proxy.redact.environment import is_secret
from playhead_proxy.redact.names import DOUBTFUL, NOTHING_DECLARED, Holds, field_holds, header_holds

_PASSWORD = re.compile(r"(?i)(?:\w*_)?(?:pw|pwd|passcode|pin|secret)|_*pass")
_LOGIN = re.compile(r"(?i)(?:\w*_)?(?:auth|creds|credentials?|login)")
_CREDENTIALS = re.compile(r"(?i)(?:\w*_)?(?:auth|creds|credentials?|bearer|pat|sk|cookies)|_*(?:tokens|secrets)")
_SETTINGS = re.compile(r"(?i)\$\w+|(?:\w*_)?(?:config|cfg|settings|options|params|headers|env)")


def redacted_attributes(
    name: str, value: Json, redactor: Redactor, *, in_credentials: bool = False, in_data: bool = False
) -> Json:
    """`value` is what the attribute `name` holds. A list, and a dict that holds no settings, are data.

    What may as well be the key of a record is redacted as a `token` is, so that it still counts in matching.
    """
    in_credentials = in_credentials or (not in_data and _CREDENTIALS.fullmatch(name) is not None)

    def inner(name: str, part: Json) -> Json:
        return redacted_attributes(name, part, redactor, in_credentials=in_credentials, in_data=in_data or not name)

    match value:
        case Mapping() if "$type" in value and "$value" in value:  # Bytes, say, or a new object in a change.
            return {**value, "$value": inner("$object" if "$class" in value else name, value["$value"])}
        case Mapping():
            has_names = in_credentials or "$type" in value or _SETTINGS.fullmatch(name)
            return {
                key: part if key == "$type" else inner(key if has_names else "", part) for key, part in value.items()
            }
        case [str(user), str(password)] if _LOGIN.fullmatch(name):
            return [user, _as("password", password, redactor)]
        case [*items]:
            return [inner("", item) for item in items]
        case str() | int() if name or in_credentials:
            text = value.encode(errors="replace") if isinstance(value, str) else b""
            if _PASSWORD.fullmatch(name) and not looks.is_location(text):
                return _as("password", value, redactor)
            is_left_to_the_rules = field_holds(name, NOTHING_DECLARED) not in (None, Holds.CODE, *DOUBTFUL)
            if text and not is_left_to_the_rules and (in_credentials or (not in_data and _is_named_so(name, text))):
                return _as("token", value, redactor)
    return value


def _is_named_so(name: str, value: bytes) -> bool:
    """As a header or an environment variable that holds a credential would be."""
    is_key = name.lower().endswith("key") and is_secret(name, value, NOTHING_DECLARED)
    return is_key or header_holds(name, NOTHING_DECLARED) is not None


def _as(name: str, value: Json, redactor: Redactor) -> Json:
    return cast(Mapping[str, Json], redactor.value({name: value}))[name]
