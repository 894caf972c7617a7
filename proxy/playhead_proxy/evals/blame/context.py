"""Divides a model call's context into parts that can be left out, and tells which is the user's request.

`BodyLayout` knows where each dialect keeps the text that a model is shown, and what must be left when that text is
gone. No turn, tool call or tool result ever vanishes, so calls keep their results and roles their order. A block or a
message vanishes only beside another of its kind, and the last of them says `OMITTED`.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import groupby

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.blame.passages import REQUEST_LABEL, data, prose
from playhead_proxy.evals.blame.spans import OMITTED, BodySpan, Node, Piece, branch, is_json, leaf, rendered
from playhead_proxy.insight.views import input_view, output_view
from playhead_proxy.match.canonical import Path, format_path
from playhead_proxy.model import Json, Kind, Request, Step
from playhead_proxy.text import clip

_SYSTEM = ("system", "instructions", "preamble", "systemInstruction", "system_instruction")
_HISTORY = ("messages", "input", "contents", "chat_history")
_LATEST = ("prompt", "message")
_CONTENT = ("content", "parts", "message", "output")
_ROLES = {"developer": "system", "model": "assistant", "chatbot": "assistant", "function": "tool"}
_SOURCES = ("document", "search_result", "searchResult")
_ATTACHED = (
    *("image", "image_url", "input_image", "input_file", "input_audio", "file", "video", "audio"),
    *("inlineData", "inline_data", "fileData", "file_data"),
)
_MOST_SHOWN = 2_000
_SHORTEST_PASSAGE = 20
_OPENING = 200


class Standing(IntEnum):
    """Without its request a model decides nothing at all, so the nearer a part is to that, the less it explains."""

    CONTEXT = 0
    SAID_BY_USER = 1
    MAYBE_REQUEST = 2
    REQUEST = 3


@dataclass(slots=True)
class ContextPart:
    piece: Piece
    text: str
    role: str
    """The role is `system`, `user`, `assistant`, `tool` or `document`."""
    message: int
    """The parts of one message have the same number, and those of the next message the next."""
    path: str
    within: str
    """This is its place in the value at `path`, as in `results[7]` or `part 3 of 5`, unless it is the whole."""
    standing: Standing = Standing.CONTEXT
    retrieved_by: int | None = None


@dataclass(frozen=True, slots=True)
class _Entry:
    """An item of a list of blocks or messages."""

    node: Node
    kind: str = ""
    """Neighbours of one kind can stand in for each other. With no kind, it never vanishes."""
    filler: str = ""


class BodyLayout:
    def __init__(self, body: str) -> None:
        self.parts: list[ContextPart] = []
        """They are in the order of the conversation."""
        self.not_the_users: set[int] = set()
        """These messages have some other role, or carry a tool's result."""
        self._body, self._message = body, 0
        whole = BodySpan.whole(body)
        fields, nodes = whole.cut(0).fields(), list[Node]()
        for name in filter(fields.__contains__, _SYSTEM):
            nodes += self._content(fields[name], ("body", name), "system")
        if "documents" in fields:
            nodes += self._data(fields["documents"], ("body", "documents"), "document", "[]")
        for name in filter(fields.__contains__, _HISTORY + _LATEST):
            value, path = fields[name], ("body", name)
            self._message += 1
            if value.is_string or name in _LATEST:
                nodes += self._content(value, path, "user")
            else:
                items = enumerate(value.items())
                nodes += _runs([self._turn(item, (*path, at)) for at, item in items] or [self._turn(value, path)])
        self._message += 1
        nodes += self._cohere_results(fields, ("body",))
        self.root = _holding(whole, nodes)

    def _turn(self, message: BodySpan, path: Path) -> _Entry:
        self._message += 1
        fields = message.fields()
        kind, role = _word(fields, "type") or "message", _word(fields, "role").lower() or "user"
        role = "tool" if kind.endswith("_output") else _ROLES.get(role, role)
        if kind != "message" and role != "tool":
            return _Entry(leaf(message, None))
        is_plain = fields.keys() <= {"role", "content", "type", "name"} and role in ("system", "user")
        if is_plain and "content" in fields and fields["content"].is_string:
            return self._text(message, fields["content"], (*path, "content"), role, kind=role)
        nodes = self._cohere_results(fields, path)
        for name in filter(fields.__contains__, _CONTENT):
            nodes += self._content(fields[name], (*path, name), role)
        return _Entry(_holding(message, nodes))

    def _content(self, value: BodySpan, path: Path, role: str) -> list[Node]:
        """None of these nodes vanishes."""
        if value.is_string:
            return _runs([self._text(value, value, path, role)])
        if parts := value.fields().get("parts"):
            value, path = parts, (*path, "parts")
        blocks = [(item, (*path, at)) for at, item in enumerate(value.items())] or [(value, path)]
        return _runs(self._block(block, place, role) for block, place in blocks)

    def _block(self, block: BodySpan, path: Path, role: str) -> _Entry:
        if block.is_string:
            return self._text(block, block, path, role)
        fields = block.fields()
        kind = _word(fields, "type")
        # Reasoning is signed, and a provider refuses it if it has changed.
        is_reasoning = "reasoning" in kind or ("thought" in fields and fields["thought"].text == "true")
        if "text" in fields and fields["text"].is_string and not is_reasoning:
            return self._text(block, fields["text"], (*path, "text"), role)
        names = [kind] if kind else list(fields)
        if any(name in _SOURCES + _ATTACHED for name in names):
            return self._attachment(block, fields, path, role, is_source=any(name in _SOURCES for name in names))
        nodes: list[Node] = []
        if kind in ("tool_result", "mcp_tool_result") and "content" in fields:
            nodes = self._content(fields["content"], (*path, "content"), "tool")
        elif "json" in fields:
            nodes = self._data(fields["json"], (*path, "json"), role, "{}")
        for name, value in fields.items():
            if name == "toolResult" and (inner := value.fields().get("content")):
                nodes = self._content(inner, (*path, name, "content"), "tool")
            elif name in ("functionResponse", "function_response") and (inner := value.fields().get("response")):
                nodes = self._data(inner, (*path, name, "response"), "tool", "{}")
            elif name == "guardContent" and (inner := value.fields().get("text")):
                nodes = self._content(inner, (*path, name, "text"), role)
        return _Entry(_holding(block, nodes))

    def _attachment(
        self, block: BodySpan, fields: dict[str, BodySpan], path: Path, role: str, *, is_source: bool
    ) -> _Entry:
        kind = _word(fields, "type")
        typed = {"type": "input_text" if kind.startswith("input_") else "text"} if kind else {}
        source = fields["source"].fields() if "source" in fields else {}
        if _word(source, "type") == "text" and "data" in source and source["data"].is_string:
            node = branch(block, prose(source["data"].unquoted(), is_passage=True))
            path = (*path, "source", "data")
        else:
            node = leaf(block, Piece(clip(block.text, _MOST_SHOWN if is_source else 120), True))
        # Bedrock wants text beside a document, so an attachment is no stand-in for a text.
        return _Entry(self._noted(node, path, role), "attachment", json.dumps({**typed, "text": OMITTED}))

    def _text(self, holder: BodySpan, string: BodySpan, path: Path, role: str, *, kind: str = "text") -> _Entry:
        node = self._noted(branch(holder, prose(string.unquoted())), path, role)
        before, after = self._body[node.start : string.offsets[0]], self._body[string.offsets[-1] : node.end]
        # An empty text is no stand-in for its neighbour.
        return _Entry(node, kind if node.children else "", f'{before}"{OMITTED}"{after}')

    def _data(self, value: BodySpan, path: Path, role: str, filler: str) -> list[Node]:
        if value.text in ("{}", "[]"):
            return []
        node = data(value) or branch(value, [leaf(value, Piece(value.text))], filler)
        return [self._noted(node, path, role)]

    def _cohere_results(self, fields: dict[str, BodySpan], path: Path) -> list[Node]:
        results = fields["tool_results"].items() if "tool_results" in fields else []
        return [
            node
            for at, result in enumerate(results)
            if (outputs := result.fields().get("outputs"))
            for node in self._data(outputs, (*path, "tool_results", at, "outputs"), "tool", "[]")
        ]

    def _noted(self, node: Node, path: Path, role: str) -> Node:
        if role != "user":
            self.not_the_users.add(self._message)
        for number, piece in enumerate(pieces := list(node.pieces()), 1):
            within = format_path(piece.within) or (f"part {number} of {len(pieces)}" if len(pieces) > 1 else "")
            self.parts.append(ContextPart(piece, piece.text, role, self._message, format_path(path), within))
        return node


