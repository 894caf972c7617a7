"""What matches in a replay today, and will not on another day."""

from collections.abc import Iterator

from playhead_proxy.match import clocks
from playhead_proxy.match.evidence import Side
from playhead_proxy.match.paths import Path
from playhead_proxy.match.rules import Rules
from playhead_proxy.match.shape import Shaper
from playhead_proxy.match.slots import Scanner, Sort
from playhead_proxy.model import Kind, Recording, Step


def dated_today(recording: Recording, rules: Rules) -> Iterator[tuple[Step, Path, str]]:
    """The run's own date where it does not adapt: outside a model call."""
    shaper = Shaper(rules, Scanner())
    side = Side.of(recording)
    for step in recording.steps:
        if step.kind is not Kind.LLM and not rules.ignores(step):
            window = clocks.Window(side.started, step.started, side.zone)
            shape = shaper.of_step(step)
            for spot, value in zip(shape.spots(), shape.values, strict=True):
                ways = clocks.readings(value, window) if spot.slot.sort is Sort.VALUE else ()
                if ways and not any(way.has_time for way in ways):
                    yield step, spot.path, value
