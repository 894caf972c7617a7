"""Where two long texts differ, word by word. A slot counts as one word that equals any other of its sort."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from playhead_proxy.match.slots import Marked, Slot

type Span = tuple[int, int]

_WORD = re.compile(r"\w+|\s+|[^\w\s]")
_IN_STEP = 6
"""So many equal words in a row show that the texts agree again."""
_REACH = 2000
_BLOCK = 4096
_CONTEXT = 45
_CHANGE = 120


@dataclass(frozen=True, slots=True)
class Excerpt:
    before: str
    changed: str
    after: str = ""

    def __str__(self) -> str:
        return self.before + self.changed + self.after


def changes(old: Marked, new: Marked) -> Iterator[tuple[Span, Span, Slot | None]]:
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


def _agreeing_ends(old: Marked, new: Marked) -> tuple[int, int]:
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


def _words(text: Marked, start: int, from_end: int) -> tuple[list[str], list[int]]:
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
