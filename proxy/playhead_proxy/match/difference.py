"""Where two inputs differ in a way that nothing explains, and the narrowest rule that would cover each difference.

Long texts are compared word by word, and a slot counts as one word that equals any other of its kind. Whether to offer
a rule is for `miss` and the doctor to decide.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from itertools import accumulate, islice
from typing import Any

from playhead_proxy.match import clocks
from playhead_proxy.match.canonical import ROOTS, Node, Path, format_path, parse_path
from playhead_proxy.match.rules import Alias, Host, Rules, Volatile
from playhead_proxy.match.shape import Blanked, Spot, spelt
from playhead_proxy.match.slots import UUID, MarkedText, Slot, SlotKind, SlotScanner
from playhead_proxy.text import clip

type Span = tuple[int, int]
type _Members[Name] = dict[Name, Blanked]
type SuggestedRule = tuple[str, tuple[tuple[str, str], ...]]
"""A table's name, and its keys and values."""
type Objection = Callable[[Spot, str, str], str | None]
"""Given a slot and its two values: None if the difference is explained, else why not, which may be nothing."""

_WORD = re.compile(r"\w+|\s+|[^\w\s]")
_IN_STEP = 6
"""So many equal words in a row show that the texts agree again."""
_REACH = 2000
_BLOCK = 4096
_CONTEXT = 45
_CHANGE = 120

_ANCHOR = 30
_SHORT = 80
_LONGEST = 500
"""A change longer than this is no single value, and gets no pattern."""
_FORMS = (r"\d+", r"[\d.]+", r"[0-9a-f-]{8,}", r"[\w-]+", r"[\w.:+-]+", r"\S+", r"[^\n]*?")
_BETWEEN_VALUES = re.compile(r"""(\s+|[:/,=;|"])""")
_BETWEEN_PARTS = re.compile(rf"({UUID}|[-_.])")
_ANCHOR_WORD = re.compile(r"(?<!\\)[^\W\d]{2}")
_ID_AS_NAME = re.compile(rf"\.(?:{UUID}|[0-9a-f]{{32}})\b")
_EDGE = re.compile(r"[\w.:+-]")

_COMPOUND = (MarkedText, dict, list)
_ABSENT = "(absent)"
_WIDTH = 160
_CHANGES_PER_TEXT = 10


@dataclass(frozen=True, slots=True)
class Excerpt:
    before: str
    changed: str
    after: str = ""

    def __str__(self) -> str:
        return self.before + self.changed + self.after


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    recorded: Excerpt
    actual: Excerpt
    why: str = ""
    """Why it was not taken for a clock or a fresh id, though it looks like one."""
    rule: SuggestedRule | None = None
    size: int = 1
    """Roughly, how many characters differ."""


def differences(old: Blanked, new: Blanked, objection: Objection, path: Path = ()) -> Iterator[Difference]:
    if isinstance(old, list) and isinstance(new, list):
        yield from _items(old, new, objection, path)
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _members(_named_alike(old, new, objection, path), new, objection, path)
    elif isinstance(old, MarkedText) and isinstance(new, MarkedText) and old.is_number == new.is_number:
        yield from _texts(old, new, objection, path)
    elif isinstance(old, _COMPOUND) or isinstance(new, _COMPOUND) or spelt(old) != spelt(new):
        yield whole_difference(path, shown(old), shown(new))


def _items(old: list[Blanked], new: list[Blanked], objection: Objection, path: Path) -> Iterator[Difference]:
    """If a list has grown or shrunk in the middle, what follows is compared with its counterpart, not its neighbour."""
    shared, tail = min(len(old), len(new)), 0
    while len(old) != len(new) and tail < shared and _outline(old[-1 - tail]) == _outline(new[-1 - tail]):
        tail += 1
    if tail:
        head = next((index for index in range(shared) if _outline(old[index]) != _outline(new[index])), shared)
        tail = min(tail, shared - head)
    was, now = (dict(enumerate(each[: len(each) - tail])) for each in (old, new))
    yield from _members(was, now, objection, path)
    for back in range(tail, 0, -1):
        yield from differences(old[-back], new[-back], objection, (*path, len(new) - back))


def _outline(node: Blanked) -> object:
    """The node without the values of its slots."""
    if isinstance(node, dict):
        return {name: _outline(value) for name, value in node.items()}
    if isinstance(node, list):
        return [_outline(item) for item in node]
    return node.rest if isinstance(node, MarkedText) else spelt(node)


