"""A changed input never silently gets the old answer, and a failure replays as that failure."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.harness.agents import answers, post, send, send_over_http2
from tests.harness.origin import reset, stream, whole
from tests.harness.playhead import DIVERGED

JSON = {"Content-Type": "application/json"}


def chat(url, prompt="refund order 1001", description="Refunds an order.", temperature=0.2):
    tools = [{"type": "function", "function": {"name": "refund", "description": description}}]
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}], "tools": tools, "temperature": temperature}
    return post(f"{url}/v1/chat/completions", json=body)


def upload(url, boundary, content):
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return post(f"{url}/files", headers=headers, files={"file": ("ledger.bin", content)}, data={"purpose": "audit"})


def test_each_change_to_a_model_call_is_a_miss_that_names_its_path(playhead, origin):
    origin.on("/v1/chat/completions", whole({"answer": "the-recorded-answer"}))
    changed = {
        "messages[0].content": chat(origin.url, prompt="refund order 1002"),
        "tools[0].function.description": chat(origin.url, description="Cancels an order."),
        "temperature": chat(origin.url, temperature=0.3),
    }
    playhead.record(send, chat(origin.url))
    replayed = playhead.replay(send, *changed.values(), chat(origin.url), code=DIVERGED)

    assert answers(replayed, "status") == [422, 422, 422, 200]
    for path, body in zip(changed, answers(replayed, "body"), strict=False):
        assert path in json.loads(body)["error"]["message"]
        assert path in replayed.stderr
        assert "the-recorded-answer" not in body


def test_whatever_changes_the_meaning_of_a_request_is_a_miss(playhead, origin):
    url = f"{origin.url}/orders"
    pairs = [
        *(
            ({"url": url, "headers": {name: before}}, {"url": url, "headers": {name: after}})
            for name, before, after in [
                ("anthropic-beta", "tools-a", "tools-b"),
                ("Accept", "text/csv", "application/json"),
                ("Range", "bytes=0-9", "bytes=10-19"),
                ("X-Tenant", "acme", "globex"),
            ]
        ),
        ({"method": "PUT", "url": url}, {"method": "DELETE", "url": url}),
        (f"{url}/1", f"{url}/2"),
        (f"{url}?side=buy&side=sell", f"{url}?side=sell&side=buy"),
        (f"{url}?all=1&dry_run=", f"{url}?all=1"),
        (post(url, json={"ids": [1, 2]}), post(url, json={"ids": [2, 1]})),
        (post(url, json={"n": 1}), post(url, json={"n": "1"})),
        (post(url, json={"big": 10**30}), post(url, json={"big": 10**30 + 1})),
        (post(url, data={"shares": "10"}), post(url, data={"shares": "11"})),
        (post(url, content=b"\x00\xfe"), post(url, content=b"\x00\xff")),
        (upload(origin.url, "first", b"\x00\xfe ledger"), upload(origin.url, "first", b"\x00\xff ledger")),
    ]
    recorded, changed = zip(*pairs, strict=True)
    playhead.record(send, *recorded)

    assert answers(playhead.replay(send, *changed, code=DIVERGED), "miss") == [True] * len(pairs)


def test_another_spelling_of_the_same_request_is_served(playhead, origin):
    url = f"{origin.url}/orders"
    compressed = {**JSON, "Content-Encoding": "gzip"}
    pairs = [
        ({"url": url, "headers": {"User-Agent": "agent/1"}}, {"url": url, "headers": {"User-Agent": "agent/2"}}),
        (f"{url}?a=1&b=2", f"{url}?b=2&a=1"),
        (
            post(url, headers=JSON, content='{"a":"é","b":[1,2]}'),
            post(url, headers=JSON, content='{ "b": [1, 2], "a": "\\u00e9" }'),
        ),
        (
            post(url, headers=compressed, content=gzip.compress(b'{"c":3}', mtime=1)),
            post(url, headers=compressed, content=gzip.compress(b'{"c":3}', mtime=2)),
        ),
        (upload(origin.url, "first", b"\x00\xfe ledger"), upload(origin.url, "the-second", b"\x00\xfe ledger")),
    ]
    recorded, respelled = zip(*pairs, strict=True)

    assert playhead.record(send, *recorded).stdout == playhead.replay(send, *respelled).stdout


def test_repeats_of_one_request_are_served_in_recorded_order(playhead, origin):
    origin.on("/retry", whole(status=429), whole(status=503), whole(status=200))
    origin.on("/job", whole("queued"), whole("running"), whole("done"))

    recorded = playhead.roundtrip(send, *[f"{origin.url}/retry", f"{origin.url}/job"] * 3)

    assert answers(recorded, "status")[::2] == [429, 503, 200]
    assert answers(recorded, "body")[1::2] == ["queued", "running", "done"]


def fan_out(url, numbers, threads):
    with httpx.Client(timeout=30) as client, ThreadPoolExecutor(threads) as pool:
        replies = pool.map(lambda number: client.post(f"{url}/work", json={"n": number}).text, numbers)
        print(*sorted(zip(numbers, replies, strict=True)), sep="\n")


def test_concurrent_calls_replayed_in_reverse_order_each_get_their_own_answer(playhead, origin):
    recorded = playhead.record(fan_out, origin.url, list(range(10)), 10)
    replayed = playhead.replay(fan_out, origin.url, list(reversed(range(10))), 10)

    assert replayed.stdout == recorded.stdout


def test_two_hundred_calls_from_eight_threads_are_two_hundred_replayable_steps(playhead, origin):
    playhead.roundtrip(fan_out, origin.url, list(range(200)), 8)

    assert [run["steps"] for run in playhead.runs()] == [200]


@pytest.mark.parametrize("agent", [send, send_over_http2])
def test_a_reset_and_a_cut_stream_replay_as_the_same_failures(playhead, origin, agent):
    origin.on("/flaky", whole("fine"), reset, stream(b"data: 1\n\n", reset), whole("fine again"))

    recorded = playhead.roundtrip(agent, *[f"{origin.url}/flaky"] * 4)

    assert answers(recorded, "status") == [200, None, 200, 200]
    assert answers(recorded, "error") == [None, "dropped", "dropped", None]
    assert answers(recorded, "body") == ["fine", "", "data: 1\n\n", "fine again"]
    assert playhead.failures() == [None, "reset", "cut", None]


def test_a_body_shorter_than_its_length_is_not_replayed_as_a_whole_one(playhead, plain_origin):
    plain_origin.on("/report", stream(b"half", reset, headers={"Content-Length": "8"}))

    recorded = playhead.roundtrip(send, f"{plain_origin.url}/report")

    assert (answers(recorded, "body"), answers(recorded, "error")) == (["half"], ["dropped"])


def test_an_unreachable_or_untrusted_origin_is_a_502_that_names_the_cause(playhead, make_origin, closed_port):
    impostor, misnamed = make_origin(trusted=False), make_origin(host="elsewhere.test")
    urls = [f"http://127.0.0.1:{closed_port}/", f"https://127.0.0.1:{closed_port}/", impostor.url, misnamed.url]

    recorded = playhead.roundtrip(send, *urls)

    assert answers(recorded, "status") == [502] * 4
    for body, cause in zip(
        answers(recorded, "body"), ["connect", "connect", "certificate", "certificate"], strict=True
    ):
        assert cause in body.lower()
    assert impostor.requests == misnamed.requests == []
    assert playhead.failures() == ["unreachable"] * 4


def test_a_miss_tells_the_client_not_to_retry_and_explains_itself_in_three_places(playhead, origin):
    def agent(url):
        response = httpx.get(url)
        print(json.dumps([response.status_code, dict(response.headers), response.reason_phrase, response.json()]))

    playhead.record(agent, f"{origin.url}/orders?shares=1000")
    status, headers, reason, body = json.loads(
        playhead.replay(agent, f"{origin.url}/orders?shares=9000", code=DIVERGED).stdout
    )

    assert (status, headers["x-should-retry"], headers["x-playhead-outcome"]) == (422, "false", "miss")
    for message in (reason, body["message"], body["error"]["message"]):
        assert "1000" in message
        assert "9000" in message


def test_a_step_that_nobody_asked_for_is_a_divergence(playhead, origin):
    playhead.record(send, f"{origin.url}/quote", f"{origin.url}/risk-check")
    replayed = playhead.replay(send, f"{origin.url}/quote", code=DIVERGED)

    assert answers(replayed, "status") == [200]
    assert "/risk-check" in replayed.stderr


def test_a_diverged_replay_is_saved_beside_its_source_which_stays_as_it_was(playhead, origin):
    playhead.record(send, f"{origin.url}/a", options=["--name", "trade"])
    source = playhead.show()
    playhead.replay(send, f"{origin.url}/a", f"{origin.url}/b", code=DIVERGED)

    (saved,) = [run for run in playhead.runs() if run["id"] != source["id"]]
    assert saved["source"] == playhead.show(saved["id"])["source"] == source["id"]
    assert playhead.show("last") == playhead.show("trade") == source


def test_a_signed_chunked_upload_is_matched_on_its_payload(playhead, origin):
    def put(day, signature, *chunks):
        headers = {
            "Authorization": f"AWS4-HMAC-SHA256 Credential=AKID/{day}/eu/s3/aws4_request, Signature={signature * 64}",
            "X-Amz-Date": f"{day}T120000Z",
            "X-Amz-Content-Sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD",
            "Content-Encoding": "aws-chunked",
        }
        body = "".join(f"{len(each):x};chunk-signature={signature * 64}\r\n{each}\r\n" for each in (*chunks, ""))
        return {"method": "PUT", "url": f"{origin.url}/bucket/ledger", "headers": headers, "content": body}

    playhead.record(send, put("20260101", "a", "sell ", "1000"))
    changed, same = put("20260202", "b", "sell ", "9000"), put("20260202", "b", "sell 10", "00")
    assert answers(playhead.replay(send, changed, same, code=DIVERGED), "status") == [422, 200]
