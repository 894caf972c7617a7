"""Where two inputs differ in a way that nothing explains."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from itertools import islice

from playhead_proxy.match import paths
from playhead_proxy.match.advice import Rule, rule_for_path, rule_for_text
from playhead_proxy.match.canonical import Node
from playhead_proxy.match.excerpt import Excerpt, Span, changes, excerpt
from playhead_proxy.match.paths import Path
from playhead_proxy.match.shape import Blanked, Spot, spelt
from playhead_proxy.match.slots import Marked
from playhead_proxy.text import clip

type Objection = Callable[[Spot, str, str], str | None]
"""Given a slot and its two values: None if the difference is explained, else why not, which may be nothing."""

_ABSENT = Excerpt("", "(absent)")
_WIDTH = 160
_CHANGES_PER_TEXT = 3


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    recorded: Excerpt
    actual: Excerpt
    why: str = ""
    """Why it was not taken for a clock or a fresh id, though it looks like one."""
    rule: Rule | None = None
    size: int = 1
    """Roughly, how many characters differ."""


def differences(old: Blanked, new: Blanked, objection: Objection, path: Path = ()) -> Iterator[Difference]:
    if isinstance(old, list) and isinstance(new, list):
        yield from _members(dict(enumerate(old)), dict(enumerate(new)), objection, path)
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _members(old, new, objection, path)
    elif isinstance(old, Marked) and isinstance(new, Marked) and old.is_number == new.is_number:
        yield from _texts(old, new, objection, path)
    elif isinstance(old, Marked | dict | list) or isinstance(new, Marked | dict | list) or spelt(old) != spelt(new):
        yield _whole(path, Excerpt("", shown(old)), Excerpt("", shown(new)))


def _members[Name: (str, int)](
    old: dict[Name, Blanked], new: dict[Name, Blanked], objection: Objection, path: Path
) -> Iterator[Difference]:
    for name in old | new:
        if name not in new:
            yield _whole((*path, name), Excerpt("", shown(old[name])), _ABSENT)
        elif name not in old:
            yield _whole((*path, name), _ABSENT, Excerpt("", shown(new[name])))
        else:
            yield from differences(old[name], new[name], objection, (*path, name))


def _whole(path: Path, old: Excerpt, new: Excerpt, why: str = "") -> Difference:
    # No rule can excuse a list's having another length.
    uneven = isinstance(path[-1], int) and _ABSENT in (old, new)
    rule = None if uneven else rule_for_path(path)
    return Difference(paths.written(path), old, new, why, rule, len(old.changed) + len(new.changed))


def _texts(old: Marked, new: Marked, objection: Objection, path: Path) -> Iterator[Difference]:
    if old.rest == new.rest:
        slots = zip(old.slots, new.slots, old.values, new.values, strict=True)
        judged = ((a, b, objection(Spot(path, new, b), was, now)) for a, b, was, now in slots if was != now)
        found = (((a.start, a.end), (b.start, b.end), why) for a, b, why in judged if why is not None)
    else:
        found = ((a, b, "") for a, b in changes(old, new))
    shown_so_far = list(islice(found, _CHANGES_PER_TEXT))
    if old.is_number and (shown_so_far or old.rest != new.rest):
        yield _whole(path, Excerpt("", old.text), Excerpt("", new.text), shown_so_far[0][2] if shown_so_far else "")
        return
    for a, b, why in shown_so_far:
        yield _in_text(path, old, a, new, b, why)


def _in_text(path: Path, old: Marked, a: Span, new: Marked, b: Span, why: str) -> Difference:
    rule = rule_for_text(path, old, a, new, b)
    size = a[1] - a[0] + b[1] - b[0]
    return Difference(paths.written(path), excerpt(old.text, a), excerpt(new.text, b), why, rule, size)


def shown(node: Blanked | Node) -> str:
    if isinstance(node, bytes | Decimal) or (isinstance(node, Marked) and node.is_number):
        return clip(_described(node), _WIDTH)
    return clip(json.dumps(node, ensure_ascii=False, default=_described), _WIDTH)


def _described(value: bytes | Decimal | Marked) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes, sha256 {sha256(value).hexdigest()[:12]}"
    return value.text[: 2 * _WIDTH] if isinstance(value, Marked) else str(value)
