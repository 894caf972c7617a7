"""Cuts pieces out of a request's body, and leaves every other character as it was.

A `BodySpan` is a stretch of text that knows where it stands in the body, however many times it was quoted. A tree of
`Node`s says which stretches can be cut out, and `rendered` gives the body without some of them.
"""

import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from playhead_proxy.match.canonical import Path

_STRING = r'"(?:[^"\\]++|\\.)*+"'
# Single quotes and round brackets are Python's: agents often put `str(documents)` in a prompt.
_TOKEN = re.compile(_STRING + r"|'(?:[^'\\]++|\\.)*+'|[\[\]{}(),\"']", re.DOTALL)
_NAME = re.compile(rf"({_STRING})\s*:\s*")
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
OMITTED = "[omitted]"
"""This stands where a provider would refuse an empty text. No depth of quoting changes its spelling."""


@dataclass(frozen=True, slots=True)
class BodySpan:
    text: str
    offsets: Sequence[int]
    """These say where each character starts in the body, and where the last one ends."""

    @classmethod
    def whole(cls, body: str) -> "BodySpan":
        return cls(body, range(len(body) + 1))

    def cut(self, start: int, end: int | None = None) -> "BodySpan":
        """Returns that slice, without the white space at its ends."""
        text = self.text[start:end]
        start += len(text) - len(text.lstrip())
        text = text.strip()
        return BodySpan(text, self.offsets[start : start + len(text) + 1])

    @property
    def is_string(self) -> bool:
        return self.text.startswith('"')

    def unquoted(self) -> "BodySpan":
        offsets: list[int] = []
        position = 1
        for escape in _ESCAPE.finditer(self.text):
            offsets += self.offsets[position : escape.start() + 1]
            position = escape.end()
        offsets += self.offsets[position : len(self.text)]
        return BodySpan(json.loads(self.text), offsets)

    def bracketed(self, start: int = 0) -> tuple[list["BodySpan"], int] | None:
        """Returns the items in the bracket at `start` and the position after it, or None if it never closes."""
        items, depth, position = [], 0, start + 1
        for token in _TOKEN.finditer(self.text, start):
            mark = token[0]
            if mark in ('"', "'"):
                return None
            depth += (mark in ("[", "{", "(")) - (mark in ("]", "}", ")"))
            if depth == 0 or (depth == 1 and mark == ","):
                items.append(self.cut(position, token.start()))
                position = token.end()
            if depth == 0:
                return [item for item in items if item.text], position
        return None

    def items(self) -> list["BodySpan"]:
        """Returns the items of a JSON array. Anything else has none."""
        found = self.text.startswith("[") and self.bracketed()
        return found[0] if found else []

    def members(self) -> list[tuple[str, "BodySpan", "BodySpan"]]:
        """Returns the members of a JSON object: each one's name, the whole of it, and its value."""
        found = self.text.startswith("{") and self.bracketed()
        named = ((member, _NAME.match(member.text)) for member in (found[0] if found else []))
        return [(json.loads(name[1]), member, member.cut(name.end())) for member, name in named if name]

    def fields(self) -> dict[str, "BodySpan"]:
        """Returns the members by name, without the nulls that some clients write for the fields they do not use."""
        return {name: value for name, _, value in self.members() if value.text != "null"}


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    text: str
    is_passage: bool = False
    """It is numbered, tagged or listed among others like it."""
    within: Path = ()
    """This is its place in the JSON value that it is a piece of."""


@dataclass(frozen=True, slots=True)
class Node:
    """A node with neither a piece nor children always stays."""

    start: int
    end: int
    piece: Piece | None = None
    children: tuple["Node", ...] = ()
    """Next to one that can vanish there is only a separator: a comma, or white space."""
    filler: str | None = None
    """It becomes this when all its children have vanished. With None it vanishes too."""

    def pieces(self) -> Iterator[Piece]:
        if self.piece:
            yield self.piece
        for child in self.children:
            yield from child.pieces()


def leaf(span: BodySpan, piece: Piece | None) -> Node:
    return Node(span.offsets[0], span.offsets[-1], piece)


def branch(span: BodySpan, children: Iterable[Node], filler: str | None = None) -> Node:
    return Node(span.offsets[0], span.offsets[-1], None, tuple(children), filler)


def rendered(node: Node, body: str, removed: Container[Piece]) -> str | None:
    """Returns the node's text without the removed pieces, or None if all of it has vanished."""
    if not node.children:
        return None if node.piece and node.piece in removed else body[node.start : node.end]
    kept: list[str] = []
    gap, position = "", node.children[0].start
    for child in node.children:
        # The widest of the separators survives, so that a list's last item does not take a paragraph break with it.
        gap, position = max(gap, body[position : child.start], key=len), child.end
        if (text := rendered(child, body, removed)) is not None:
            kept += [gap if kept else "", text]
            gap = ""
    if not kept:
        return node.filler
    return "".join([body[node.start : node.children[0].start], *kept, body[position : node.end]])