def _named_alike(old: _Members[str], new: _Members[str], objection: Objection, path: Path) -> _Members[str]:
    """The recorded object, with each name that is a renamed id spelt as it is now."""
    gone, come = [name for name in old if name not in new], [name for name in new if name not in old]
    for was, now in zip(gone, come, strict=False):
        scan = SlotScanner().scan
        if scan(was).rest == scan(now).rest and not any(_texts(scan(was), scan(now), objection, (*path, now))):
            old = {now if name == was else name: value for name, value in old.items()}
    return old


def _members(old: _Members[Any], new: _Members[Any], objection: Objection, path: Path) -> Iterator[Difference]:
    for name in old | new:
        if name not in new:
            yield whole_difference((*path, name), shown(old[name]), _ABSENT)
        elif name not in old:
            yield whole_difference((*path, name), _ABSENT, shown(new[name]))
        else:
            yield from differences(old[name], new[name], objection, (*path, name))


def whole_difference(path: Path, old: str, new: str, why: str = "") -> Difference:
    """The difference of two values that are shown whole."""
    # No rule can excuse a list's having another length.
    uneven = isinstance(path[-1], int) and _ABSENT in (old, new)
    rule = None if uneven else _rule_for_path(path)
    return Difference(format_path(path), Excerpt("", old), Excerpt("", new), why, rule, len(old) + len(new))


def _texts(old: MarkedText, new: MarkedText, objection: Objection, path: Path) -> Iterator[Difference]:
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
        yield whole_difference(path, old.text, new.text, shown_so_far[0][2] if shown_so_far else "")
        return
    for a, b, why in shown_so_far:
        # No rule is offered that would give one user's answer to another.
        rule = None if _has_credential(old, a) or _has_credential(new, b) else _rule_for_text(path, old, a, new, b)
        size = a[1] - a[0] + b[1] - b[0]
        yield Difference(format_path(path), excerpt(old.text, a), excerpt(new.text, b), why, rule, size)


def _has_credential(text: MarkedText, span: Span) -> bool:
    return any(slot.sort is SlotKind.CREDENTIAL and slot.start < span[1] and span[0] < slot.end for slot in text.slots)


def shown(node: Blanked | Node) -> str:
    if isinstance(node, bytes | Decimal) or (isinstance(node, MarkedText) and node.is_number):
        return clip(_described(node), _WIDTH)
    return clip(json.dumps(node, ensure_ascii=False, default=_described), _WIDTH)


def _described(value: bytes | Decimal | MarkedText) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes, sha256 {sha256(value).hexdigest()[:12]}"
    return value.text[: 2 * _WIDTH] if isinstance(value, MarkedText) else str(value)


def changes(old: MarkedText, new: MarkedText) -> Iterator[tuple[Span, Span, Slot | None]]:
    """Each stretch in which the texts differ, as its place in both, and with the new slot if it is one in both."""
    start, from_end = _agreeing_ends(old, new)
    (a, a_offsets), (b, b_offsets) = _words(old, start, from_end), _words(new, start, from_end)
    slots = {slot.start: slot for slot in new.slots}
    i = j = 0
    while i < len(a) or j < len(b):
        in_step = i < len(a) and j < len(b) and a[i] == b[j]
        next_i, next_j = (i + 1, j + 1) if in_step else _back_in_step(a, b, i, j)
        was, now = (a_offsets[i], a_offsets[next_i]), (b_offsets[j], b_offsets[next_j])
        if not in_step:
            yield was, now, None
        elif now[0] in slots and old.text[slice(*was)] != new.text[slice(*now)]:
            yield was, now, slots[now[0]]
        i, j = next_i, next_j


def _agreeing_ends(old: MarkedText, new: MarkedText) -> tuple[int, int]:
    """How much of the start and of the end need not be split into words. Both stop well short of any slot's inside."""
    shortest = min(len(old.text), len(new.text))
    start = from_end = 0
    while start + _BLOCK < shortest and old.text.startswith(new.text[start : start + _BLOCK], start):
        start += _BLOCK
    while start + from_end + _BLOCK < shortest and old.text.endswith(
        new.text[-from_end - _BLOCK : len(new.text) - from_end], 0, len(old.text) - from_end
    ):
        from_end += _BLOCK
    start, from_end = max(0, start - _BLOCK), max(0, from_end - _BLOCK)
    for text in (old, new):
        for slot in text.slots:
            start = slot.start if slot.start < start < slot.end else start
            from_end = len(text.text) - slot.end if slot.start < len(text.text) - from_end < slot.end else from_end
    return start, from_end