def _runs(entries: Iterable[_Entry]) -> list[Node]:
    nodes: list[Node] = []
    for kind, group in groupby(entries, lambda entry: entry.kind):
        run = list(group)
        members = tuple(entry.node for entry in run)
        nodes += [Node(members[0].start, members[-1].end, None, members, run[-1].filler)] if kind else members
    return nodes


def _holding(span: BodySpan, nodes: list[Node]) -> Node:
    return branch(span, sorted(nodes, key=lambda node: node.start))


def _word(fields: dict[str, BodySpan], name: str) -> str:
    return fields[name].unquoted().text if name in fields and fields[name].is_string else ""


class Context:
    def __init__(self, request: Request, earlier: Sequence[Step] = ()) -> None:
        self._request = request
        self._body = request.body.decode("utf-8", "surrogateescape")
        if not self._body.lstrip().startswith("{") or not is_json(self._body):
            raise PlayheadError("the call's body is not a JSON object, so it cannot be divided into parts")
        try:
            layout = BodyLayout(self._body)
        except RecursionError:
            raise PlayheadError("the call's body is nested too deeply to be divided into parts") from None
        self._root, self.parts, passages = layout.root, layout.parts, dict(_retrieved(earlier))
        for part in self.parts:
            part.retrieved_by = _source(part.text, passages)
            if part.role == "user" and not part.piece.is_passage and not part.retrieved_by:
                part.standing = Standing.SAID_BY_USER
        _mark_request(_last_user_turn(layout))

    def without(self, removed: Collection[int]) -> Request:
        """`removed` holds positions in `parts`."""
        body = rendered(self._root, self._body, {self.parts[at].piece for at in removed})
        assert body is not None
        return replace(self._request, body=body.encode("utf-8", "surrogateescape"))


