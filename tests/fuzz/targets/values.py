"""What crosses between the SDK and the sidecar."""

import json
from contextlib import suppress

from playhead._values import Undecodable, Unencodable, decode, decode_error, encode, encode_error
from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.sdk_steps import redacted_call, sdk_outcome
from playhead_proxy.model import Call, Kind, Step
from playhead_proxy.redact import Redactor
from playhead_proxy.wire import tagged
from tests.fuzz.target import as_json, target
from tests.unit.sdk.values import samples

_ENCODED = [json.dumps(encode(value)) for value in samples.VALUES]
_ID, _RUN = "0123456789abcdef", {"id": "fedcba9876543210", "name": "ticket"}
_STORABLE_DEPTH = 290


def _is_storable(value, levels=_STORABLE_DEPTH):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels > 0 and False not in [_is_storable(each, levels - 1) for each in inner]


@target(_ENCODED, rounds=1000)
def sdk_values(data):
    try:
        value = decode(as_json(data))
    except Undecodable:
        return
    with suppress(Unencodable):
        assert type(samples.replayed(value)) is type(value)


@target([encode_error(error) for error in samples.errors()], rounds=500)
def sdk_errors(data):
    with suppress(Undecodable):
        assert isinstance(decode_error(as_json(data)), BaseException)


@target(_ENCODED)
def tagged_values(data):
    if not _is_storable(value := as_json(data)):
        return
    short = tagged.without_modules(value)
    assert json.dumps(tagged.without_modules(short)) == json.dumps(short)
    json.dumps(tagged.typed_like(tagged.plain(value), value))


@target(
    [
        {"event": "begin", "id": _ID, "kind": "tool", "name": "f", "time": 1.5, "arguments": {"a": 1}, "run": _RUN},
        {"event": "begin", "id": _ID, "kind": "state", "name": "s", "time": 1, "parent": _ID, "lost": "why"},
        {"event": "begin", "id": _ID, "kind": "state", "name": "s", "time": 1, "arguments": {"value": {"token": "x"}}},
        {"event": "end", "id": _ID, "time": 2.5, "returned": {"ok": True}, "items": [[0.1, "a"], [0.2, "b"]]},
        {"event": "end", "id": _ID, "time": 2, "error": {"kind": "exception", "message": "no", "detail": {}}},
        {"event": "run", "run": _RUN, "time": 1, "labels": {"a": "b"}},
        {"event": "run-end", "run": _RUN, "time": 3},
        {"event": "pin", "pins": {"a": 1}},
        {"event": "miss", "id": _ID, "message": "no"},
    ],
    rounds=500,
)
def sdk_events(data):
    try:
        sent = as_json(data)
        numbered = {**sent, "seq": 1} if isinstance(sent, dict) else sent
        (event,) = sdk_protocol.parse({"process": _ID, "events": [numbered]}, sdk_protocol.Batch).events
    except sdk_protocol.BadEvent:
        return
    if isinstance(event, sdk_protocol.Began) and _is_storable(sent):
        redacted_call(event.step, Redactor({}))
    if isinstance(event, sdk_protocol.Ended) and _is_storable(sent):
        sdk_outcome(Step(_ID, Kind.TOOL, "f", 0, Call({})), event.outcome, Redactor({}))
