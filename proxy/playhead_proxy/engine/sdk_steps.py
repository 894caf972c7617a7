"""Turns a call that the SDK tells of into a redacted step, and its end into a redacted outcome."""

import re
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from playhead_proxy.engine.sdk_protocol import BadEvent
from playhead_proxy.engine.steps import host_and_port, http_outcome, http_step, is_inbound
from playhead_proxy.model import (
    Call,
    Chunk,
    Failure,
    Headers,
    Item,
    Json,
    Kind,
    Outcome,
    Request,
    Response,
    Step,
    Value,
)
from playhead_proxy.redact import Redactor, heuristics
from playhead_proxy.redact.environment import is_secret
from playhead_proxy.redact.names import DOUBTFUL, NOTHING_DECLARED, Holds, among, field_holds, header_holds
from playhead_proxy.wire import tagged

_HTTP = "$http"
_HOLDERS = ("$self", "$context", "$config", "$variables")
"""These arguments hold an object's attributes. A name such as `key` or `pw` says little elsewhere, and much there."""

_PASSWORD = re.compile(r"(?i)(?:\w*_)?(?:pw|pwd|passcode|pin|secret)|_*pass")
_LOGIN = re.compile(r"(?i)(?:\w*_)?(?:auth|creds|credentials?|login)")
_CREDENTIALS = re.compile(r"(?i)(?:\w*_)?(?:auth|creds|credentials?|bearer|pat|sk|cookies)|_*(?:tokens|secrets)")
_SETTINGS = re.compile(r"(?i)\$\w+|(?:\w*_)?(?:config|cfg|settings|options|params|headers|env)")


def sdk_step(step: Step, redactor: Redactor) -> Step:
    """The middleware sends an inbound request as a call. That becomes an HTTP step, as it would at the ingress."""
    assert isinstance(step.input, Call)
    if step.kind is Kind.INBOUND and _HTTP in step.input.arguments:
        return _inbound_step(step, step.input.arguments[_HTTP], redactor)
    return redacted_call(step, redactor)


def sdk_outcome(step: Step, outcome: Outcome, redactor: Redactor) -> Outcome:
    """`step` is what `sdk_step` gave."""
    return _inbound_outcome(step, outcome, redactor) if is_inbound(step) else _redacted_outcome(outcome, redactor)


def _inbound_step(step: Step, sent: Any, redactor: Redactor) -> Step:
    try:
        headers, scheme = _headers(sent["headers"]), str(sent.get("scheme", "http"))
        where = host_and_port(scheme, headers)
        body, version = b64decode(sent.get("body", "")), str(sent.get("version", "HTTP/1.1"))
        request = Request(str(sent["method"]), scheme, *where, str(sent["target"]), headers, body, version)
    except (KeyError, TypeError, ValueError):
        raise BadEvent(f"`{_HTTP}` needs a method, a target, headers as pairs, and a body in base64") from None
    made = http_step(request, step.started, redactor, kind=Kind.INBOUND)
    return replace(made, id=step.id, outcome=step.outcome or made.outcome)


def _inbound_outcome(step: Step, outcome: Outcome, redactor: Redactor) -> Outcome:
    value, response = outcome.result, None
    if isinstance(value, Value) and isinstance(value.returned, Mapping):
        head: Any = value.returned
        try:
            chunks = tuple(Chunk(item.at, b64decode(str(item.value))) for item in value.items or ())
            response = Response(int(head["status"]), _headers(head["headers"]), chunks, at=float(head.get("at", 0)))
        except (KeyError, TypeError, ValueError):
            raise BadEvent("an inbound step ends with a status, headers as pairs, and items in base64") from None
    return http_outcome(step, Outcome(outcome.ended - step.started, response, outcome.failure), redactor)


def _headers(pairs: Any) -> Headers:
    return tuple((str(name), str(value)) for name, value in pairs)


def redacted_call(step: Step, redactor: Redactor) -> Step:
    assert isinstance(step.input, Call)
    given = step.input.arguments
    state = {name: _redacted_attributes(name, given[name], redactor) for name in _HOLDERS if name in given}
    arguments = redactor.value({**given, **state})
    assert isinstance(arguments, Mapping)
    if step.kind is Kind.STATE and "value" in arguments:  # A snapshot's name says what its value is.
        named = redactor.value({step.name: arguments["value"]})
        assert isinstance(named, Mapping)
        arguments = {**arguments, "value": next(iter(named.values()))}
    outcome = step.outcome and _redacted_outcome(step.outcome, redactor)
    return replace(step, name=redactor.text(step.name), input=Call(arguments), outcome=outcome)


