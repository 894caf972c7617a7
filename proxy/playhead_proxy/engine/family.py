"""Which recorded run an input belongs to, when one process recorded several.

A process with `playhead.run` blocks leaves a run for each block and one for what happened outside them. Replaying any
of them runs the same command again, so the others must be at hand too.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from playhead_proxy.engine.replayer import Replayer
from playhead_proxy.engine.stamp import LATECOMERS, Block
from playhead_proxy.insight.prelude import AMBIENT, PRELUDE, neighbours
from playhead_proxy.match.slots import Scanner
from playhead_proxy.model import Recording, Run, Step


class Family:
    def __init__(
        self,
        main: Replayer,
        relatives: Callable[[], Sequence[Recording]],
        open_other: Callable[[Recording, frozenset[int] | None], Replayer],
    ) -> None:
        """`relatives` are the other runs of the main one's process, oldest first.

        `open_other` takes the positions of the steps that may answer, if not all.
        """
        self.main = main
        self._find_relatives = relatives
        self._open_other = open_other
        self._opened: dict[str, Replayer] = {}
        self._chosen: dict[str, Replayer] = {}
        self._neighbour_ids = neighbours(main.recording.run)
        self._is_block = PRELUDE in main.recording.run.pins
        run = main.recording.run
        self._is_among_others = bool(self._neighbour_ids) and AMBIENT not in run.pins
        self._ended = run.ended or float("inf")

    @cached_property
    def _relatives(self) -> Sequence[Recording]:
        return [each for each in self._others if each.run.id not in self._neighbour_ids]

    @cached_property
    def _others(self) -> Sequence[Recording]:
        return self._find_relatives()

    def _open(self, recording: Recording) -> Replayer:
        if recording is self.main.recording:
            return self.main
        if recording.run.id not in self._opened:
            self._opened[recording.run.id] = self._open_other(recording, self._meanwhile(recording))
        return self._opened[recording.run.id]

    def _meanwhile(self, other: Recording) -> frozenset[int] | None:
        """What an ambient run took in before or after this one was somebody else's."""
        if not self._is_among_others:
            return None
        first, last = self.main.recording.run.started, self._ended + LATECOMERS
        return frozenset(position for position, step in enumerate(other.steps) if first <= step.started <= last)

    def doubts(self) -> Iterator[tuple[str, str]]:
        """The calls that were answered from an ambient run, where an overlapping run may have had that answer."""
        for replayer in self._opened.values() if self._is_among_others else ():
            for played, rival in replayer.rivals(self._ended):
                places = f"steps {played.position + 1} and {rival.position + 1} of run {replayer.recording.run.id}"
                yield (
                    f"the reply to {played.name}",
                    f"may be another run's: {places} ask the same and were told otherwise",
                )

    def replayer_for(self, step: Step, block: Block | None, *, is_own: bool) -> Replayer:
        if self._neighbour_ids and not self.main.has(step, is_own=is_own):
            # A sidecar cuts ambient traffic into runs wherever it likes, and cannot always tell whose a call is.
            near = (self._open(each) for each in self._others if each.run.id in self._neighbour_ids)
            return next((replayer for replayer in near if replayer.has(step)), self.main)
        if block is None:
            outside = [each for each in self._relatives if PRELUDE not in each.run.pins] if self._is_block else []
            if outside and not self.main.has(step) and self._open(outside[0]).has(step):
                return self._open(outside[0])
            return self.main
        if block.id not in self._chosen:
            self._chosen[block.id] = self._choose(step, block)
        return self._chosen[block.id]

    def _choose(self, first: Step, block: Block) -> Replayer:
        """By its name, of which ids and times may be new; else by its first input. A stranger gets an empty run."""
        blocks = [self.main.recording] * self._is_block + [each for each in self._relatives if PRELUDE in each.run.pins]
        if not blocks:
            return self.main
        taken = {replayer.recording.run.id for replayer in self._chosen.values()}
        free = [each for each in blocks if each.run.id not in taken]
        scan = Scanner().scan
        named = [each for each in free if each.run.name == block.name]
        named = named or [each for each in free if scan(each.run.name).rest == scan(block.name).rest]
        for each in named or free:
            if len(named) == 1 or self._open(each).has(first):
                return self._open(each)
        return self._open(named[0] if named else Recording(Run(block.id, block.name, first.started), ()))

    def expected(self) -> list[Replayer]:
        """Those whose every step should be asked for: the main run, and its blocks if it is the outer one."""
        return [self.main, *([] if self._is_block else map(self._open, self._relatives))]

    def opened(self) -> list[Replayer]:
        return [self.main, *self._opened.values()]
