"""Seeds `random` so that each process of a run has a stream of its own, and has the same one in a replay.

A process is known by its place in the order of starting. Its command line would not do: siblings share one, and a
replay may change it.
"""

from __future__ import annotations

import os

from playhead._hook import journal, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(seed: int) -> None:
    try:
        stream = _Stream(of_process(seed, _claim_ordinal()))
    except OSError:
        return  # Another user's process, say. Unseeded is better than sharing a stream.
    os.register_at_fork(before=stream.count_fork, after_in_child=stream.branch)
    patching.after("random", stream.feed)


class Seed(int):
    """A seed of Playhead's, which stands for the system's randomness. One that the agent chose does not."""


def of_process(seed: int, ordinal: int) -> int:
    return Seed(abs(seed) << 32 | ordinal)


class _Stream:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._forks = 0

    def count_fork(self) -> None:
        self._forks += 1

    def branch(self) -> None:
        self._seed, self._forks = of_process(self._seed, self._forks), 0

    def feed(self, random: Any) -> None:
        seed = random._inst.seed
        seed(self._seed)
        # Registered after the handler with which `random` reseeds a child from the system, so it runs after it.
        os.register_at_fork(after_in_child=lambda: seed(self._seed))


def _claim_ordinal() -> int:
    """The first number that no other process has taken. node/seeds.cjs draws from the same folder."""
    folder = journal.PATH + ".processes"
    os.makedirs(folder, exist_ok=True)
    ordinal = len(os.listdir(folder))
    while True:
        ordinal += 1
        try:
            os.close(os.open(os.path.join(folder, str(ordinal)), os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            continue
        return ordinal