def _redacted_outcome(outcome: Outcome, redactor: Redactor) -> Outcome:
    result, failure = outcome.result, outcome.failure
    if isinstance(result, Value):
        # The changes come first: a value that is stored as `self.token` is then known where it is returned.
        changed = result.changed and redactor.value(_with_redacted_attributes(result.changed, redactor))
        items = result.items and _redacted_items(result.items, redactor)
        result = Value(redactor.value(result.returned), items, changed)
    if failure:
        failure = Failure(failure.kind, redactor.text(failure.message), redactor.value(failure.detail))
    return Outcome(outcome.ended, result, failure)


def _with_redacted_attributes(changed: Json, redactor: Redactor) -> Json:
    """A change's value is nested under the names on its path, of which the first is an argument's or a holder's."""

    def redacted(change: Mapping[str, Json]) -> Json:
        if not isinstance(value := change.get("value"), Mapping):
            return change
        of_holders = {name: part for name, part in value.items() if name.startswith(_HOLDERS)}
        hidden = {name: _redacted_attributes("$self", part, redactor) for name, part in of_holders.items()}
        return {**change, "value": {**value, **hidden}}

    if not (isinstance(changed, Mapping) and (changes := tagged.changes_in(changed))):
        return changed
    return {**changed, "changes": [redacted(change) for change in changes]}


def _redacted_items(items: tuple[Item, ...], redactor: Redactor) -> tuple[Item, ...]:
    values = [redactor.value(item.value) for item in items]
    pieces = [value for value in values if isinstance(value, str)]
    if len(pieces) == len(values) and (whole := redactor.text("".join(pieces))) != "".join(pieces):
        values = list(_cut_like(pieces, whole))
    return tuple(Item(item.at, value) for item, value in zip(items, values, strict=True))


def _cut_like(pieces: list[str], whole: str) -> list[str]:
    """Cuts text that had a secret across its pieces. The pieces before the first secret stay as they were."""
    kept, position = [], 0
    for piece in pieces[:-1]:
        if not whole.startswith(piece, position):
            break
        kept.append(piece)
        position += len(piece)
    return [*kept, whole[position:], *[""] * (len(pieces) - len(kept) - 1)]


def _redacted_attributes(
    name: str, value: Json, redactor: Redactor, *, in_credentials: bool = False, in_data: bool = False
) -> Json:
    """`value` is what the attribute `name` holds. A list, and a dict that holds no settings, are data.

    What may as well be the key of a record is redacted as a `token` is, so that it still counts in matching.
    """
    is_kept = among(name, redactor.declared.keep)
    if is_kept and not isinstance(value, Mapping):
        return value
    in_credentials = in_credentials or (not (in_data or is_kept) and _CREDENTIALS.fullmatch(name) is not None)

    def inner(name: str, part: Json) -> Json:
        return _redacted_attributes(name, part, redactor, in_credentials=in_credentials, in_data=in_data or not name)

    match value:
        case Mapping() if "$type" in value and "$value" in value:  # Bytes, say, or a new object in a change.
            return {**value, "$value": inner("$object" if "$class" in value else name, value["$value"])}
        case Mapping():
            has_names = in_credentials or "$type" in value or _SETTINGS.fullmatch(name)
            return {
                key: part if key == "$type" else inner(key if has_names else "", part) for key, part in value.items()
            }
        case [str(user), str(password)] if _LOGIN.fullmatch(name):
            return [user, _redacted_as("password", password, redactor)]
        case [*items]:
            return [inner("", item) for item in items]
        case str() | int() if name or in_credentials:
            text = value.encode(errors="replace") if isinstance(value, str) else b""
            if _PASSWORD.fullmatch(name) and not heuristics.is_location(text):
                return _redacted_as("password", value, redactor)
            is_left_to_the_rules = field_holds(name, NOTHING_DECLARED) not in (None, Holds.CODE, *DOUBTFUL)
            if (
                text
                and not is_left_to_the_rules
                and (in_credentials or (not in_data and _is_credential_name(name, text)))
            ):
                return _redacted_as("token", value, redactor)
    return value


def _is_credential_name(name: str, value: bytes) -> bool:
    """Whether a header or an environment variable of this name would be taken to hold a credential."""
    is_key = name.lower().endswith("key") and is_secret(name, value, NOTHING_DECLARED)
    return is_key or header_holds(name, NOTHING_DECLARED) is not None


def _redacted_as(name: str, value: Json, redactor: Redactor) -> Json:
    return cast(Mapping[str, Json], redactor.value({name: value}))[name]
