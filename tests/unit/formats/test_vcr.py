import base64
import gzip
import json
import zlib
from itertools import pairwise

import brotli
import pytest
import yaml

from playhead_proxy.model import FailureKind, Kind, Pins, Request, Status, header
from playhead_proxy.wire.codings import zstd
from tests.unit.formats.samples_of_others import REPLY, URL, cassette, interaction, only, read, seen_by_a_client

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}
UPLOAD = b'--b1\r\nContent-Disposition: form-data; name="file"\r\n\r\n\x89PNG\r\n--b1--\r\n'
MASK = "**REDACTED**"


def test_a_cassette_becomes_a_complete_run_whose_steps_follow_one_another(tmp_path):
    dated = [interaction(headers={"Date": [f"Sat, 01 Mar 2025 12:00:{second} GMT"]}) for second in (10, 10, "05", 30)]
    recording = read(tmp_path, cassette(*dated), "refund.yaml")
    assert (recording.run.name, recording.run.status) == ("refund", Status.COMPLETE)
    assert (recording.run.pins, recording.run.started) == (Pins(imported="vcrpy"), 1740830410)
    assert {(step.kind, step.name) for step in recording.steps} == {(Kind.HTTP, "POST api.example.test/v1/chat")}
    assert all(one.started < one.outcome.ended < other.started for one, other in pairwise(recording.steps))


def test_a_url_is_taken_as_a_client_sends_it(tmp_path):
    step = only(tmp_path, cassette(interaction({"uri": "http://me:pw@Bücher.test:8080/a b/é?x=%2F#stream"})))
    assert step.input.url == "http://xn--bcher-kva.test:8080/a%20b/%C3%A9?x=%2F"


@pytest.mark.parametrize(
    "stored",
    [{"X-A": ["1", "two"]}, {"X-A": [1, b"two"]}, ["X-A: 1\r\n", "X-A: two\r\n"], [["X-A", "1"], ["X-A", "two"]]],
)
def test_headers_are_read_in_each_of_their_shapes(tmp_path, stored):
    assert only(tmp_path, cassette(interaction({"headers": stored}))).input.headers == (("X-A", "1"), ("X-A", "two"))


@pytest.mark.parametrize("mask", [MASK, "XXX", "ACCEPT-XXX", "DUMMY", "<API_KEY>", "[FILTERED]", "Bearer ****"])
def test_a_masked_header_is_dropped(tmp_path, mask):
    headers = {"Accept": [mask], "X-Model": ["dummy-model"], "Host": ["scrubbed.test"]}
    assert only(tmp_path, cassette(interaction({"headers": headers}))).input.headers == (("X-Model", "dummy-model"),)


@pytest.mark.parametrize("coding", PACKERS)
@pytest.mark.parametrize("packed", [True, False], ids=["still-compressed", "header-is-stale"])
@pytest.mark.parametrize("masked", [True, False], ids=["masked", "named"])
def test_a_reply_agrees_with_its_coding_and_length(tmp_path, coding, packed, masked):
    headers = {"Content-Encoding": [MASK if masked else coding], "Content-Length": [MASK if masked else "7"]}
    body = {"string": PACKERS[coding](REPLY) if packed else REPLY}
    step = only(tmp_path, cassette(interaction(body=body, headers=headers)))
    assert step.outcome.result.body == seen_by_a_client(step) == REPLY


def test_a_compressed_download_stays_compressed(tmp_path):
    packed = gzip.compress(REPLY)
    stored = interaction(body={"string": packed}, headers={"Content-Type": ["application/gzip"]})
    assert seen_by_a_client(only(tmp_path, cassette(stored))) == packed


def test_a_compressed_request_is_decoded(tmp_path):
    asked = {"body": gzip.compress(b'{"q": 1}'), "headers": {"Content-Encoding": ["gzip"]}}
    assert only(tmp_path, cassette(interaction(asked))).input.body == b'{"q": 1}'


def test_a_parsed_body_is_json_again_with_a_length_that_agrees(tmp_path):
    parsed = {"day": "2025-03-01", "text": "1e5", "no": "no", "big": 10**30, "small": 1e-7, "200": None, "on": True}
    stored = interaction({"parsed_body": parsed}, parsed_body=parsed, headers={"content-length": ["3"]})
    del stored["request"]["body"], stored["response"]["body"]
    step = only(tmp_path, cassette(stored))
    assert json.loads(step.input.body) == json.loads(seen_by_a_client(step)) == parsed


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (REPLY, "application/json"),
        (b": hello\n\ndata: {}\n\n", "text/event-stream; charset=utf-8"),
        (b'{"a": 1}\n{"a": 2}\n', "application/x-ndjson"),
        (bytes(8) + zlib.crc32(bytes(8)).to_bytes(4) + bytes(4), "application/vnd.amazon.eventstream"),
        (b"\x89PNG", "application/octet-stream"),
    ],
)
def test_a_masked_reply_gets_the_type_of_its_body(tmp_path, body, content_type):
    step = only(tmp_path, cassette(interaction(body={"string": body}, headers={"Content-Type": MASK})))
    assert header(step.outcome.result.headers, "content-type") == content_type


