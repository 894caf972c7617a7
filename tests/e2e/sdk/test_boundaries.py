"""The SDK under the real launcher. `sdk` is the `playhead` package, whose own name the fixture has."""

import asyncio
import os
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

import playhead as sdk
from tests.harness.playhead import DIVERGED


def tree(steps):
    return [(step["name"].rpartition("/")[2], step["parent"]) for step in steps]


def mixed_calls(url):
    client = httpx.Client()

    @sdk.boundary
    def draw(thread, call):
        return os.urandom(4).hex()

    def work(thread):
        return [draw(thread, call) if call % 2 else client.get(f"{url}/{thread}/{call}").text for call in range(25)]

    with ThreadPoolExecutor(8) as pool:
        print(list(pool.map(work, range(8))))


def test_eight_threads_of_25_mixed_calls_make_exactly_200_steps(playhead, origin):
    playhead.roundtrip(mixed_calls, origin.url)
    assert Counter(step["kind"] for step in playhead.steps()) == {"http": 104, "tool": 96}


async def concurrent_runs(url):
    @sdk.boundary
    async def look_up(number):
        return (await client.get(f"{url}/inner-{number}")).text

    async def handle(number):
        async with sdk.run(f"ticket {number}", number=number):
            await look_up(number)
            await client.get(f"{url}/outer-{number}")

    async with httpx.AsyncClient(http2=True) as client:
        await asyncio.gather(*map(handle, range(40)))


def test_forty_concurrent_runs_that_share_a_client_stay_apart(playhead, origin):
    from playhead_proxy.store import Store

    playhead.record(concurrent_runs, origin.url)
    runs = [run for run in playhead.runs() if run["name"].startswith("ticket")]
    assert sorted((int(run["labels"]["number"]), run["status"], run["steps"]) for run in runs) == [
        (number, "complete", 3) for number in range(40)
    ]
    assert tree(playhead.steps("ticket 7")) == [("look_up", None), ("inner-7", 1), ("outer-7", None)]
    store = Store.open(playhead.store)
    try:
        for run in runs:
            names = [step.name.rpartition("/")[2] for step in store.load(run["id"]).steps]
            assert names == ["look_up", f"inner-{run['labels']['number']}", f"outer-{run['labels']['number']}"]
    finally:
        store.close()


async def streams_and_failures():
    @sdk.boundary
    async def words(caller):
        for _ in range(3):
            yield os.urandom(2).hex()

    @sdk.boundary
    def fail():
        raise ValueError("x")

    print([word async for word in words("patient")])
    hasty = words("hasty")
    print(await anext(hasty))
    await hasty.aclose()
    try:
        fail()
    except ValueError as error:
        print(repr(error))


def test_items_an_early_close_and_an_exception_all_replay(playhead):
    assert playhead.roundtrip(streams_and_failures).lines[-1] == "ValueError('x')"
    assert playhead.failures() == [None, "abandoned", "exception"]


async def sends_and_gives_up(sent):
    @sdk.boundary
    def doubler():
        yield 2 * (yield "ready")

    @sdk.boundary
    async def stall():
        await asyncio.Event().wait()

    generator = doubler()
    print(next(generator), generator.send(sent))
    try:
        await asyncio.wait_for(stall(), 0.2)
    except TimeoutError:
        print("gave up")


def test_a_timeout_replays_and_another_value_sent_to_a_generator_diverges_unless_it_is_live(playhead):
    assert playhead.roundtrip(sends_and_gives_up, 2).stdout == "ready 4\ngave up\n"
    assert "doubler cannot be replayed" in playhead.replay(sends_and_gives_up, 3, code=DIVERGED).stderr
    assert playhead.replay(sends_and_gives_up, 3, options=["--live", "doubler"]).stdout == "ready 6\ngave up\n"


def ordering(url, size):
    @sdk.boundary(mutates=True)
    def place_order(size):
        print("ordering", size)
        return httpx.post(f"{url}/orders", json=size).json()

    try:
        print(place_order(size))
    except sdk.ReplayMiss:
        print("swallowed")


def test_a_served_boundary_runs_neither_its_body_nor_its_requests_and_a_changed_one_misses(playhead, origin):
    announced, answer = playhead.record(ordering, origin.url, 1000).lines
    assert playhead.replay(ordering, origin.url, 1000).lines == [answer]
    assert tree(playhead.steps()) == [("place_order", None), ("orders", 1)]
    assert playhead.replay(ordering, origin.url, 9000, code=DIVERGED).stdout == "swallowed\n"
    assert playhead.replay(ordering, origin.url, 1000, options=["--live", "place_order"]).lines == [announced, answer]


def leaky():
    key = os.environ["BROKER_API_KEY"]

    @sdk.boundary
    def log_in(note):
        yield {"access_token": "canary-token-" + "0123456789"}
        raise PermissionError(f"{key} has expired")

    sdk.pin(key=key)
    sdk.snapshot("state", [key])
    try:
        list(log_in(f"use {key}"))
    except PermissionError as error:
        print(error)


def test_secrets_in_the_sdks_values_are_not_stored(playhead):
    env = {"BROKER_API_KEY": "canary-key-0123456789"}
    assert "canary-key" in playhead.record(leaky, env=env).stdout
    assert len(playhead.steps()) == 2
    assert b"canary-" not in playhead.everything_stored()
    playhead.replay(leaky, env={"BROKER_API_KEY": "another-key-0123456789"})


def forks_and_is_terminated():
    @sdk.boundary
    def count(number):
        return number

    count(-1)
    child = os.fork()
    for number in range(100):
        count(number + 100 * bool(child))
    if child:
        os.wait()
        os.kill(os.getpid(), signal.SIGTERM)
    os._exit(0)


def test_a_fork_and_a_sigterm_lose_nothing(playhead):
    result = playhead.start_recording(forks_and_is_terminated).finish()
    assert result.code in (-signal.SIGTERM, 128 + signal.SIGTERM)
    run = playhead.show()
    assert sorted(step["output"] for step in run["steps"]) == list(range(-1, 200))
    assert not run.get("gaps") and "gap" not in result.stderr


def test_the_boundary_option_needs_no_edit_and_a_replay_applies_it_again(playhead):
    (playhead.cwd / "agent.py").write_text(
        "def place_order(size):\n    print('body ran')\n    return size\n\nprint([place_order][0](3))\n"
    )
    command = [sys.executable, "agent.py"]
    assert playhead.record(command, options=["--boundary", "agent:place_order"]).stdout == "body ran\n3\n"
    assert playhead.replay(command).stdout == "3\n"
