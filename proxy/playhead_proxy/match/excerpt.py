"""Where two long texts differ, word by word. A slot counts as one word that equals any other of its sort."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from playhead_proxy.match.slots import Marked

type Span = tuple[int, int]

_WORD = re.compile(r"\w+|\s+|[^\w\s]")
_IN_STEP = 6
"""So many equal words in a row show that the texts agree again."""
_REACH = 2000
_CONTEXT = 45
_CHANGE = 120


@dataclass(frozen=True, slots=True)
class Excerpt:
    before: str
    changed: str
    after: str = ""

    def __str__(self) -> str:
        return self.before + self.changed + self.after


def changes(old: Marked, new: Marked) -> Iterator[tuple[Span, Span]]:
    """Each stretch in which the texts differ, from first to last, as its place in both."""
    (a, a_offsets), (b, b_offsets) = _words(old), _words(new)
    i = j = 0
    while True:
        while i < len(a) and j < len(b) and a[i] == b[j]:
            i, j = i + 1, j + 1
        if i == len(a) and j == len(b):
            return
        next_i, next_j = _back_in_step(a, b, i, j)
        yield (a_offsets[i], a_offsets[next_i]), (b_offsets[j], b_offsets[next_j])
        i, j = next_i, next_j


def _words(text: Marked) -> tuple[list[str], list[int]]:
    words: list[str] = []
    sizes: list[int] = []
    position = 0
    for slot in (*text.slots, None):
        plain = _WORD.findall(text.text, position, slot.start if slot else len(text.text))
        words += plain
        sizes += map(len, plain)
        if slot:
            words.append(f" {slot.sort} ")
            sizes.append(slot.end - slot.start)
            position = slot.end
    return words, [0, *accumulate(sizes)]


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
