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
        seed, forks = of_process(seed, _claim_ordinal()), 0
    except OSError:
        return  # Another user's process, say. Unseeded is better than sharing a stream.

    def count_fork() -> None:
        nonlocal forks
        forks += 1

    def branch() -> None:
        nonlocal seed, forks
        seed, forks = of_process(seed, forks), 0

    def feed(random: Any) -> None:
        reseed = random._inst.seed
        reseed(seed)
        # Registered after the handler with which `random` reseeds a child from the system, so it runs after it.
        os.register_at_fork(after_in_child=lambda: reseed(seed))

    os.register_at_fork(before=count_fork, after_in_child=branch)
    patching.after("random", feed)


class Seed(int):
    """A seed of Playhead's, which stands for the system's randomness. One that the agent chose does not."""


def of_process(seed: int, ordinal: int) -> int:
    return Seed(abs(seed) << 32 | ordinal)


def _claim_ordinal() -> int:
    """Returns the first number that no other process has taken. node/seeds.cjs draws from the same folder."""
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
