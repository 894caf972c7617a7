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


@dataclass(frozen=True, slots=True)
class TextField:
    """One value of the body, and the pieces that it divides into."""

    path: Path
    role: str
    message: int
    """The fields of one message have the same number, and those of the next message the next."""
    pieces: tuple[Piece, ...]


@dataclass(frozen=True, slots=True)
class _Entry:
    """An item of a list of blocks or messages."""

    node: Node
    kind: str = ""
    """Neighbours of one kind can stand in for each other. With no kind, it never vanishes."""
    filler: str = ""


class BodyLayout:
    def __init__(self, body: str) -> None:
        """`body` is a JSON object."""
        self.texts: list[TextField] = []
        """They are in the order of the conversation."""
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
        self.texts.append(TextField(path, role, self._message, tuple(node.pieces())))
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


class Standing(IntEnum):
    """Without its request a model decides nothing at all, so the nearer a part is to that, the less it explains."""

    CONTEXT = 0
    SAID_BY_USER = 1
    MAYBE_REQUEST = 2
    REQUEST = 3


@dataclass(frozen=True, slots=True)
class ContextPart:
    text: str
    role: str
    """The role is `system`, `user`, `assistant`, `tool` or `document`."""
    path: str
    within: str
    """This is its place in the value at `path`, as in `results[7]` or `part 3 of 5`, unless it is the whole."""
    standing: Standing
    retrieved_by: int | None
    """The step with this number returned it."""


class Context:
    def __init__(self, request: Request, earlier: Sequence[Step] = ()) -> None:
        """`earlier` are the run's steps before this call."""
        self._request = request
        self._body = request.body.decode("utf-8", "surrogateescape")
        if not self._body.lstrip().startswith("{") or not is_json(self._body):
            raise PlayheadError("the call's body is not a JSON object, so it cannot be divided into parts")
        try:
            layout = BodyLayout(self._body)
        except RecursionError:
            raise PlayheadError("the call's body is nested too deeply to be divided into parts") from None
        self._root = layout.root
        self._pieces = [piece for field in layout.texts for piece in field.pieces]
        passages = dict(_retrieved(earlier))
        sources = {piece: _source(piece.text, passages) for piece in self._pieces}
        standings = {
            piece: Standing.SAID_BY_USER
            for field in layout.texts
            for piece in field.pieces
            if field.role == "user" and not piece.is_passage and not sources[piece]
        }
        standings |= _request_among(_last_user_turn(layout.texts, standings))
        self.parts = [
            ContextPart(
                piece.text,
                field.role,
                format_path(field.path),
                format_path(piece.within) or (f"part {number} of {len(field.pieces)}" if len(field.pieces) > 1 else ""),
                standings.get(piece, Standing.CONTEXT),
                sources[piece],
            )
            for field in layout.texts
            for number, piece in enumerate(field.pieces, 1)
        ]

    def without(self, removed: Collection[int]) -> Request:
        """`removed` holds positions in `parts`."""
        body = rendered(self._root, self._body, {self._pieces[at] for at in removed})
        assert body is not None
        return replace(self._request, body=body.encode("utf-8", "surrogateescape"))


def _last_user_turn(texts: Sequence[TextField], said: Collection[Piece]) -> list[Piece]:
    """Returns the user's own words in their last run of messages. One that carries a tool's result is the agent's."""
    others = {field.message for field in texts if field.role != "user"}
    messages = {field.message for field in texts if field.pieces} - others
    spoken = {field.message for field in texts if any(piece in said for piece in field.pieces)}
    first = last = max(messages & spoken, default=-1)
    while first - 1 in messages:
        first -= 1
    return [piece for field in texts if first <= field.message <= last for piece in field.pieces if piece in said]


def _request_among(own: Sequence[Piece]) -> dict[Piece, Standing]:
    """A template puts the request under a label, or else before or after what it has stuffed in."""
    if labelled := [piece for piece in own if REQUEST_LABEL.match(piece.text)]:
        # Several are as likely to be the entries of a FAQ.
        return {labelled[-1]: Standing.REQUEST if len(labelled) == 1 else Standing.MAYBE_REQUEST}
    ends = list(dict.fromkeys([*own[:1], *own[-1:]]))
    if len(asking := [piece for piece in ends if piece.text.endswith(("?", "？"))]) == 1:
        ends = asking
    return dict.fromkeys(ends, Standing.REQUEST if len(ends) == 1 else Standing.MAYBE_REQUEST)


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
