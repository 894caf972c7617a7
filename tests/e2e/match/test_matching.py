"""Slots, rules and order, with the real hook as the witness."""

import asyncio
import json
import re
import sys
import tempfile
import textwrap
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import datetime
from pathlib import Path

import httpx
import pytest

from tests.harness.agents import answers, post, send
from tests.harness.origin import pause, stream, then, whole
from tests.harness.playhead import DIVERGED, FAILED


async def echo(exchange):
    await whole(exchange.request.body)(exchange)


def busy_agent(url):
    order = str(uuid.uuid4())
    with tempfile.TemporaryDirectory(prefix="agent-") as scratch:
        prompt = f"Event Date: {datetime.now()}. You are in {Path.cwd()}; write to {scratch}/out.txt."
        told = httpx.post(f"{url}/v1/chat/completions", json={"messages": [prompt], "at": time.time()})
        print(told.status_code, scratch in told.text)
    placed = httpx.post(f"{url}/orders", json={"id": order})
    print(placed.status_code, placed.json().get("id") == order)
    print(httpx.get(f"{url}/orders/{order}").status_code)


def test_clocks_fresh_ids_and_places_adapt_and_each_is_reported(playhead, origin):
    origin.on("/v1/chat/completions", echo)
    origin.on("/orders", echo)
    recorded = playhead.record(busy_agent, origin.url)
    playhead.cwd = playhead.home

    replayed = playhead.replay(busy_agent, origin.url, options=["--report", "report.json"])

    assert replayed.lines == recorded.lines == ["200 True", "200 True", "200"]
    assert set(re.findall(r"adapted: step \d, \S+ (clock|fresh id|place),", replayed.stderr)) == {
        "clock",
        "fresh id",
        "place",
    }
    report = json.loads((playhead.cwd / "report.json").read_text())
    assert (report["diverged"], report["unplayed"]) == (False, [])
    assert [step["outcome"] for step in report["steps"]] == ["adapted"] * 3
    order = report["steps"][1]
    assert order["adaptations"][0]["actual"] == order["input"]["body"]["id"] == order["output"]["body"]["id"]

    strict = playhead.replay(busy_agent, origin.url, options=["--exact"], code=DIVERGED)
    assert re.search(r'now: +"Event Date: \d{4}-', strict.stderr)


def test_an_id_from_the_environment_is_never_adapted(playhead, origin):
    agent = ["sh", "-c", f'curl -s -H "Idempotency-Key: $JOB" {origin.url}/pay']
    playhead.record(agent, env={"JOB": str(uuid.uuid4())})

    replayed = playhead.replay(agent, env={"JOB": str(uuid.uuid4())}, code=DIVERGED)

    assert "the recorded value came from the command line or the environment" in replayed.stderr


def test_the_rule_that_a_miss_prints_cures_the_run_already_recorded(playhead, origin):
    def request(host):
        return post(f"{origin.url}/ask", json={"prompt": f"You run on {host} today."})

    recorded = playhead.record(send, request("web-1"))
    missed = playhead.replay(send, request("laptop"), code=DIVERGED)
    rule = re.search(r"add to playhead\.toml:\n((?:    .*\n)+)", missed.stderr)[1]
    (playhead.cwd / "playhead.toml").write_text(textwrap.dedent(rule))

    cured = playhead.replay(send, request("laptop"))

    assert cured.stdout == recorded.stdout
    assert "rule, web-1 → laptop" in cured.stderr


def test_an_extra_call_to_an_unknown_host_is_a_miss_until_a_rule_ignores_it(playhead, origin):
    wanted, extra = f"{origin.url}/a", "https://metrics.test/ping"
    playhead.record(send, wanted, post(f"{origin.url}/v1/traces", json={"resourceSpans": [1]}))

    missed = playhead.replay(send, extra, wanted, code=DIVERGED)
    (playhead.cwd / "playhead.toml").write_text('[[ignore]]\nstep = "host:metrics.test"')
    ignored = playhead.replay(send, extra, wanted, post(f"{origin.url}/v1/traces", json={"resourceSpans": [2]}))

    assert answers(missed, "status") == [422, 200]
    assert 'step = "host:metrics.test"' in missed.stderr
    assert answers(ignored, "status") == [200, 200, 200]
    assert "1 exact, 2 ignored" in ignored.stderr


