"""Finds the recorded run that an input belongs to, when one process recorded several.

A process with `playhead.run` blocks leaves a run for each block and one for what happened outside them. Replaying any
of them runs the same command again, so the others must be at hand too.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from playhead_proxy.engine.replay.replayer import Replayer
from playhead_proxy.engine.steps import Block
from playhead_proxy.match.slots import SlotScanner
from playhead_proxy.model import LazySteps, Recording, Run, Step
from playhead_proxy.related import prelude
from playhead_proxy.related.runs import end_of, neighbours
from playhead_proxy.related.standalone import is_request


class RelatedRuns:
    def __init__(
        self,
        main: Replayer,
        relatives: Callable[[], Sequence[Recording]],
        open_other: Callable[[Recording], Replayer],
    ) -> None:
        """`relatives` are the other runs of the main one's process, oldest first."""
        self.main = main
        self._find_relatives = relatives
        self._open_other = open_other
        self.opened = {main.recording.run.id: main}
        """The runs that have been needed so far, by their ids."""
        self._chosen: dict[str, Replayer] = {}
        run = main.recording.run
        self._is_block = run.pins.is_block
        self._cut_ids = neighbours(run) if run.pins.ambient else []

    @cached_property
    def _relatives(self) -> Sequence[Recording]:
        return [] if self.main.recording.run.pins.sidecar else self._find_relatives()

    def _open(self, recording: Recording) -> Replayer:
        if recording.run.id not in self.opened:
            self.opened[recording.run.id] = self._open_other(recording)
        return self.opened[recording.run.id]

    @cached_property
    def _outside(self) -> Replayer | None:
        """What the command did outside its blocks, apart from the steps that the main run has or must not have."""
        outer = next((each for each in self._relatives if not each.run.pins.is_block), None)
        if outer is None or not self._is_block:
            return None
        run, carried, is_shared = self.main.recording.run, prelude.ids_in(self.main.recording), self._is_request
        left = [
            position
            for position, step in enumerate(outer.steps)
            if step.id not in carried and not (is_shared and run.started <= step.started <= end_of(run))
        ]
        # A service's own run is shared by all the requests that it answered, as an ambient run is.
        pins = replace(outer.run.pins, ambient=True) if is_shared else outer.run.pins
        steps = LazySteps(outer.steps.__getitem__, left)
        return self._open(replace(outer, run=replace(outer.run, pins=pins), steps=steps))

    @cached_property
    def _is_request(self) -> bool:
        return is_request(self.main.recording)

    def replayer_for(self, step: Step, block: Block | None) -> Replayer:
        if self._cut_ids and not self.main.has(step):
            # A sidecar cuts ambient traffic into runs wherever it likes.
            near = (self._open(each) for each in self._find_relatives() if each.run.id in self._cut_ids)
            return next((replayer for replayer in near if replayer.has(step)), self.main)
        if block is None:
            # Once a script has come to the main block, it is past the prelude.
            is_past = self._is_block and self.main in self._chosen.values() and not self._is_request
            if self._is_block and (is_past or not self.main.has(step)) and self._outside and self._outside.has(step):
                return self._outside
            return self.main
        if block.id not in self._chosen:
            self._chosen[block.id] = self._choose(step, block)
        return self._chosen[block.id]

    def _choose(self, first: Step, block: Block) -> Replayer:
        """Goes by the block's name, ids and times aside, or else by its first input. A new block gets an empty run."""
        blocks = [each for each in (self.main.recording, *self._relatives) if each.run.pins.is_block]
        if not blocks:
            return self.main
        taken = {replayer.recording.run.id for replayer in self._chosen.values()}
        free = [each for each in blocks if each.run.id not in taken]
        scan = SlotScanner().scan
        named = [each for each in free if each.run.name == block.name]
        named = named or [each for each in free if scan(each.run.name).rest == scan(block.name).rest]
        for each in named or free:
            if len(named) == 1 or self._open(each).has(first):
                return self._open(each)
        return self._open(named[0] if named else Recording(Run(block.id, block.name, first.started), ()))

    def expected(self) -> list[Replayer]:
        """Returns those whose every step should be asked for: the main run, and its blocks if it is the outer one."""
        return [self.main, *([] if self._is_block else map(self._open, self._relatives))]
