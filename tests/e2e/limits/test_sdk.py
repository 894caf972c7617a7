"""A boundary's values past a limit reach the agent while recording, and are a miss in replay."""

import playhead as sdk
from tests.e2e.limits.lowered import MIB
from tests.harness.playhead import DIVERGED


def pass_much(size):
    from playhead._boundary import step

    step.MOST_ITEMS = 3

    @sdk.boundary
    def measure(text):
        return len(text)

    @sdk.boundary
    def count(items):
        yield from range(items)

    for call in (lambda: list(count(3)), lambda: list(count(4)), lambda: measure("x" * size)):
        try:
            print(call())
        except sdk.ReplayMiss as miss:
            print(str(miss).splitlines()[0])


def test_too_many_items_and_too_large_an_argument_are_misses_that_name_the_limit(lowered):
    assert lowered.record(pass_much, 10).lines == ["[0, 1, 2]", "[0, 1, 2, 3]", "10"]
    replayed = lowered.replay(pass_much, 2 * MIB, code=DIVERGED)
    within, many, large = replayed.lines
    assert within == "[0, 1, 2]"
    assert "more than 3 items" in many
    assert "limit of 1 MiB" in large
    assert "limit of 1 MiB" in replayed.stderr
