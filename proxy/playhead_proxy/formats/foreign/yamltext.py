"""YAML as plain data, built from the parser's events.

PyYAML's own builders recurse, in C without a limit, and cannot tell how much an alias stands for.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import yaml

from playhead_proxy.formats.foreign import limits, tags, values

_FAST = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"too deep: it nests more than {limits.DEPTH} levels"
_WEIGHT = 64
"""What a value counts for, in bytes, beside its text."""


class Malformed(ValueError):
    """The text is not YAML."""


def parse(text: str) -> object:
    try:
        try:
            return _Builder().build(text, _FAST)
        except yaml.MarkedYAMLError as error:
            # PyYAML's Python emitter writes half a surrogate pair as an escape, which only its Python parser reads.
            if "invalid Unicode character escape" not in str(error.problem):
                raise
            return _Builder().build(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise ValueError(_TOO_DEEP) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "cut short" if line > text.rstrip().count("\n") else "not valid YAML"
        raise Malformed(f"{cause}: line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise Malformed("not valid YAML: it holds a control character") from None


@dataclass(slots=True)
class _Open:
    """A list or mapping that has not ended. A mapping's items are its keys and values in turn."""

    is_mapping: bool
    read: Callable[[object], object]
    anchor: str | None = None
    weight_before: int = 0
    items: list[object] = field(default_factory=list)


class _Builder:
    def __init__(self) -> None:
        self._open = [_Open(False, tags.collection_reader(None))]
        self._anchors: dict[str, tuple[object, int]] = {}
        self._weight = 0
        self._aliased = 0

    def build(self, text: str, loader: type) -> object:
        for count, event in enumerate(yaml.parse(text, loader)):
            if count > limits.VALUES:
                raise ValueError(f"too large: it holds more than {limits.VALUES:,} YAML values")
            try:
                self._take(event)
            except ValueError as error:
                if isinstance(event, yaml.ScalarEvent) and _breaks_off(text, event):
                    raise Malformed("cut short: it breaks off in a tag or in binary data") from None
                raise ValueError(f"line {event.start_mark.line + 1 if event.start_mark else 1}: {error}") from None
        documents = [document for document in self._open[0].items if document is not None]
        if len(documents) > 1:
            raise Malformed("it holds more than one YAML document")
        return documents[0] if documents else None

    def _take(self, event: yaml.Event) -> None:
        before = self._weight
        if isinstance(event, yaml.ScalarEvent):
            self._weight += _WEIGHT + len(event.value)
            if event.tag:
                self._add(tags.scalar_reader(event.tag)(event.value), event.anchor, before)
            else:
                self._add(event.value if event.style else tags.plain(event.value), event.anchor, before)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) > limits.DEPTH:
                raise ValueError(_TOO_DEEP)
            self._weight += _WEIGHT
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            self._open.append(_Open(is_mapping, tags.collection_reader(event.tag), event.anchor, before))
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = self._open.pop()
            content = _paired(ended.items) if ended.is_mapping else ended.items
            self._add(ended.read(content), ended.anchor, ended.weight_before)
        elif isinstance(event, yaml.AliasEvent):
            self._add(self._expanded(str(event.anchor)), None, before)

    def _add(self, value: object, anchor: str | None, weight_before: int) -> None:
        self._open[-1].items.append(value)
        if anchor:
            self._anchors[anchor] = value, self._weight - weight_before

    def _expanded(self, anchor: str) -> object:
        if anchor not in self._anchors:
            raise ValueError("a YAML alias names nothing, or a value that it is part of")
        value, weight = self._anchors[anchor]
        self._weight += weight
        self._aliased += weight
        if self._aliased > limits.FILE:
            raise limits.too_large("its YAML aliases expand to", limits.FILE)
        return value


def _breaks_off(text: str, event: yaml.ScalarEvent) -> bool:
    is_last = event.end_mark is not None and event.end_mark.line >= text.rstrip().count("\n")
    return is_last and "python" not in str(event.tag)


def _paired(items: list[object]) -> values.Fields:
    paired: values.Fields = {}
    merged: values.Fields = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if key == "<<" and isinstance(value, dict):
            merged |= value
        else:
            paired[key if isinstance(key, str) else values.text(key, "a key")] = value
    return merged | paired if merged else paired
