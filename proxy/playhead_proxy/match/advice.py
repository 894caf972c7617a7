"""The narrowest rule that covers a difference, ready to paste. `noise` and the doctor decide whether to offer it."""

import json
import re
from collections.abc import Iterable

from playhead_proxy.match import clocks, paths
from playhead_proxy.match.excerpt import Span
from playhead_proxy.match.paths import Path
from playhead_proxy.match.slots import UUID, Marked

type Rule = tuple[str, tuple[tuple[str, str], ...]]
"""A table's name, and its keys and values."""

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


def rule_for_path(path: Path) -> Rule | None:
    return ("volatile", (("path", _written(path)),)) if path[0] in paths.ROOTS and len(path) > 1 else None


def rule_for_text(path: Path, old: Marked, old_span: Span, new: Marked, new_span: Span) -> Rule | None:
    """A pattern that finds just this change in both texts. A value that is the whole text is named by its path."""
    if path == ("path",):
        pattern = _varying(old.text, new.text) if old.text.count("/") == new.text.count("/") else None
        return ("volatile", (("path", "path"), ("pattern", f"^{pattern}$"))) if pattern else None
    # "host-a1" against "host-b2" is one value, though only its end differs.
    spans = _widened(old.text, old_span), _widened(new.text, new_span)
    varying = _varying(old.text[slice(*spans[0])], new.text[slice(*spans[1])])
    if varying is None or path[0] not in paths.ROOTS:
        return None
    is_whole = spans == ((0, len(old.text)), (0, len(new.text)))
    if is_whole and varying[1:-1] in _FORMS:
        return None if varying[1:-1] == _FORMS[-1] else rule_for_path(path)
    before, after = _anchors(old, spans[0])
    is_short = max(len(old.text), len(new.text)) <= _SHORT
    for tail in (after,) if is_short else ("", after):
        pattern = before + varying + tail
        is_anchored = is_short or is_whole or _ANCHOR_WORD.search(before + tail)
        if is_anchored and _finds_only_changes(pattern, old.text, new.text, spans):
            return "volatile", (("path", _written(path)), ("pattern", pattern))
    return None


def for_any_item(rule: Rule) -> Rule:
    """The same rule for each item of a list, since a history moves a text to other places."""
    table, pairs = rule
    return table, tuple((key, re.sub(r"\[\d+\]", "[*]", value) if key == "path" else value) for key, value in pairs)


def _varying(old: str, new: str) -> str | None:
    """A pattern for both texts, with a group for each value that differs. The words that they share stay literal."""
    if old == new or max(len(old), len(new)) > _LONGEST:
        return None
    if clocks.looks_like_a_time(old) and clocks.looks_like_a_time(new):
        return _group(old, new, ["".join(map(_part_of_a_time, re.findall(r"\d+|[A-Za-z]+|.", old))), *_FORMS])
    was, now = _BETWEEN_VALUES.split(old), _BETWEEN_VALUES.split(new)
    if was[1::2] != now[1::2]:
        return _group(old, new, _FORMS)
    pieces = [_literal(a) if a == b else _value(a, b) for a, b in zip(was, now, strict=True)]
    return None if None in pieces else "".join(filter(None, pieces))


def _part_of_a_time(part: str) -> str:
    return r"\d+" if part.isdecimal() else "[A-Za-z]+" if part.isalpha() and len(part) > 1 else _literal(part)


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
    return _ID_AS_NAME.sub(".*", paths.written(path))


def _widened(text: str, span: Span) -> Span:
    start, end = span
    if start < end and _EDGE.match(text[start]) and _EDGE.match(text[end - 1]):
        while start > max(0, span[0] - 60) and re.match(r"[\w.-]", text[start - 1]):
            start -= 1
        while end < min(len(text), span[1] + 60) and re.match(r"[\w-]|\.\w", text[end : end + 2]):
            end += 1
    return start, end


def _anchors(text: Marked, span: Span) -> tuple[str, str]:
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


def tables(rules: Iterable[Rule | None]) -> dict[str, list[dict[str, str]]]:
    """As a settings file that held them would be read."""
    read: dict[str, list[dict[str, str]]] = {}
    for name, pairs in filter(None, rules):
        read.setdefault(name, []).append(dict(pairs))
    return read


def toml(rule: Rule, prefix: str) -> str:
    table, pairs = rule
    lines = [f"{key} = '{value}'" if _is_literal(value) else f"{key} = {json.dumps(value)}" for key, value in pairs]
    return "\n".join([f"[[{prefix}{table}]]", *lines])


def _is_literal(value: str) -> bool:
    return value.isprintable() and "'" not in value and ("\\" in value or '"' in value)
