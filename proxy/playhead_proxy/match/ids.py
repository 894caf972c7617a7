"""Ids that the agent made up: when one was minted, and which new one stands for which recorded one."""

import re
from collections import ChainMap

ID = re.compile(r"[\w-]{8,200}", re.ASCII)
"""What could be taken for a made-up id."""
_UNLIKE = 5
"""Two random ids differ in at least this many places. Counters and typing mistakes do not."""
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
_GREGORIAN = 12_219_292_800
"""The seconds from October 1582, where the clock of a UUID starts, to 1970."""
_ULID = re.compile(r"[0-7][0-9A-HJKMNP-TV-Z]{25}", re.IGNORECASE | re.ASCII)
_CROCKFORD = str.maketrans("JKMNPQRSTVWXYZ", "IJKLMNOPQRSTUV")
_OBJECT_ID = re.compile(r"[0-9a-f]{24}")
_BASE_36 = re.compile(r"c?([0-9a-z]{8})[0-9a-z]*")
"""`Date.now().toString(36)` with whatever follows it, and a cuid."""


class Pairing:
    """A one-to-one renaming. One that has a parent is on trial: it sees the parent's pairs, and adds none to them."""

    def __init__(self, parent: "Pairing | None" = None) -> None:
        self._new_for: ChainMap[str, str] = parent._new_for.new_child() if parent else ChainMap()
        self._old_for: ChainMap[str, str] = parent._old_for.new_child() if parent else ChainMap()

    def conflict(self, old: str, new: str) -> str | None:
        if (earlier := self._new_for.get(old, new)) != new:
            return f"earlier in this replay, the recorded id was {earlier}"
        return "the new id already stands for another recorded one" if self._old_for.get(new, old) != old else None

    def add(self, old: str, new: str) -> None:
        self._new_for[old], self._old_for[new] = new, old

    def adopt(self, trial: "Pairing") -> None:
        for old, new in trial._new_for.maps[0].items():
            self.add(old, new)


def unlike(old: str, new: str) -> bool:
    return sum(a != b for a, b in zip(old, new, strict=False)) >= _UNLIKE


def differing_part(old: str, new: str) -> str:
    """What remains of the new id without the start and the end that it shares with the old."""
    start = _shared(old, new)
    return new[start : len(new) - _shared(old[start:][::-1], new[start:][::-1])]


def _shared(a: str, b: str) -> int:
    return next((at for at, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), min(len(a), len(b)))


def minted(id: str) -> dict[str, tuple[float, float]]:
    """By each form of id that holds its time of making and that this one has: that time, and its precision."""
    times: dict[str, tuple[float, float]] = {}
    if _UUID.fullmatch(id):
        digits = id.replace("-", "")
        match digits[12]:
            case "1":
                times["uuid1"] = int(digits[13:16] + digits[8:12] + digits[:8], 16) / 1e7 - _GREGORIAN, 0.001
            case "6":
                times["uuid6"] = int(digits[:12] + digits[13:16], 16) / 1e7 - _GREGORIAN, 0.001
        # A ULID that is written as a UUID has its time in the same place, whatever version it claims.
        times["uuid7"] = int(digits[:12], 16) / 1000, 0.001
    elif _ULID.fullmatch(id):
        times["ulid"] = int(id[:10].upper().translate(_CROCKFORD), 32) / 1000, 0.001
    elif _OBJECT_ID.fullmatch(id):
        times["object id"] = int(id[:8], 16), 1
    if found := _BASE_36.fullmatch(id):
        times["base 36"] = int(found[1], 36) / 1000, 0.001
    return times
