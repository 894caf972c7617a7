import asyncio

import httpx

from tests.harness.agents import answers, send, send_over_http2
from tests.harness.origin import fresh, stream, then


def test_streams_multiplexed_on_one_connection_are_kept_apart(playhead, origin):
    async def agent(url):
        async with httpx.AsyncClient(http2=True, timeout=30) as client:
            responses = [await client.get(f"{url}/connect")]
            responses += await asyncio.gather(*(client.get(f"{url}/{number}") for number in range(12)))
        print(len({id(response.extensions["network_stream"]) for response in responses}), "connection")
        for response in responses[1:]:
            print(response.http_version, response.text)

    # Each stream ends only after the next has begun, and the first waits for the last: all are open at once.
    for number in range(12):
        parts = [b"%d began, " % number, origin.opens(str(number)), origin.gate(str((number + 1) % 12))]
        origin.on(f"/{number}", stream(*parts, origin.gate("11"), b"%d ended" % number))

    recorded = playhead.roundtrip(agent, origin.url)

    assert recorded.lines == ["1 connection", *(f"HTTP/2 {number} began, {number} ended" for number in range(12))]
    assert {request.http_version for request in origin.requests} == {"HTTP/2"}


def test_an_http2_client_makes_parallel_calls_to_an_origin_that_has_only_http1(playhead, make_origin):
    async def agent(url):
        async with httpx.AsyncClient(http2=True, timeout=30) as client:
            await client.get(f"{url}/connect")
            calls = [client.post(f"{url}/{number}", json={"n": number}) for number in range(8)]
            for response in await asyncio.gather(*calls):
                print(response.status_code, response.text)

    origin = make_origin(http2=False)
    for number in range(8):
        origin.on(f"/{number}", then(origin.opens(str(number)), *(origin.gate(str(n)) for n in range(8)), fresh))

    recorded = playhead.roundtrip(agent, origin.url)

    assert [line.split()[0] for line in recorded.lines] == ["200"] * 8
    assert sorted(request.json()["n"] for request in origin.requests[1:]) == list(range(8))
    assert {request.header("host") for request in origin.requests} == {origin.address}


def test_a_run_replays_over_the_other_version_of_http(playhead, origin):
    origin.on("/events", stream(b"data: 1\n\n", b"data: 2\n\n"))
    requests = [f"{origin.url}/events", {"method": "POST", "url": f"{origin.url}/orders", "json": {"sell": 1}}]

    for recorder, replayer in [(send, send_over_http2), (send_over_http2, send)]:
        recorded = playhead.record(recorder, *requests)
        assert playhead.replay(replayer, *requests).stdout == recorded.stdout
        assert answers(recorded, "status") == [200, 200]
