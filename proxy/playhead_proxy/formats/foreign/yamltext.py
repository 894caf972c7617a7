"""Reads YAML as plain data, from the parser's events. No tag names code that is then imported or called.

PyYAML's own builders recurse, in C without a limit, and cannot tell how much an alias stands for.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import yaml

from playhead_proxy.formats.foreign import values
from playhead_proxy.text import clip, printable

_CORE = "tag:yaml.org,2002:"
_WORDS: dict[str, object] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    ".inf": float("inf"),
    "-.inf": float("-inf"),
    ".nan": float("nan"),
}
# As YAML 1.1 writers spell numbers: they leave the string 1e5 unquoted.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,3999})(\.[0-9]*(?:[eE][-+][0-9]+)?)?")
_FAST = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"too deep: it nests more than {values.MAX_YAML_DEPTH} levels"
_WEIGHT = 64
"""What a value counts for, in bytes, beside its text."""


def _plain(content: str) -> object:
    """Reads a scalar with no quotes or tag. A date stays text, as it was in the header or JSON that it came from."""
    if content in _WORDS:
        return _WORDS[content]
    if found := _NUMBER.fullmatch(content):
        return float(content) if found[1] else int(content)
    return content


def _unchanged(content: object) -> object:
    return content


def _first_argument(content: object) -> object:
    """PyYAML writes an object as a list of its arguments, or as a mapping with `args` or `state`."""
    if isinstance(content, dict):
        content = content.get("args") or content.get("state")
    return content[0] if isinstance(content, list) and content else None


_SCALARS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("!", "!!str", "!!timestamp", "!!python/str", "!!python/unicode"), str),
    **dict.fromkeys(("!!null", "!!bool", "!!int", "!!float", "!!python/long"), _plain),
    **dict.fromkeys(("!!binary", "!binary", "!!python/bytes"), partial(values.unbase64, name="!!binary")),
}
_COLLECTIONS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(("!", "!!map", "!!seq", "!!python/tuple", "!!python/list", "!!python/dict"), _unchanged),
    # botocore's request bodies.
    "!!python/object/new:_io.BytesIO": _first_argument,
    # aiohttp's header names, and the URL of its response.
    "!!python/object/new:multidict._istr.istr": _first_argument,
    "!!python/object/new:multidict._multidict.istr": _first_argument,
    "!!python/object/apply:multidict._multidict.istr": _first_argument,
    "!!python/object/new:yarl.URL": _unchanged,
    "!!python/object/new:urllib.parse.SplitResult": _unchanged,
}


def _reader[Reader](table: dict[str, Reader], tag: str) -> Reader:
    short = tag.replace(_CORE, "!!", 1)
    if short not in table:
        raise ValueError(f"the YAML tag {printable(clip(short, 80))} asks for an object, and Playhead builds none")
    return table[short]


class Malformed(ValueError):
    """The text is not YAML."""


def parse(text: str) -> object:
    try:
        try:
            return _build(text, _FAST)
        except yaml.MarkedYAMLError as error:
            # PyYAML's Python emitter writes half a surrogate pair as an escape, which only its Python parser reads.
            if "invalid Unicode character escape" not in str(error.problem):
                raise
            return _build(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise ValueError(_TOO_DEEP) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "cut short" if line > text.rstrip().count("\n") else "not valid YAML"
        raise Malformed(f"{cause}: line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise Malformed("not valid YAML: it holds a control character") from None


def _build(text: str, loader: type) -> object:
    builder = _Builder(islice(yaml.parse(text, loader), values.MAX_YAML_VALUES))
    try:
        documents = [document for document in builder.items(0) if document is not None]
    except ValueError as error:
        event = builder.last_event
        is_last = event.end_mark and event.end_mark.line >= text.rstrip().count("\n")
        if isinstance(event, yaml.ScalarEvent) and is_last and "python" not in str(event.tag):
            raise Malformed("cut short: it breaks off in a tag or in binary data") from None
        raise ValueError(f"line {event.start_mark.line + 1 if event.start_mark else 1}: {error}") from None
    if not isinstance(builder.last_event, yaml.StreamEndEvent):
        raise ValueError(f"too large: it holds more than {values.MAX_YAML_VALUES:,} YAML values")
    if len(documents) > 1:
        raise Malformed("it holds more than one YAML document")
    return documents[0] if documents else None


class _Builder:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self.last_event = next(events)
        self._events = events
        self._anchors: dict[str, tuple[object, int]] = {}
        self._weight = 0
        self._aliased = 0

    def items(self, depth: int) -> list[object]:
        """Reads to the end of the stream, list or mapping. A mapping's items are its keys and values in turn."""
        items = []
        for event in self._events:
            self.last_event = event
            if isinstance(event, yaml.CollectionEndEvent):
                break
            if isinstance(event, yaml.AliasEvent):
                items.append(self._expanded(str(event.anchor)))
            elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
                before = self._weight
                items.append(self._value(event, depth))
                if event.anchor:
                    self._anchors[event.anchor] = items[-1], self._weight - before
        return items

    def _value(self, event: yaml.ScalarEvent | yaml.CollectionStartEvent, depth: int) -> object:
        self._weight += _WEIGHT
        if isinstance(event, yaml.ScalarEvent):
            self._weight += len(event.value)
            if event.tag:
                return _reader(_SCALARS, event.tag)(event.value)
            return event.value if event.style else _plain(event.value)
        if depth >= values.MAX_YAML_DEPTH:
            raise ValueError(_TOO_DEEP)
        read, items = _reader(_COLLECTIONS, event.tag or "!"), self.items(depth + 1)
        return read(_paired(items) if isinstance(event, yaml.MappingStartEvent) else items)

    def _expanded(self, anchor: str) -> object:
        if anchor not in self._anchors:
            raise ValueError("a YAML alias names nothing, or a value that it is part of")
        value, weight = self._anchors[anchor]
        self._weight += weight
        self._aliased += weight
        if self._aliased > values.MAX_FILE_BYTES:
            raise values.too_large("its YAML aliases expand to", values.MAX_FILE_BYTES)
        return value


def _paired(items: list[object]) -> values.Fields:
    paired: values.Fields = {}
    merged: values.Fields = {}
    for key, value in zip(items[::2], items[1::2], strict=False):
        if key == "<<" and isinstance(value, dict):
            merged |= value
        else:
            paired[key if isinstance(key, str) else values.text(key, "a key")] = value
    return merged | paired
