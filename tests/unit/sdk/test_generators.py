"""Each test runs on a generator and on an async generator."""

import asyncio
import contextlib

import pytest

import playhead


@playhead.boundary
def mark(): ...


def tally(log):
    total = 0
    try:
        while total < 10:
            log.append(total)
            try:
                total += (yield total) or 4
            except KeyError:
                total = -1
        mark()
        raise ValueError("full")
    finally:
        log.append("closed")


async def tally_async(log):
    total = 0
    try:
        while total < 10:
            log.append(total)
            try:
                total += (yield total) or 4
            except KeyError:
                total = -1
        mark()
        raise ValueError("full")
    finally:
        await asyncio.sleep(0)
        log.append("closed")


@pytest.fixture(params=[tally, tally_async])
def drive(request):
    """Makes these moves on a new generator and closes it. Returns what each gave, and what the body logged."""
    generate = playhead.boundary(request.param, name="tally", ignore="log")

    async def make_moves(moves):
        log, seen = [], []
        generator = generate(log)

        async def call(method, *arguments):
            if request.param is tally:
                return getattr(generator, method)(*arguments)
            return await getattr(generator, f"a{method}")(*arguments)

        for move in moves:
            try:
                seen.append(
                    move() if callable(move) else await call("throw" if isinstance(move, Exception) else "send", move)
                )
            except (ValueError, OSError) as error:
                seen.append(repr(error))
        await call("close")
        return seen, log

    return lambda *moves: asyncio.run(make_moves(moves))


@pytest.mark.parametrize(
    "moves",
    [[None] * 4, [None], [None, 1, 2], [None, KeyError(), None], [None, OSError("thrown")], []],
    ids=["to its failure", "closed early", "sent to", "thrown into", "thrown through", "never started"],
)
def test_a_generator_behaves_the_same_disabled_recorded_and_replayed(sidecar, drive, moves):
    seen, log = drive(*moves)
    assert log[-1:] == (["closed"] if moves else [])
    with sidecar.recording():
        assert drive(*moves) == (seen, log)
    with sidecar.replaying():
        assert drive(*moves) == (seen, [])
    assert sidecar.of_kind("miss") == []


@pytest.mark.parametrize(
    ("recorded", "replayed", "reason"),
    [
        ([None], [None, None], "closed before its end"),
        ([None, 1], [None, 2], "differs"),
        ([None, 1], [None, None], "differs"),
        ([None, None], [None, KeyError()], "differs"),
    ],
)
def test_going_where_the_recording_did_not_is_a_miss(sidecar, drive, recorded, replayed, reason):
    with sidecar.recording():
        drive(*recorded)
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss, match=reason):
        drive(*replayed)
    assert len(sidecar.of_kind("miss")) == 1


def test_the_body_is_inside_the_step_and_its_consumer_is_not(sidecar, drive):
    with sidecar.recording():
        drive(None, playhead.boundary(lambda: None, name="between"), None, None, None)
    assert sidecar.parents() == {"tally": None, "between": None, "mark": "tally"}


def test_a_generators_return_value_replays(sidecar):
    @playhead.boundary
    def inner():
        yield 1
        return "done"

    def outer():
        yield (yield from inner())

    for mode in (sidecar.recording, sidecar.replaying):
        with mode():
            assert list(outer()) == [1, "done"]


def test_a_context_manager_lets_the_callers_own_exception_through_in_a_replay(sidecar):
    @contextlib.contextmanager
    @playhead.boundary
    def transaction():
        yield "tx"

    for mode in (sidecar.recording, sidecar.replaying):
        error = KeyError("k")
        with mode(), pytest.raises(KeyError) as caught, transaction():
            raise error
        assert caught.value is error


def test_an_async_generator_left_open_is_closed_once_when_its_loop_ends(sidecar, caplog):
    log = []
    generator = playhead.boundary(tally_async, ignore="log")(log)

    async def main():
        await anext(generator)

    with sidecar.recording():
        asyncio.run(main())
    assert (log, caplog.messages) == ([0, "closed"], [])
    assert sidecar.steps[0]["error"]["kind"] == "abandoned"


def test_a_generator_still_open_at_the_end_keeps_its_items(sidecar):
    generator = playhead.boundary(tally, ignore="log")([])
    with sidecar.recording():
        next(generator)
    assert [item for _, item in sidecar.steps[0]["items"]] == [0]