def _last_user_turn(layout: BodyLayout) -> list[ContextPart]:
    """Returns the user's own words in their last run of messages."""
    messages = {part.message for part in layout.parts} - layout.not_the_users
    said = [part for part in layout.parts if part.standing is Standing.SAID_BY_USER and part.message in messages]
    first = said[-1].message if said else 0
    while first - 1 in messages:
        first -= 1
    return [part for part in said if part.message >= first]


def _mark_request(own: Sequence[ContextPart]) -> None:
    """A template puts the request under a label, or else before or after what it has stuffed in."""
    labelled, ends = [part for part in own if REQUEST_LABEL.match(part.text)], [*own[:1], *own[1:][-1:]]
    asking = [part for part in ends if part.text.endswith(("?", "？"))]
    candidates = labelled or (asking if len(asking) == 1 else ends)
    # Several labels are as likely to be the entries of a FAQ.
    for part in labelled[-1:] or candidates:
        part.standing = Standing.REQUEST if len(candidates) == 1 else Standing.MAYBE_REQUEST


def _retrieved(steps: Sequence[Step]) -> Iterator[tuple[str, int]]:
    for number, step in enumerate(steps, 1):
        if step.kind is Kind.RETRIEVAL and step.outcome:
            # Some stores echo the query, which is the user's request.
            asked = set(_texts(input_view(step.input)))
            for text in _texts(output_view(step.outcome.result)):
                if len(text) >= _SHORTEST_PASSAGE and text not in asked:
                    yield text, number
                    yield json.dumps(text)[1:-1], number


def _source(text: str, passages: Mapping[str, int]) -> int | None:
    is_telling = len(text) >= 3 * _SHORTEST_PASSAGE
    found = (step for each, step in passages.items() if each[:_OPENING] in text or (is_telling and text in each))
    return max(found, default=None)


def _texts(value: Json) -> Iterator[str]:
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            yield each.strip()
        elif isinstance(each, Mapping | Sequence):
            waiting += each.values() if isinstance(each, Mapping) else each
