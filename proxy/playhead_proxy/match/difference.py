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
from playhead_proxy.match.slots import Marked, Scanner, Slot, Sort
from playhead_proxy.text import clip

type Objection = Callable[[Spot, str, str], str | None]
"""Given a slot and its two values: None if the difference is explained, else why not, which may be nothing."""

_ABSENT = Excerpt("", "(absent)")
_WIDTH = 160
_CHANGES_PER_TEXT = 10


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
        yield from _items(old, new, objection, path)
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _members(_named_alike(old, new, objection, path), new, objection, path)
    elif isinstance(old, Marked) and isinstance(new, Marked) and old.is_number == new.is_number:
        yield from _texts(old, new, objection, path)
    elif isinstance(old, Marked | dict | list) or isinstance(new, Marked | dict | list) or spelt(old) != spelt(new):
        yield _whole(path, Excerpt("", shown(old)), Excerpt("", shown(new)))


def _items(old: list[Blanked], new: list[Blanked], objection: Objection, path: Path) -> Iterator[Difference]:
    """If a list has grown or shrunk in the middle, what follows is compared with its counterpart, not its neighbour."""
    shared, tail = min(len(old), len(new)), 0
    while len(old) != len(new) and tail < shared and _outline(old[-1 - tail]) == _outline(new[-1 - tail]):
        tail += 1
    if tail:
        head = next((index for index in range(shared) if _outline(old[index]) != _outline(new[index])), shared)
        tail = min(tail, shared - head)
    yield from _members(
        dict(enumerate(old[: len(old) - tail])), dict(enumerate(new[: len(new) - tail])), objection, path
    )
    for back in range(tail, 0, -1):
        yield from differences(old[-back], new[-back], objection, (*path, len(new) - back))


def _outline(node: Blanked) -> object:
    """All but its slots' values."""
    if isinstance(node, dict):
        return {name: _outline(value) for name, value in node.items()}
    if isinstance(node, list):
        return [_outline(item) for item in node]
    return node.rest if isinstance(node, Marked) else spelt(node)


def _named_alike(
    old: dict[str, Blanked], new: dict[str, Blanked], objection: Objection, path: Path
) -> dict[str, Blanked]:
    """The recorded object, with each name that is a renamed id spelt as it is now."""
    gone, come = [name for name in old if name not in new], [name for name in new if name not in old]
    for was, now in zip(gone, come, strict=False):
        scan = Scanner().scan
        if scan(was).rest == scan(now).rest and not any(_texts(scan(was), scan(now), objection, (*path, now))):
            old = {now if name == was else name: value for name, value in old.items()}
    return old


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
    changed: Iterator[tuple[Span, Span, Slot | None]]
    if old.rest == new.rest:
        slots = zip(old.slots, new.slots, old.values, new.values, strict=True)
        changed = (((a.start, a.end), (b.start, b.end), b) for a, b, was, now in slots if was != now)
    else:
        changed = changes(old, new)
    judged = (
        (a, b, objection(Spot(path, new, slot), old.text[slice(*a)], new.text[slice(*b)]) if slot else "")
        for a, b, slot in changed
    )
    found = ((a, b, why) for a, b, why in judged if why is not None)
    shown_so_far = list(islice(found, _CHANGES_PER_TEXT))
    if old.is_number and (shown_so_far or old.rest != new.rest):
        yield _whole(path, Excerpt("", old.text), Excerpt("", new.text), shown_so_far[0][2] if shown_so_far else "")
        return
    for a, b, why in shown_so_far:
        yield _in_text(path, old, a, new, b, why)


def _in_text(path: Path, old: Marked, a: Span, new: Marked, b: Span, why: str) -> Difference:
    # No rule is offered that would give one user's answer to another.
    is_credential = _has_credential(old, a) or _has_credential(new, b)
    rule = None if is_credential else rule_for_text(path, old, a, new, b)
    size = a[1] - a[0] + b[1] - b[0]
    return Difference(paths.written(path), excerpt(old.text, a), excerpt(new.text, b), why, rule, size)


def _has_credential(text: Marked, span: Span) -> bool:
    return any(slot.sort is Sort.CREDENTIAL and slot.start < span[1] and span[0] < slot.end for slot in text.slots)


def shown(node: Blanked | Node) -> str:
    if isinstance(node, bytes | Decimal) or (isinstance(node, Marked) and node.is_number):
        return clip(_described(node), _WIDTH)
    return clip(json.dumps(node, ensure_ascii=False, default=_described), _WIDTH)


def _described(value: bytes | Decimal | Marked) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes, sha256 {sha256(value).hexdigest()[:12]}"
    return value.text[: 2 * _WIDTH] if isinstance(value, Marked) else str(value)
