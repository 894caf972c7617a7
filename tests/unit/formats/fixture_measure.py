"""Prints the table in docs/internals/performance.md: python -m tests.unit.formats.fixture_measure"""

import time

from playhead_proxy.formats import fixture, safe
from playhead_proxy.redact import Redactor
from playhead_proxy.redact.scrub import scrubbed
from tests.unit.formats.fixture_samples import conversations

RUNS = {
    "500 turns": (1, 500, False),
    "500 turns, a new time in each system prompt": (1, 500, True),
    "40 interleaved conversations of 25 turns, likewise": (40, 25, True),
}


def seconds(work):
    started = time.process_time()
    work()
    return f"{time.process_time() - started:.1f}"


def row(count, turns, clock):
    run = conversations(count, turns, clock=clock, size=2000)
    text = fixture.dump(run)
    return [
        f"{sum(len(step.input.body) for step in run.steps) / 1e6:.0f} MB",
        f"{len(text) / 1e6:.1f} MB",
        seconds(lambda: fixture.dump(run)),
        seconds(lambda: fixture.load(text)),
        seconds(lambda: safe.teach(Redactor({}), run)),
        seconds(lambda: sum(1 for _ in scrubbed(run).recording.steps)),
    ]


if __name__ == "__main__":
    for name, shape in RUNS.items():
        print("|", " | ".join([name, *row(*shape)]), "|")
