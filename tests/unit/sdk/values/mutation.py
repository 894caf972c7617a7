"""Damages encoded values at random, with parts of other values and with data chosen to hurt."""

import copy
import random
from typing import Any

NASTY = [
    None,
    True,
    -1,
    0,
    2**63,
    10**400,
    1e308,
    "",
    "x",
    "1e999999999",
    "\ud800",
    "../a",
    "|O",
    "<U999999999",
    [],
    {},
]
KEYS = ["$type", "$value", "$codec", "$encoding", "$missing", "$private", "$extra", "__class__", "__dict__", "args"]


def places(data: Any) -> list[tuple[Any, Any]]:
    keys = list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else []
    return [place for key in keys for place in [(data, key), *places(data[key])]]


def mutants(originals: list[Any], seed: int, count: int) -> list[Any]:
    chance = random.Random(seed)
    parts = [holder[key] for holder, key in places(originals)]
    made = []
    for _ in range(count):
        root = [copy.deepcopy(chance.choice(originals))]
        for _ in range(chance.randint(1, 3)):
            holder, key = chance.choice(places(root))
            new, action = copy.deepcopy(chance.choice(chance.choice([parts, NASTY]))), chance.random()
            if action < 0.15 and holder is not root:
                del holder[key]
            else:
                holder[chance.choice(KEYS) if action < 0.3 and isinstance(holder, dict) else key] = new
        made.append(root[0])
    return made