def _words(text: MarkedText, start: int, from_end: int) -> tuple[list[str], list[int]]:
    words: list[str] = []
    sizes: list[int] = []
    position, end = start, len(text.text) - from_end
    for slot in (*(slot for slot in text.slots if start <= slot.start and slot.end <= end), None):
        plain = _WORD.findall(text.text, position, slot.start if slot else end)
        words += plain
        sizes += map(len, plain)
        if slot:
            words.append(f" {slot.sort} ")
            sizes.append(slot.end - slot.start)
            position = slot.end
    return words, list(accumulate(sizes, initial=start))


def _back_in_step(a: list[str], b: list[str], i: int, j: int) -> tuple[int, int]:
    ahead: dict[tuple[str, ...], int] = {}
    for k in reversed(range(j, min(j + _REACH, len(b)))):
        ahead[tuple(b[k : k + _IN_STEP])] = k
    meetings = ((k, ahead.get(tuple(a[k : k + _IN_STEP]))) for k in range(i, min(i + _REACH, len(a))))
    nearest = min(((k, m) for k, m in meetings if m is not None), key=sum, default=None)
    if nearest:
        return nearest
    end_a, end_b = len(a), len(b)
    while end_a > i and end_b > j and a[end_a - 1] == b[end_b - 1]:
        end_a, end_b = end_a - 1, end_b - 1
    return end_a, end_b


def excerpt(text: str, span: Span) -> Excerpt:
    """The span in quotes, with a few whole words on either side."""
    start, end = span
    before, changed, after = text[max(0, start - _CONTEXT) : start], text[start:end], text[end : end + _CONTEXT]
    if start > _CONTEXT:
        before = "…" + re.sub(r"^\w{1,20}(?=\W)", "", before)
    if end + _CONTEXT < len(text):
        after = re.sub(r"(?<=\W)\w{1,20}$", "", after) + "…"
    if len(changed) > _CHANGE:
        changed = f"{changed[: _CHANGE - 40]} … {changed[-30:]}"
    return Excerpt(f'"{before}', changed, f'{after}"')


def _rule_for_path(path: Path) -> SuggestedRule | None:
    return ("volatile", (("path", _written(path)),)) if path[0] in ROOTS and len(path) > 1 else None


def _rule_for_text(path: Path, old: MarkedText, a: Span, new: MarkedText, b: Span) -> SuggestedRule | None:
    """A pattern that finds just this change in both texts. A value that is the whole text is named by its path."""
    if path == ("path",):
        pattern = _varying(old.text, new.text) if old.text.count("/") == new.text.count("/") else None
        return ("volatile", (("path", "path"), ("pattern", f"^{pattern}$"))) if pattern else None
    # "host-a1" against "host-b2" is one value, though only its end differs.
    spans = _widened(old.text, a), _widened(new.text, b)
    varying = _varying(old.text[slice(*spans[0])], new.text[slice(*spans[1])])
    if varying is None or path[0] not in ROOTS:
        return None
    is_whole = spans == ((0, len(old.text)), (0, len(new.text)))
    if is_whole and varying[1:-1] in _FORMS:
        return None if varying[1:-1] == _FORMS[-1] else _rule_for_path(path)
    before, after = _anchors(old, spans[0])
    is_short = max(len(old.text), len(new.text)) <= _SHORT
    for tail in (after,) if is_short else ("", after):
        pattern = before + varying + tail
        is_anchored = is_short or is_whole or _ANCHOR_WORD.search(before + tail)
        if is_anchored and _finds_only_changes(pattern, old.text, new.text, spans):
            return "volatile", (("path", _written(path)), ("pattern", pattern))
    return None


def for_any_item(rule: SuggestedRule) -> SuggestedRule:
    """The same rule for each item of a list, since a history moves a text to other places."""
    table, pairs = rule
    return table, tuple((key, re.sub(r"\[\d+\]", "[*]", value) if key == "path" else value) for key, value in pairs)


def _varying(old: str, new: str) -> str | None:
    """A pattern for both texts, with a group for each value that differs. The words that they share stay literal."""
    if old == new or max(len(old), len(new)) > _LONGEST:
        return None
    if clocks.looks_like_a_time(old) and clocks.looks_like_a_time(new):
        parts = re.findall(r"(\d+)|([A-Za-z]{2,})|(.)", old)
        form = "".join(r"\d+" if digits else "[A-Za-z]+" if word else _literal(sign) for digits, word, sign in parts)
        return _group(old, new, [form, *_FORMS])
    was, now = _BETWEEN_VALUES.split(old), _BETWEEN_VALUES.split(new)
    if was[1::2] != now[1::2]:
        return _group(old, new, _FORMS)
    pieces = [_literal(a) if a == b else _value(a, b) for a, b in zip(was, now, strict=True)]
    return None if None in pieces else "".join(filter(None, pieces))