@pytest.mark.parametrize("stored", [UPLOAD, base64.b64encode(UPLOAD).decode()], ids=["binary", "unmarked-base64"])
def test_an_upload_gets_its_bytes_and_boundary_back(tmp_path, stored):
    request = only(tmp_path, cassette(interaction({"body": stored, "headers": {"Content-Type": [MASK]}}))).input
    assert (request.body, header(request.headers, "content-type")) == (UPLOAD, "multipart/form-data; boundary=b1")


def test_a_body_that_was_sent_in_base64_stays_so(tmp_path):
    asked = {"body": "/9j/4AAQ"[::-1], "headers": {"Content-Length": ["8"]}}
    assert only(tmp_path, cassette(interaction(asked))).input.body == b"QAA4/j9/"


def test_harmless_python_tags_are_plain_data(tmp_path):
    step = only(
        tmp_path,
        f"""
interactions:
- request:
    body: !!python/object/new:_io.BytesIO
      state: !!python/tuple [!!binary aGk=, 0, null]
    headers:
      ? !!python/object/new:multidict._multidict.istr [Accept]
      : [!!python/unicode 'text/plain']
    method: !!python/str PUT
    uri: {URL}
  response: {{body: {{string: !!python/unicode ok}}, status: {{code: 200, message: OK}}}}
version: 1
""",
    )
    assert step.input == Request(
        "PUT", "https", "api.example.test", 443, "/v1/chat", (("Accept", "text/plain"),), b"hi"
    )


def test_half_a_surrogate_pair_does_not_stop_the_import(tmp_path):
    step = only(tmp_path, cassette(interaction(parsed_body={"cut": "\ud83d"})))
    assert step.outcome.result.body == b'{"cut": "\\ud83d"}'


def test_status_zero_is_a_failure(tmp_path):
    outcome = only(tmp_path, cassette(interaction(status={"code": 0, "message": ""}))).outcome
    assert (outcome.result, outcome.failure.kind) == (None, FailureKind.RESET)


ASKED, ANSWERED = interaction().values()
RUBY = {
    "request": ASKED | {"method": "post", "body": {"encoding": "UTF-8", "string": '{"q": 1}'}},
    "response": ANSWERED | {"body": {"encoding": "ASCII-8BIT", "base64_string": base64.encodebytes(REPLY).decode()}},
}
NOCK = {"scope": "https://api.example.test:443", "method": "POST", "path": "/v1/chat", "body": {"q": 1}, "status": 200}
HTTPX = {"content": REPLY.decode(), "status_code": 200, "http_version": "HTTP/2", "headers": {"content-encoding": "br"}}
GO = {"request": {"body": '{"q": 1}', "method": "POST", "url": URL}, "response": {"body": REPLY.decode(), "code": 200}}
DIALECTS = [
    ("vcrpy", json.dumps({"interactions": [interaction()]})),
    ("vcrpy", cassette(interaction()).removesuffix("version: 1\n")),
    ("vcrpy", cassette(interaction({"body": {"q": 1}}))),
    ("vcrpy-httpx", cassette({"request": ASKED, "response": HTTPX})),
    ("vcrpy-langchain", yaml.safe_dump({"requests": [ASKED], "responses": [ANSWERED]})),
    ("ruby-vcr", yaml.safe_dump({"http_interactions": [RUBY], "recorded_with": "VCR 6.3.1"})),
    ("betamax", json.dumps({"http_interactions": [RUBY], "recorded_with": "betamax/0.9.0"})),
    ("go-vcr", cassette(GO)),
    ("nock", json.dumps([NOCK | {"response": json.loads(REPLY)}])),
    (
        "nock",
        json.dumps([NOCK | {"response": [gzip.compress(REPLY).hex()], "rawHeaders": ["Content-Encoding", "gzip"]}]),
    ),
]


@pytest.mark.parametrize(("dialect", "text"), DIALECTS, ids=[dialect for dialect, _ in DIALECTS])
def test_each_dialect_gives_the_same_exchange(tmp_path, dialect, text):
    recording = read(tmp_path, text)
    (step,) = recording.steps
    assert recording.run.pins.imported == dialect
    assert (step.input.method, step.input.url, json.loads(step.input.body)) == ("POST", URL, {"q": 1})
    assert (step.outcome.result.status, json.loads(seen_by_a_client(step))) == (200, json.loads(REPLY))


def test_a_reply_whose_body_was_left_out_is_lost_and_not_empty(tmp_path):
    edited = interaction(headers={"Content-Length": ["23"]})
    del edited["response"]["body"]
    assert only(tmp_path, cassette(edited)).outcome.failure.kind is FailureKind.LOST
    edited["request"]["method"] = "HEAD"
    assert only(tmp_path, cassette(edited)).outcome.failure is None


def test_a_reason_cannot_add_a_header_to_its_reply(tmp_path):
    step = only(tmp_path, cassette(interaction(status={"code": 200, "message": "OK\r\nX: y"})))
    assert step.response.reason == "OK  X: y"
