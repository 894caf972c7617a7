"""Carries the ids that the agent made this time into the recorded replies that mention the old ones."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from playhead_proxy.match.slots import UUID
from playhead_proxy.model import Chunk, Failure, Item, Outcome, Response, Step, Value
from playhead_proxy.wire import deltas
from playhead_proxy.wire.edits import Edit, apply

type RpcIds = Mapping[tuple[str, str], str]

# A string that is cut off is a token too, or each escaped quote in it would start another search for its end.
_JSON_TOKEN = re.compile(rb'"(id|progressToken)"\s*+:\s*+(-?\d++|"(?:[^"\\]|\\.)*+")|"(?:[^"\\\n]|\\.)*+"?|[{}]')
# How many objects deep each stands in a JSON-RPC message. Any other `id` belongs to the result.
_RPC_DEPTH = {b"id": 1, b"progressToken": 2}


def renamed(response: Response, renamings: Mapping[str, str], rpc_ids: RpcIds) -> Response:
    if rpc_ids:
        response = deltas.edited(response, lambda content: _rpc_edits(content, rpc_ids))
    if not renamings:
        return response
    text = b"\n".join([*deltas.texts(response), *(value.encode() for _, value in response.headers)])
    present = {old: new for pair in renamings.items() for old, new in _spellings(*pair) if old in text}
    if not present:
        return response
    # A long id can be part of nothing else. A short one could be some digits of a number.
    forms = (
        re.escape(old) if len(old) > 16 or not old.isalnum() else rb"(?<![0-9])%s(?![0-9])" % re.escape(old)
        for old in sorted(present, key=len, reverse=True)
    )
    pattern = re.compile(b"|".join(forms))

    def find(content: bytes) -> Iterator[Edit]:
        return (Edit(*found.span(), present[found[0]]) for found in pattern.finditer(content))

    headers = tuple(
        (name, apply(value.encode(), list(find(value.encode()))).decode()) for name, value in response.headers
    )
    return replace(deltas.edited(response, find), headers=headers)


def renamed_outcome(outcome: Outcome, renamings: Mapping[str, str], rpc_ids: RpcIds) -> Outcome:
    result, failure = outcome.result, outcome.failure
    if isinstance(result, Response):
        return replace(outcome, result=renamed(result, renamings, rpc_ids))
    if not renamings:
        return outcome

    def within(value: Any) -> Any:
        return json.loads(renamed(Response(200, (), (Chunk(0, json.dumps(value).encode()),)), renamings, {}).body)

    if result:
        yielded = (item.value for item in result.items or ())
        returned, changed, *values = within([result.returned, result.changed, *yielded])
        items = result.items and tuple(Item(item.at, value) for item, value in zip(result.items, values, strict=True))
        result = Value(returned, items, changed)
    return Outcome(outcome.ended, result, failure and Failure(failure.kind, *within([failure.message, failure.detail])))


def _spellings(old: str, new: str) -> Iterator[tuple[bytes, bytes]]:
    """Servers normalise a UUID to their own case and dashes."""
    yield old.encode(errors="replace"), new.encode(errors="replace")
    if all(re.fullmatch(rf"{UUID}|[0-9a-fA-F]{{32}}", each) for each in (old, new)):
        was, now = uuid.UUID(old), uuid.UUID(new)
        for a, b in ((str(was), str(now)), (was.hex, now.hex)):
            yield from ((a.encode(), b.encode()), (a.upper().encode(), b.upper().encode()))


def answers(step: Step, rpc_ids: RpcIds) -> bool:
    """Whether the answer to a JSON-RPC call is in the step's own reply, or there is none at all."""
    reply = step.response
    if not reply or reply.status >= 300 or (step.outcome and step.outcome.failure):
        return True
    return any(_rpc_edits(reply.body, rpc_ids)) or all(name != "id" for name, _ in rpc_ids)


def _rpc_edits(content: bytes, rpc_ids: RpcIds) -> Iterator[Edit]:
    depth = 0
    found: dict[bytes, Edit] = {}
    is_request = False
    for token in _JSON_TOKEN.finditer(content):
        depth += (token[0] == b"{") - (token[0] == b"}")
        is_request |= depth == 1 and token[0] == b'"method"'
        if token[1] and depth == _RPC_DEPTH[token[1]] and (new := rpc_ids.get((token[1].decode(), _plain(token[2])))):
            found[token[1]] = Edit(*token.span(2), new.encode())
        if depth == 0:
            # The server numbers its own requests to the client.
            yield from (edit for name, edit in found.items() if not (is_request and name == b"id"))
            found, is_request = {}, False


def _plain(value: bytes) -> str:
    try:
        return json.dumps(json.loads(value))
    except ValueError:
        return ""