def test_partial_forgives_unplayed_steps_but_no_miss_and_a_flag_beats_the_file(playhead, origin):
    playhead.record(send, f"{origin.url}/a", f"{origin.url}/b")
    (playhead.cwd / "pyproject.toml").write_text("[tool.playhead]\npartial = true")

    assert "1 exact, 1 skipped" in playhead.replay(send, f"{origin.url}/b").stderr
    playhead.replay(send, f"{origin.url}/b", options=["--no-partial"], code=DIVERGED)
    playhead.replay(send, f"{origin.url}/c", options=["--partial"], code=DIVERGED)


def test_a_secret_declared_later_stops_counting_in_an_old_run(playhead, origin):
    playhead.record(send, post(f"{origin.url}/door", json={"door_code": "1111"}))
    (playhead.cwd / "playhead.toml").write_text('[secrets]\nfields = ["door_code"]')

    replayed = playhead.replay(send, post(f"{origin.url}/door", json={"door_code": "2222"}))

    assert answers(replayed, "status") == [200]


def test_a_wrong_rule_stops_the_command_before_the_agent_runs(playhead):
    (playhead.cwd / "playhead.toml").write_text("[[volatile]]\npattern = '('")

    refused = playhead.record(["echo", "ran"], code=FAILED)

    assert refused.stdout == ""
    assert "playhead.toml:2: volatile.pattern" in refused.stderr


def fan_out_in_threads(url, names):
    with httpx.Client() as client, ThreadPoolExecutor(len(names)) as pool:
        futures = [pool.submit(client.get, f"{url}/{name}") for name in names]
        results = [future.result().text for future in as_completed(futures)]
        print(results, client.post(f"{url}/next", json=results).status_code)


async def fan_out_in_tasks(url, names):
    async with httpx.AsyncClient(http2=True) as client:
        results = [(await each).text for each in asyncio.as_completed([client.get(f"{url}/{name}") for name in names])]
        print(results, (await client.post(f"{url}/next", json=results)).status_code)


@pytest.mark.parametrize("agent", [fan_out_in_threads, fan_out_in_tasks])
def test_a_fan_out_completes_in_recorded_order(playhead, origin, agent):
    order = "dbfaec"
    for place, name in enumerate(order):
        all_have_come = then(origin.opens(name), *map(origin.gate, order))
        answer = stream(name.encode()) if place % 2 else whole(name)
        origin.on(f"/{name}", then(all_have_come, pause(0.1 + 0.2 * place), answer))

    recorded = playhead.roundtrip(agent, origin.url, sorted(order))

    assert recorded.lines == [f"{list(order)} 200"]


def test_an_event_on_a_long_lived_stream_waits_for_the_call_that_caused_it(playhead, origin):
    async def agent(url):
        async def listen(client):
            async with client.stream("GET", f"{url}/events") as events:
                async for line in events.aiter_lines():
                    if line:
                        print(line)

        async with httpx.AsyncClient() as client:
            listening = asyncio.create_task(listen(client))
            await asyncio.sleep(0.5)
            print("calling")
            await client.get(f"{url}/open/called")
            await listening

    origin.on("/events", stream(origin.gate("called"), b"data: done\n\n"))

    assert playhead.roundtrip(agent, origin.url).lines == ["calling", "data: done"]


def test_a_mutating_request_may_not_swap_with_a_read(playhead, origin):
    write, read = post(f"{origin.url}/orders"), f"{origin.url}/balance"
    playhead.record(send, write, read)
    (playhead.cwd / "playhead.toml").write_text('[[mutates]]\nstep = "POST */orders"')

    assert answers(playhead.replay(send, read, write, code=DIVERGED), "miss") == [False, True]


def test_a_miss_names_the_pin_that_changed(playhead, origin):
    playhead.record(["curl", "-s", f"{origin.url}/a?n=1"])

    missed = playhead.replay([sys.executable, "-c", f"import httpx; httpx.get('{origin.url}/a?n=2')"], code=DIVERGED)

    assert "Changed since the recording: command curl -s" in missed.stderr
