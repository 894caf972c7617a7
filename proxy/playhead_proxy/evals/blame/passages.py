"""Divides a text, or a tool's JSON, where its author did: at list items, tags, numbers, blank lines or line ends."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from playhead_proxy.evals.blame.spans import OMITTED, BodySpan, Node, Piece, branch, is_json, leaf
from playhead_proxy.match.canonical import Path

_ASKING = r"(?:user(?:'s)?[ _-])?(?:question|query|request)"
REQUEST_LABEL = re.compile(rf"(?:#+ *|\*\*)?{_ASKING}(?:\*\*)? *[:\n]|<{_ASKING}>", re.IGNORECASE)

_SOURCE = r"(?:document|doc|passage|source|chunk|result|excerpt|snippet|context)"
# An agent without native tool calls hands the results back as the user.
_OBSERVED = r"observation|tool[ _](?:result|output|response)"
_MARKER = re.compile(
    rf"\[[\w #:.-]{{1,40}}\]|\(?\d{{1,4}}[.):]\s|[-*•]\s|(?:#+ *)?{_SOURCE} *#?\d|(?:{_OBSERVED}):", re.IGNORECASE
)
_HOLDS_SOURCES = re.compile(f"{_SOURCE}|{_OBSERVED}", re.IGNORECASE)
_OPENING = re.compile(
    r"(?:^[ \t]*+|(?<=>))(?P<tag><(?P<name>[A-Za-z][\w:-]*+)(?:\s[^<>]*+)?>)|\[(?=\s*+(?:[{\"']|\w+\())", re.MULTILINE
)
_BLANK_LINE = re.compile(r"\n[ \t\r]*+\n")
_INLINE_NUMBER = re.compile(r"(?<=\s)(?=\[\d{1,4}\] )")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])")
# `Context:`, a rule or a code fence. It says nothing, and the text around it reads better with it.
_SCAFFOLD = re.compile(r"(?:\S+ ){0,2}\S+:|[\W_]+|```\w+")
_WRAPPED = re.compile(r".{50,120}(?<![.!?\"')\]}])\n[a-z]+[ ,.].*")
_LONG = 2_000
"""A passage with more characters is divided further."""
_MOST_DEPTH = 12
_MOST_WASTED = 5_000_000
_MOST_PASSES = 100


def prose(span: BodySpan, depth: int = 0, *, is_passage: bool = False) -> list[Node]:
    """Divides a text into nodes that have only white space between them."""
    span = span.cut(0)
    if span.text[:1] in ("[", "{") and is_json(span.text) and (node := data(span, (), depth + 1)):
        return [node]
    nodes, position = [], 0
    for start, end, node in _blocks(span, depth) if depth < _MOST_DEPTH else ():
        nodes += [*_paragraphs(span.cut(position, start), is_passage), node]
        position = end
    return nodes + _paragraphs(span.cut(position), is_passage)


def data(value: BodySpan, within: Path = (), depth: int = 0) -> Node | None:
    """Divides a JSON value, or returns None if it cannot. The node never vanishes, and what is left of it is JSON."""
    if depth > _MOST_DEPTH:
        return None
    if value.is_string:
        said = value.unquoted()
        node = branch(said, prose(said, depth + 1), OMITTED)
        return node if len(list(node.pieces())) > 1 else None
    if members := value.members():
        fields = (_entry(member, inner, (*within, name), depth) for name, member, inner in members)
        return branch(value, fields, "{}")
    items = value.items()
    if not any(item.text[0] in '"[{' for item in items):
        return None
    records = (
        leaf(item, Piece(_said(item), True, (*within, index)))
        if len(items) > 1 and len(item.text) <= _LONG
        else _entry(item, item, (*within, index), depth)
        for index, item in enumerate(items)
    )
    return branch(value, records, "[]")


def _entry(whole: BodySpan, value: BodySpan, within: Path, depth: int) -> Node:
    inner = data(value, within, depth + 1)
    return branch(whole, [inner]) if inner else leaf(whole, Piece(_said(value), False, within))


def _said(value: BodySpan) -> str:
    return value.unquoted().text if value.is_string else value.text


def _blocks(span: BodySpan, depth: int) -> Iterator[tuple[int, int, Node]]:
    """Yields the tagged blocks and the bracketed lists in a text, each with its start and end."""
    text, position, wasted = span.text, 0, 0
    names = Counter(found["name"] for found in _OPENING.finditer(text))
    # An opening that comes to nothing may cost a pass over the rest of the text, and there can be many.
    while wasted < min(_MOST_WASTED, _MOST_PASSES * len(text)) and (found := _OPENING.search(text, position)):
        position, name = found.end(), found["name"]
        if name and (close := text.find(f"</{name}>", position)) >= 0:
            start, position = found.start("tag"), close + len(name) + 3
            block = span.cut(start, position)
            if REQUEST_LABEL.match(block.text):
                node = leaf(block, Piece(block.text))
            elif names[name] > 1 and len(block.text) <= _LONG:
                node = leaf(block, Piece(block.text, True))
            else:
                inner = span.cut(found.end(), close)
                node = branch(block, prose(inner, depth + 1, is_passage=bool(_HOLDS_SOURCES.search(name))))
            yield start, position, node
        elif not name and (listed := span.bracketed(found.start())):
            items, end = listed
            # A short list is a phrase of its sentence, as in: answer with one of ["yes", "no"].
            if len(items) > 1 and any(" " in item.text for item in items):
                position = end
                records = (leaf(item, Piece(item.text, True)) for item in items)
                yield found.start(), end, branch(span.cut(found.start(), end), records, "[]")
            else:
                wasted += end - position
        else:
            wasted += len(text) - position


def _paragraphs(span: BodySpan, is_passage: bool) -> list[Node]:
    paragraphs = _split(span, [found.end() for found in _BLANK_LINE.finditer(span.text)])
    pieces = [each for paragraph in paragraphs for each in _split(paragraph, _breaks(paragraph.text, len(paragraphs)))]
    pieces = [each for piece in pieces for each in _split(piece, _breaks_in_line(piece.text, len(pieces)))]
    return [
        leaf(piece, None)
        if len(piece.text) < 40 and _SCAFFOLD.fullmatch(piece.text) and not REQUEST_LABEL.match(piece.text)
        else leaf(piece, Piece(piece.text, is_passage or bool(_MARKER.match(piece.text))))
        for piece in pieces
    ]


def _breaks(paragraph: str, paragraphs: int) -> list[int]:
    """Returns the starts of the lines that begin a new piece."""
    found = list(re.finditer(r"\S.*", paragraph))
    lines = [line[0].rstrip() for line in found]
    marked = [at for at, line in enumerate(lines) if _MARKER.match(line)]
    if len(marked) > 1:
        # Where every other item has one line, what follows the last is not of it.
        breaks = {*marked, marked[-1] + 1} if marked[-1] - marked[0] == len(marked) - 1 else set(marked)
    elif len(lines) > paragraphs and marked != [0]:
        # Whichever there are more of, lines or paragraphs, are taken to be the passages.
        breaks = {at for at, pair in enumerate(pairwise(lines), 1) if not _WRAPPED.fullmatch("\n".join(pair))}
    else:
        breaks = set()
    for at, line in enumerate(lines):
        if label := REQUEST_LABEL.match(line + "\n"):
            breaks.add(at)
            if label.end() >= len(line):
                breaks.discard(at + 1)
    return [line.start() for at, line in enumerate(found) if at in breaks]


def _breaks_in_line(piece: str, pieces: int) -> list[int]:
    """Returns the starts of passages that were joined by spaces."""
    numbers = [found.start() for found in _INLINE_NUMBER.finditer(piece)]
    if len(numbers) > 2 and pieces < len(numbers):
        return numbers
    is_long = len(piece) > (_LONG if pieces > 3 else _LONG // 4)
    return [found.end() for found in _SENTENCE_END.finditer(piece)] if is_long else []


def _split(span: BodySpan, breaks: list[int]) -> list[BodySpan]:
    return [piece for start, end in pairwise([0, *breaks, len(span.text)]) if (piece := span.cut(start, end)).text]
