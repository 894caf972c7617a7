"""A run read as a conversation, a page at a time. What a prompt adds depends on all the steps before it."""

import threading
from dataclasses import replace

from playhead_proxy.insight.timeline import Row, Timeline
from playhead_proxy.model import Json, Kind, Status, Step
from playhead_proxy.server.viewer.passages import passage
from playhead_proxy.server.viewer.shelf import Shelf
from playhead_proxy.wire.meaning import ModelCall


class Conversation:
    def __init__(self, shelf: Shelf, run_id: str) -> None:
        self._shelf = shelf
        self._run_id = run_id
        self._timeline = Timeline()
        self._rows: list[Row] = []
        self._lock = threading.Lock()

    def page(self, page: range) -> Json:
        with self._lock:
            recording = self._shelf.load(self._run_id)
            steps, known = recording.steps, len(self._rows)
            if known > len(steps) or (known and steps[known - 1].id != self._rows[-1].step.id):
                self._timeline, self._rows = Timeline(), []
            for step in steps[len(self._rows) : page.stop]:
                # The timeline cannot take a step back, and must know a model's answer to tell what follows from it.
                if step.kind is Kind.LLM and step.outcome is None and recording.run.status is Status.RECORDING:
                    break
                self._rows.append(self._timeline.add(step))
            wanted = enumerate(steps[page.start : page.stop], page.start + 1)
            return {"steps": [passage(self._row(index, step), step) for index, step in wanted]}

    def _row(self, index: int, step: Step) -> Row:
        known = self._rows[index - 1] if index <= len(self._rows) else None
        if known and (known.step.outcome or not step.outcome):
            return known
        row = replace(Timeline().add(step), index=index, depth=known.depth if known else 0, thread=None)
        return replace(row, call=_after_the_last_answer(row.call)) if isinstance(row.call, ModelCall) else row


def _after_the_last_answer(call: ModelCall) -> ModelCall:
    """A guess at what is new in a prompt that the timeline has not reached."""
    turns = call.prompt.messages
    known = max((number for number, turn in enumerate(turns, 1) if turn.role == "assistant"), default=0)
    return replace(call, prompt=replace(call.prompt, system="", messages=turns[known:])) if known else call
