"""The YAML tags that are read, each as plain data. No tag names code that is then imported or called."""

import re
from collections.abc import Callable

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


def plain(content: str) -> object:
    """A scalar with no quotes and no tag. A date stays text, as it was in the header or JSON that it came from."""
    if content in _WORDS:
        return _WORDS[content]
    if found := _NUMBER.fullmatch(content):
        return float(content) if found[1] else int(content)
    return content


def _binary(content: str) -> bytes:
    return values.unbase64(content, "!!binary")


def _unchanged(content: object) -> object:
    return content


def _first_argument(content: object) -> object:
    """PyYAML writes an object as a list of its arguments, or as a mapping with `args` or `state`."""
    if isinstance(content, dict):
        content = content.get("args") or content.get("state")
    return content[0] if isinstance(content, list) and content else None


_SCALARS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("!", "!!str", "!!timestamp", "!!python/str", "!!python/unicode"), str),
    **dict.fromkeys(("!!null", "!!bool", "!!int", "!!float", "!!python/long"), plain),
    **dict.fromkeys(("!!binary", "!binary", "!!python/bytes"), _binary),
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


def scalar_reader(tag: str) -> Callable[[str], object]:
    return _reader(_SCALARS, tag)


def collection_reader(tag: str | None) -> Callable[[object], object]:
    return _unchanged if tag is None else _reader(_COLLECTIONS, tag)


def _reader[Reader](table: dict[str, Reader], tag: str) -> Reader:
    short = tag.replace(_CORE, "!!", 1)
    if short not in table:
        raise ValueError(f"the YAML tag {printable(clip(short, 80))} asks for an object, and Playhead builds none")
    return table[short]
