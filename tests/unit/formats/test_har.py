import base64
import gzip
import json
from dataclasses import replace

import brotli
import pytest

from playhead_proxy.formats import har
from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Kind,
    Message,
    Outcome,
    Recording,
    Request,
    Response,
    Run,
    Step,
    Value,
    header,
)
from playhead_proxy.wire import multipart
from playhead_proxy.wire.bodies import on_the_wire
from tests.unit.formats.samples_of_others import REPLY, archive, entry, essence, named, only, read, seen_by_a_client

NOON = 1740830400


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def in_pieces(data: bytes, spell) -> str:
    return json.dumps([spell(data[:7]), spell(data[7:])])


@pytest.mark.parametrize(
    ("coding", "content"),
    [
        ("gzip", {"text": REPLY.decode()}),
        ("br", {"text": b64(REPLY), "encoding": "base64"}),
        ("gzip", {"text": b64(gzip.compress(REPLY)), "encoding": "base64"}),
        ("gzip", {"text": in_pieces(gzip.compress(REPLY), b64), "encoding": "base64"}),
        ("br", {"text": in_pieces(brotli.compress(REPLY), b64), "encoding": "base64"}),
        ("gzip", {"text": in_pieces(gzip.compress(REPLY), bytes.hex), "_isBinary": True}),
        ("gzip", {"text": in_pieces(gzip.compress(REPLY), bytes.hex)}),
        ("identity", {"text": REPLY.hex(), "_isBinary": True}),
    ],
)
def test_each_spelling_of_a_body_replays_as_the_original(tmp_path, coding, content):
    stored = entry(response={"headers": named(content_encoding=coding), "content": content})
    step = only(tmp_path, archive(stored, creator="Polly.JS"))
    assert step.outcome.result.body == seen_by_a_client(step) == REPLY


def test_a_reply_that_is_a_list_of_strings_is_not_taken_for_chunks(tmp_path):
    stored = entry(response={"headers": named(content_encoding="gzip"), "content": {"text": '["cafe", "beef"]'}})
    assert seen_by_a_client(only(tmp_path, archive(stored))) == b'["cafe", "beef"]'


def test_text_goes_back_into_its_character_set(tmp_path):
    stored = entry(response={"headers": named(content_type="text/plain; charset=ISO-8859-1"), "content": {"text": "é"}})
    assert seen_by_a_client(only(tmp_path, archive(stored))) == b"\xe9"


def test_a_reply_to_head_keeps_its_length_and_has_no_body(tmp_path):
    stored = entry({"method": "HEAD"}, {"headers": named(content_length="4711"), "content": {"size": 4711}})
    step = only(tmp_path, archive(stored))
    sent = on_the_wire(step.input, step.outcome.result, whole=True)
    assert (header(sent.headers, "content-length"), sent.body, step.outcome.failure) == ("4711", b"", None)


@pytest.mark.parametrize(
    ("response", "failure"),
    [
        ({"content": {"size": 12}}, FailureKind.LOST),
        ({"content": {"size": 12, "text": ""}}, FailureKind.LOST),
        ({"content": {"size": -1}}, FailureKind.LOST),
        ({"content": {"size": 0}, "headers": named(content_length="12")}, FailureKind.LOST),
        ({"content": {"size": 2 << 20, "text": "x" * (1 << 20)}}, FailureKind.LOST),
        ({"content": {"size": 0}}, None),
        ({"content": {"size": 12}, "status": 302}, None),
        ({"status": 0}, FailureKind.RESET),
        ({"status": -1}, FailureKind.RESET),
        ({"status": 0, "_error": "net::ERR_NAME_NOT_RESOLVED"}, FailureKind.UNREACHABLE),
        ({"status": 101}, FailureKind.LOST),
    ],
)
def test_what_the_file_does_not_hold_is_never_an_empty_reply(tmp_path, response, failure):
    found = only(tmp_path, archive(entry(response=response))).outcome.failure
    assert (found and found.kind) == failure


def test_entries_keep_their_times_and_are_ordered_by_them(tmp_path):
    later = entry({"method": "PUT"}, startedDateTime="2025-03-01T13:00:00.100+01:00")
    first, second = read(tmp_path, archive(later, entry())).steps
    assert (first.started, second.input.method) == (NOON, "PUT")
    times = second.started - NOON, first.outcome.result.at, first.outcome.ended - NOON
    assert times == pytest.approx((0.1, 0.2, 0.3), abs=1e-5)


def test_what_no_origin_saw_is_left_out(tmp_path):
    pseudo = entry({"headers": named(**{":authority": "api.example.test", "accept": "*/*"})})
    others = entry({"url": "data:text/plain,hi"}), entry({"method": "CONNECT", "url": "api.example.test:443"})
    assert only(tmp_path, archive(*others, pseudo)).input.headers == (("accept", "*/*"),)


