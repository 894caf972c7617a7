"""Secrets that do not lie whole in a body: streamed in pieces, still compressed, or in wide characters."""

import gzip
import json
import zlib
from base64 import b64decode

import pytest
from botocore.eventstream import EventStreamBuffer

from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.model import Failure, FailureKind, Message, Outcome
from playhead_proxy.redact import PLACEHOLDER as P
from playhead_proxy.redact import Redactor, neutral
from playhead_proxy.wire import codings
from playhead_proxy.wire import streams as wire_streams
from playhead_proxy.wire.bodies import decoded_request, decoded_response, on_the_wire
from tests.unit.redact import streams
from tests.unit.redact.samples import noise, post, reply, shaped

pytestmark = pytest.mark.usefixtures("bare_placeholders")

SECRET = noise(32)
DIALECTS = [
    streams.openai_text,
    streams.openai_arguments,
    streams.openai_responses,
    streams.anthropic_arguments,
    streams.gemini,
    streams.gemini_array,
    streams.ollama,
    streams.bedrock_converse,
    streams.bedrock_invoke,
]


def streamed_text(response):
    return neutral(json.loads(b'"%s"' % list(wire_streams.texts(response))[-1]))


@pytest.mark.parametrize("size", [1, 7, 45])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_secrets_that_a_model_streams_in_pieces_are_removed(dialect, size):
    def text(known, key, password):
        return json.dumps({"a": f"é {known}", "b": f"use {key}\n", "password": password, "c": "kept"})

    chunks = dialect(streams.split(text(SECRET, shaped()["sk-proj-"], 'a"bc'), size))
    redacted = Redactor({"API_KEY": SECRET}).response(reply(*chunks))
    assert streamed_text(redacted) == text(P, P, P)
    assert len(redacted.chunks) == len(chunks)
    assert Redactor({}).response(redacted) == redacted


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_stream_with_no_secret_is_unchanged(dialect):
    response = reply(*dialect(streams.split('{"max_tokens": 5, "text": "the password is yours to choose"}', 3)))
    assert Redactor({"API_KEY": SECRET}).response(response) == response


def test_boto_reads_the_frames_from_which_a_split_secret_was_removed():
    buffer = EventStreamBuffer()
    chunks = streams.bedrock_invoke(streams.split(f"use {SECRET} now", 5))
    buffer.add_data(Redactor({"API_KEY": SECRET}).response(reply(*chunks)).body)
    events = [json.loads(b64decode(json.loads(frame.payload)["bytes"])) for frame in buffer]
    assert "".join(event["delta"]["text"] for event in events) == f"use {P} now"


def test_a_secret_in_a_sockets_transcript_is_found_between_the_pieces_of_sound():
    events = [
        {"type": f"response.{kind}.delta", "output_index": 0, "delta": delta}
        for piece in streams.split(SECRET, 5)
        for kind, delta in (("audio", "AAAA"), ("audio_transcript", piece))
    ]
    messages = tuple(Message(0, False, True, json.dumps(event).encode()) for event in events)
    redacted = Redactor({"API_KEY": SECRET}).response(reply(messages=messages)).messages
    assert "".join(json.loads(message.data)["delta"] for message in redacted[1::2]) == P
    assert redacted[::2] == messages[::2]


def test_a_failure_does_not_quote_a_header_that_could_not_be_parsed():
    redactor = Redactor({})
    failure = Failure(FailureKind.RESET, f"Invalid header line: b'Set-Cookie session={SECRET}'")
    outcome = http_outcome(http_step(post(), 0, redactor), Outcome(0, None, failure), redactor)
    assert outcome.failure == Failure(FailureKind.RESET, "Invalid header line")


def granted(token):
    return json.dumps({"pad": noise(9000), "access_token": token}).encode()


def replayed(body, *headers):
    asked = post()
    stored = Redactor({}).response(decoded_response(asked, reply(body[:9], body[9:], headers=headers)))
    return on_the_wire(asked, stored, whole=True).body


@pytest.mark.parametrize("header", [("Content-Encoding", "gzip, UTF-8"), ("Transfer-Encoding", "gzip, chunked")])
def test_an_oddly_labelled_body_loses_its_secret_and_still_decodes(header):
    assert gzip.decompress(replayed(gzip.compress(granted(SECRET)), header)) == granted(P)


def test_a_body_with_a_bad_checksum_loses_its_secret_and_still_fails():
    header = ("Content-Encoding", "gzip")
    damaged = gzip.compress(granted(SECRET))[:-8] + bytes(8)
    request = Redactor({}).request(decoded_request(post(damaged, headers=(header,))))
    for body in (replayed(damaged, header), request.body):
        assert codings.salvage(body, "gzip", 10**6).content == granted(P)
        with pytest.raises(zlib.error):
            gzip.decompress(body)


def test_a_damaged_body_with_no_secret_is_kept_byte_for_byte():
    damaged = gzip.compress(granted(None))[:-8] + bytes(8)
    assert replayed(damaged, ("Content-Encoding", "gzip")) == damaged


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_wide_text_loses_its_secret_and_keeps_its_encoding(encoding):
    assert replayed(granted(SECRET).decode().encode(encoding)) == granted(P).decode().encode(encoding)
