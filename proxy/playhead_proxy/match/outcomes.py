"""How two steps' outcomes differ in what they mean. A model's answers are compared decoded, and headers not at all."""

import json
import re
from collections.abc import Iterator, Mapping

from playhead_proxy.match import clocks
from playhead_proxy.match.canonical import Node, Tree, content_of, json_or_text
from playhead_proxy.match.difference import Difference, differences
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.shape import Shaper, Spot
from playhead_proxy.match.slots import UUID, SlotKind
from playhead_proxy.model import FailureKind, Json, Kind, Request, Response, Step, Value
from playhead_proxy.wire import tagged
from playhead_proxy.wire.decoding import answer_of, decode
from playhead_proxy.wire.llm import McpCall

ONLY_AN_ID = "both look like ids that the origin made up"

_RANDOM_ID = re.compile(rf"{UUID}|(?=\d*[a-f])[0-9a-f]{{8,}}", re.IGNORECASE)


class OutcomeComparer:
    def __init__(self, shaper: Shaper, left: RunContext, right: RunContext) -> None:
        self._shaper, self._left, self._right = shaper, left, right
        self.counterparts: dict[str, str] = {}
        """What origins made up for the right run, each with what they made up in its place for the left."""

    def differences(self, left: Step, right: Step) -> Iterator[Difference]:
        def objection(spot: Spot, old: str, new: str) -> str | None:
            if spot.slot.sort is SlotKind.CREDENTIAL:  # Each sign-in gives another token.
                return None
            if self.counterparts.get(new) == old or _ways(self._left, left, old) & _ways(self._right, right, new):
                self.counterparts[new] = old
                return None
            if _RANDOM_ID.fullmatch(old) and _RANDOM_ID.fullmatch(new):
                self.counterparts[new] = old
                return ONLY_AN_ID
            return ""

        if _whole_reply(left) == _whole_reply(right):  # The very same bytes need not be decoded.
            return iter(())
        (old, old_ids), (new, new_ids) = _meaning(left), _meaning(right)
        if "changes" not in old or "changes" not in new:  # A run in format 1 does not say what its calls changed.
            old.pop("changes", None)
            new.pop("changes", None)
        self.counterparts |= {b: a for a, b in zip(old_ids, new_ids, strict=False) if len(b) >= 6 and a and a != b}
        return differences(self._shaper.of_tree(left, old).tree, self._shaper.of_tree(right, new).tree, objection)


def _ways(side: RunContext, step: Step, value: str) -> set[clocks.Way]:
    window = clocks.Window(side.started - 1, (step.outcome.ended if step.outcome else step.started) + 1, side.zone)
    return {way for way in clocks.readings(value, window) if way.has_time}


def _whole_reply(step: Step) -> object:
    """The status and body of a plain reply. For any other outcome, it returns something that equals nothing."""
    result = step.outcome.result if step.outcome and not step.outcome.failure else None
    return (result.status, result.body) if isinstance(result, Response) and not result.messages else object()


def _meaning(step: Step) -> tuple[Tree, list[str]]:
    """Returns what the outcome means, and the ids that a provider gave its answer and its tool calls."""
    result, failure = (step.outcome.result, step.outcome.failure) if step.outcome else (None, None)
    tree: Tree = {"error": failure.kind.value if failure else None if step.outcome else "unfinished"}
    if isinstance(output := step.output, Value):
        tree["value"] = _node(output.returned if output.items is None else [item.value for item in output.items])
    if isinstance(result, Value) and result.changed is not None:
        tree["changes"] = _node([_gist(change) for change in tagged.changes_in(result.changed)])
    if failure and failure.kind is FailureKind.EXCEPTION:
        tree["error"] = failure.message
    if not isinstance(result, Response):
        return tree, []
    tree["status"] = result.status
    call = answer_of(step) if step.kind is Kind.LLM else None
    if call and (answer := call.answer) and (answer.text or answer.tool_calls or answer.error):
        calls = [{"name": each.name, "arguments": each.arguments} for each in answer.tool_calls]
        tree |= {"tool_calls": _node(calls), "text": answer.text, "finish_reason": answer.finish_reason}
        if answer.error or (failure and failure.kind is FailureKind.ABANDONED and answer.finish_reason):
            tree["error"] = answer.error or None
        return tree, [answer.id, *(each.id for each in answer.tool_calls)]
    # Of a batch of MCP calls, only the first would be decoded.
    is_lone = step.kind is not Kind.LLM and isinstance(step.input, Request) and step.input.body.startswith(b"{")
    if is_lone and isinstance(rpc := decode(step), McpCall) and rpc.result is not None:
        # A client may hang up as soon as it has its result, and numbers its calls as it likes.
        error = None if failure and failure.kind is FailureKind.ABANDONED else tree["error"]
        return tree | {"error": error, "result": _node(rpc.result)}, []
    if result.messages:
        return tree | {"messages": [content_of(message.data) for message in result.messages]}, []
    return tree | {"body": content_of(result.body)}, []


def _gist(change: Mapping[str, Json]) -> Json:
    """Leaves out what depends on the calls before it: how far a counter had got, or how long a list was."""
    gist = {name: part for name, part in change.items() if name not in ("time", "overlapped")}
    if change.get("do") == "count":
        gist["value"] = None
    if change.get("at") == change.get("length"):
        gist |= {"at": None, "length": None}
    return gist


def _node(value: Json) -> Node:
    parsed = json_or_text(json.dumps([tagged.without_modules(value)]))
    return parsed[0] if isinstance(parsed, list) else parsed