def test_a_form_is_put_together_from_its_params(tmp_path):
    params = [{"name": "q", "value": "a&b"}, {"name": "f", "value": "x", "fileName": "f.txt"}]
    form, upload = (
        only(tmp_path, archive(entry({"method": "POST", "postData": {"mimeType": media, "params": params}}))).input
        for media in ("application/x-www-form-urlencoded", "multipart/form-data")
    )
    assert form.body == b"q=a%26b&f=x"
    parts = multipart.parse(upload.body, header(upload.headers, "content-type"))
    assert [(part.name, part.filename, part.data) for part in parts] == [("q", None, b"a&b"), ("f", "f.txt", b"x")]


def test_websocket_messages_are_read_as_chrome_writes_them(tmp_path):
    frames = [
        {"type": "send", "time": NOON + 1, "opcode": 1, "data": "hi"},
        {"type": "receive", "time": NOON + 2, "opcode": 2, "data": b64(b"\xff")},
    ]
    step = only(
        tmp_path, archive(entry({"url": "wss://api.example.test/"}, {"status": 101}, _webSocketMessages=frames))
    )
    assert step.outcome.result.messages == (Message(1, True, True, b"hi"), Message(2, False, False, b"\xff"))
    assert (step.input.scheme, step.outcome.ended, step.outcome.failure) == ("https", NOON + 2, None)


@pytest.fixture
def recording() -> Recording:
    binary = (("Content-Type", "application/octet-stream"),)
    request = Request("POST", "https", "::1", 8443, "/a?b=%20&c", binary, b"\xff\x00")
    reply = Response(200, binary, (Chunk(0.5, b"\x00\xfe"),), "OK", 0.25, trailers=(("grpc-status", "0"),))
    messages = Message(0.5, True, True, "é".encode()), Message(0.75, False, False, b"\x00")
    outcomes = [
        (reply, None),
        (replace(reply, headers=(("Content-Encoding", "br"),), chunks=(Chunk(1, REPLY),), coding="br"), None),
        (reply, Failure(FailureKind.CUT, "the origin hung up")),
        (None, Failure(FailureKind.UNREACHABLE, "no route")),
        (Response(101, messages=messages, close=Close(1, False, 4000, "bye")), None),
    ]
    steps = [
        Step(str(n), Kind.HTTP, "POST [::1]:8443/a", NOON + 2 * n, request, Outcome(NOON + 2 * n + 1, *outcome))
        for n, outcome in enumerate(outcomes)
    ]
    call = Step("call", Kind.TOOL, "search", NOON + 20, Call({}), Outcome(NOON + 21, Value()))
    return Recording(Run("run", "sample", NOON), [*steps, call])


def test_an_exported_run_is_read_back_without_its_calls(tmp_path, recording):
    back = read(tmp_path, har.dump(recording))
    assert essence(back) == essence(recording)
    assert [(step.started, step.outcome.ended) for step in back.steps] == [
        (step.started, step.outcome.ended) for step in recording.steps[:-1]
    ]
    was, now = recording.steps[4].outcome.result, back.steps[4].outcome.result
    assert (now.messages, now.close) == (was.messages, was.close)


def test_an_export_has_every_field_that_har_requires(recording):
    shared = {"httpVersion", "cookies", "headers", "headersSize", "bodySize"}
    log = json.loads(har.dump(recording))["log"]
    assert (log["version"], set(log["creator"]), len(log["entries"])) == ("1.2", {"name", "version"}, 5)
    for stored in log["entries"]:
        assert stored.keys() >= {"startedDateTime", "cache"}
        assert stored["request"].keys() >= shared | {"method", "url", "queryString"}
        assert stored["response"].keys() >= shared | {"status", "statusText", "redirectURL"}
        assert stored["response"]["content"].keys() >= {"size", "mimeType"}
        assert stored["time"] == sum(stored["timings"][phase] for phase in ("send", "wait", "receive"))


@pytest.mark.parametrize("spelling", [{"opcode": "1"}, {"time": 1_740_830_402_000}, {"time": "1740830402"}], ids=str)
def test_a_websocket_message_is_read_with_numbers_as_text_or_times_in_milliseconds(tmp_path, spelling):
    frame = {"type": "send", "time": 1_740_830_402, "opcode": 1, "data": "hi"} | spelling
    step = only(tmp_path, archive(entry({}, {"status": 101}, _webSocketMessages=[frame])))
    assert step.response.messages == (Message(2.0, True, True, b"hi"),)