def _value(old: str, new: str) -> str | None:
    """Of `order-17-8231` and `order-17-9904`, only the last number varies."""
    if re.fullmatch(r"[\d.]+", old + new):
        return _group(old, new, _FORMS)
    was, now = (list(filter(None, _BETWEEN_PARTS.split(each))) for each in (old, new))
    start = end = ""
    while len(was) > 1 and len(now) > 1 and was[0] == now[0]:
        start, was, now = start + was[0], was[1:], now[1:]
    while len(was) > 1 and len(now) > 1 and was[-1] == now[-1]:
        end, was, now = was[-1] + end, was[:-1], now[:-1]
    group = _group("".join(was), "".join(now), _FORMS)
    return group and _literal(start) + group + _literal(end)


def _group(old: str, new: str, forms: Iterable[str]) -> str | None:
    return next((f"({form})" for form in forms if re.fullmatch(form, old) and re.fullmatch(form, new)), None)


def _written(path: Path) -> str:
    """A name that is an id will be another next time."""
    return _ID_AS_NAME.sub(".*", format_path(path))


def _widened(text: str, span: Span) -> Span:
    start, end = span
    if start < end and _EDGE.match(text[start]) and _EDGE.match(text[end - 1]):
        while start > max(0, span[0] - 60) and re.match(r"[\w.-]", text[start - 1]):
            start -= 1
        while end < min(len(text), span[1] + 60) and re.match(r"[\w-]|\.\w", text[end : end + 2]):
            end += 1
    return start, end


def _anchors(text: MarkedText, span: Span) -> tuple[str, str]:
    """The words on either side, up to the nearest slot, which would differ too."""
    start = max([0, span[0] - _ANCHOR, *(slot.end for slot in text.slots if slot.end <= span[0])])
    end = min([span[1] + _ANCHOR, *(slot.start for slot in text.slots if slot.start >= span[1])])
    before = re.search(r"(?:\b\w+\W*){1,3}\Z|\W+\Z", text.text[max(0, start - 1) : span[0]][bool(start) :])
    after = re.match(r"\W*(?:\w+\b)?", text.text[span[1] : end])
    opening = _literal(before[0].rpartition("\n")[2] or before[0]) if before else "^" * (span[0] == 0)
    return opening, _literal(after[0]) if after and after[0] else "$" * (span[1] == len(text.text))


def _literal(text: str) -> str:
    escaped = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
    return "".join(c if c.isprintable() and c != "'" else r"\x27" if c == "'" else ascii(c)[1:-1] for c in escaped)


def _finds_only_changes(pattern: str, old: str, new: str, spans: tuple[Span, Span]) -> bool:
    """Whether its groups lie in the spans, and nowhere take in a value that is the same in both texts."""
    compiled = re.compile(pattern)
    for text, (start, end) in zip((old, new), spans, strict=True):
        # The neighbourhood is searched first, so that a loose form that fails cannot take long.
        found = compiled.search(text, max(0, start - _ANCHOR), end + 2 * _ANCHOR)
        if not (found and start <= found.start(1) and found.end(compiled.groups) <= end <= found.end()):
            return False
    return all(a != b for a, b in zip(compiled.findall(old), compiled.findall(new), strict=False))


def rules_as_tables(rules: Iterable[SuggestedRule | None]) -> dict[str, list[dict[str, str]]]:
    """Returns the rules as a settings file that held them would be read."""
    read: dict[str, list[dict[str, str]]] = {}
    for name, pairs in filter(None, rules):
        read.setdefault(name, []).append(dict(pairs))
    return read


def as_rules(suggested: Iterable[SuggestedRule | None]) -> Rules:
    """The `volatile` and `alias` rules among them, as they would apply to every step."""
    tables = rules_as_tables(suggested)
    volatile = (
        Volatile(parse_path(each["path"]), re.compile(each["pattern"]) if "pattern" in each else None)
        for each in tables.get("volatile", ())
    )
    aliases = (Alias(Host.parse(each["recorded"]), Host.parse(each["now"])) for each in tables.get("alias", ()))
    return Rules(tuple(volatile), tuple(aliases))


def rule_as_toml(rule: SuggestedRule, prefix: str) -> str:
    table, pairs = rule
    lines = [f"[[{prefix}{table}]]"]
    for key, value in pairs:
        is_literal = value.isprintable() and "'" not in value and ("\\" in value or '"' in value)
        lines.append(f"{key} = '{value}'" if is_literal else f"{key} = {json.dumps(value)}")
    return "\n".join(lines)
