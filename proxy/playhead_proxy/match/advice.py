"""The rule that would make a difference harmless, ready to paste. Whether it is harmless is for the user to judge."""

import json
import re
from collections.abc import Iterable

from playhead_proxy.match import paths
from playhead_proxy.match.excerpt import Span
from playhead_proxy.match.paths import Path
from playhead_proxy.match.slots import UUID, Marked

type Rule = tuple[str, tuple[tuple[str, str], ...]]
"""A table's name, and its keys and values."""

_ANCHOR = 30
_FORMS = (r"\d+", r"[\d.]+", r"[\w-]+", r"[\w.:+-]+", r"\S+", r"[^\n]*?", r"[\s\S]*?")
_ANCHOR_WORD = re.compile(r"(?<!\\)[^\W\d]{2}")
_ID_AS_NAME = re.compile(rf"\.(?:{UUID}|[0-9a-f]{{32}})\b")
_EDGE = re.compile(r"[\w.:+-]")


def rule_for_path(path: Path) -> Rule | None:
    return ("volatile", (("path", _written(path)),)) if path[0] in paths.ROOTS and len(path) > 1 else None


def rule_for_text(path: Path, old: Marked, old_span: Span, new: Marked, new_span: Span) -> Rule | None:
    """A pattern that finds just this change in both texts. A short value of its own is better named by its path."""
    if path == ("path",):
        return _rule_for_segment(old.text, new.text)
    if all(len(text.text) <= 80 and not re.search(r"\s", text.text) for text in (old, new)):
        return rule_for_path(path)
    # "host-a1" against "host-b2" is one value, though only its end differs.
    spans = _widened(old.text, old_span), _widened(new.text, new_span)
    before, after = _anchors(old, spans[0])
    # A history moves a text to other places in a list.
    scope = re.sub(r"\[\d+\]", "[*]", _written(path))
    for form in _FORMS:
        for tail in ("", after):
            pattern = f"{before}({form}){tail}"
            texts = zip((old.text, new.text), spans, strict=True)
            if _ANCHOR_WORD.search(before + tail) and all(_finds(pattern, text, span) for text, span in texts):
                return "volatile", (("path", scope), ("pattern", pattern))
    return rule_for_path(path)


def _rule_for_segment(old: str, new: str) -> Rule | None:
    was, now = old.split("/"), new.split("/")
    if len(was) != len(now):
        return None
    pattern = "/".join(_literal(a) if a == b else "([^/]+)" for a, b in zip(was, now, strict=True))
    return "volatile", (("path", "path"), ("pattern", f"^{pattern}$"))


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


def _finds(pattern: str, text: str, span: Span) -> bool:
    # Only the neighbourhood is searched, so that a loose form cannot take long.
    found = re.compile(pattern).search(text, max(0, span[0] - _ANCHOR), span[1] + 2 * _ANCHOR)
    return found is not None and found.span(1) == span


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
