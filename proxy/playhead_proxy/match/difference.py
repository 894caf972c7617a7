"""Where two canonical forms differ, in words short enough to read."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from os.path import commonprefix

from playhead_proxy.match.canonical import Node
from playhead_proxy.match.key import scalar
from playhead_proxy.text import clip

ABSENT = "(absent)"
_WIDTH = 160
_CONTEXT = 40
_PLAIN_NAME = re.compile(r"[\w$@-]+")


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    recorded: str
    actual: str


def child_path(path: str, name: str | int) -> str:
    if isinstance(name, int):
        return f"{path}[{name}]"
    if not _PLAIN_NAME.fullmatch(name):
        return f"{path}[{json.dumps(name, ensure_ascii=False)}]"
    return f"{path}.{name}" if path else name


def differences(recorded: Node, actual: Node, path: str = "") -> Iterator[Difference]:
    if isinstance(recorded, list) and isinstance(actual, list):
        yield from _members(dict(enumerate(recorded)), dict(enumerate(actual)), path)
    elif isinstance(recorded, dict) and isinstance(actual, dict):
        yield from _members(recorded, actual, path)
    elif isinstance(recorded, dict | list) or isinstance(actual, dict | list):
        yield Difference(path, shown(recorded), shown(actual))
    elif scalar(recorded) != scalar(actual):
        if isinstance(recorded, str) and isinstance(actual, str):
            start = max(0, len(commonprefix([recorded, actual])) - _CONTEXT)  # noqa: RUF071
            recorded, actual = ("…" * bool(start) + text[start:] for text in (recorded, actual))
        yield Difference(path, shown(recorded), shown(actual))


def _members[Name: (str, int)](recorded: dict[Name, Node], actual: dict[Name, Node], path: str) -> Iterator[Difference]:
    for name in recorded | actual:
        place = child_path(path, name)
        if name not in actual:
            yield Difference(place, shown(recorded[name]), ABSENT)
        elif name not in recorded:
            yield Difference(place, ABSENT, shown(actual[name]))
        else:
            yield from differences(recorded[name], actual[name], place)


def shown(node: Node) -> str:
    if isinstance(node, bytes | Decimal):
        return clip(_described(node), _WIDTH)
    return clip(json.dumps(node, ensure_ascii=False, default=_described), _WIDTH)


def _described(value: bytes | Decimal) -> str:
    if isinstance(value, Decimal):
        return str(value)
    return f"{len(value):,} bytes, sha256 {sha256(value).hexdigest()[:12]}"
