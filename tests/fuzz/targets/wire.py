"""What arrives from a client or an origin."""

import gzip
import json
import zlib
from contextlib import suppress
from dataclasses import asdict, replace

from playhead_proxy.match.canonical import canonical
from playhead_proxy.model import Chunk, Kind, Outcome, Request, Response
from playhead_proxy.redact import Declared, Redactor
from playhead_proxy.wire import aspects, codings, decoding, multipart, streams
from playhead_proxy.wire.decoding import events_of
from playhead_proxy.wire.edits import Edit
from tests.fuzz.target import as_bytes, as_json, chunked, target
from tests.unit.wire.dialects import exchanges
from tests.unit.wire.dialects.samples import SAMPLES

_LIMIT = 1 << 20
_CODINGS = ("gzip", "deflate", "br", "zstd", "gzip, br", "aws-chunked")
_REPLIES = [sample.step.outcome.result.body for sample in SAMPLES.values()]
_FRAMINGS = (exchanges.sse, exchanges.lines, exchanges.encoded, exchanges.invoke_frames, exchanges.converse_frames)
_OTHER_CALLS = [
    ["/mcp", {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "f"}}, [{"id": 7, "result": {}}]],
    ["/v1/embeddings", {"input": [[1, 2]]}, [{"data": [{"embedding": [0.5]}]}]],
    ["/v1/chat", {"model": "m", "message": "Hi"}, [{"event_type": "x", "response": {"text": "y"}}]],
    ["/model/m/invoke", {"inputText": "Hi"}, [{"results": [{"outputText": "y"}]}]],
]


def _reply(pieces) -> Response:
    return Response(200, (), tuple(Chunk(0.0, piece) for piece in pieces))


@target([b"\xef\xbb\xbf: ping\r\nevent: a\r\ndata: 1\r\ndata\r\n\r\nid: 2\rdata:  x\r\r", *_REPLIES[:4]])
def server_sent_events(data):
    events = list(streams.sse_events(data))
    written = "".join(
        f"event: {event.name}\n" + "".join(f"data: {line}\n" for line in event.data.split("\n")) + "\n"
        for event in events
    )
    for line_end in ("\n", "\r\n", "\r"):
        assert list(streams.sse_events(written.replace("\n", line_end).encode())) == events


@target([b"\x01a\x00\x01b\x04\0\0\0\x07\x01c\x07\0\x02hi\x01d\x09" + bytes(16), *_REPLIES])
def event_stream(data):
    frames = list(streams.aws_frames(data))
    assert data.startswith(b"".join(streams.build_aws_frame(frame.raw_headers, frame.payload) for frame in frames))
    # No mutation guesses a checksum, so the data also goes inside frames that have the right ones.
    for body in (streams.build_aws_frame(data, b"{}"), streams.build_aws_frame({":event-type": "chunk"}, data)):
        assert [frame.end for frame in streams.aws_frames(body + body[:-1])] in ([], [len(body)])
        events_of(_reply([body]))
        assert streams.edited(_reply([body, body]), lambda text: []).body == body * 2


@target(_REPLIES, rounds=100)
def streamed_replies(data):
    def find(text):
        return [Edit(at, at + 2, b"##") for at in [text.find(b"ll")] if at >= 0]

    whole, cut = _reply([data]), _reply(chunked(data))
    assert repr([each.raw for each in events_of(whole).events]) == repr([each.raw for each in events_of(cut).events])
    assert streams.edited(whole, find).body == streams.edited(cut, find).body
    assert Redactor({}).response(whole).body == Redactor({}).response(cut).body


@target(
    [
        b'multipart/form-data; boundary="b"\n--b\r\nContent-Disposition: form-data; name="f"; filename="a\\"b"\r\n'
        b"Content-Type: application/json\r\n\r\n{}\r\n--b \r\nA: b\r\n c\r\n\r\n--b\r\n\r\nx\r\n--b--\r\n"
    ]
)
def multipart_bodies(data):
    head, _, body = data.partition(b"\n")
    content_type = head.decode("latin-1")
    canonical("", Request("POST", "https", "api.test", 443, "/", (("content-type", content_type),), body), Declared())
    try:
        parts = multipart.parse(body, content_type)
    except ValueError:
        return
    boundary = f"{zlib.crc32(data):x}" * 4
    heads = ("".join(f"{name}: {value}\r\n" for name, value in part.headers) for part in parts)
    written = b"".join(
        f"--{boundary}\r\n{lines}\r\n".encode("latin-1") + part.data + b"\r\n"
        for lines, part in zip(heads, parts, strict=True)
    )
    assert multipart.parse(written + f"--{boundary}--".encode(), f"multipart/mixed; boundary={boundary}") == parts


@target(
    [
        *(bytes([n]) + codings.encode([_REPLIES[0]], name, whole=True)[0] for n, name in enumerate(_CODINGS[:-1])),
        b"\0" + gzip.compress(b"one", mtime=0) + gzip.compress(b"two", mtime=0) + b"\r\n",
        b"\1" + zlib.compress(b"bare", wbits=-15),
        b"\5" + b"2;chunk-signature=ab\r\nhi\r\n0\r\n\r\n",
    ]
)
def content_codings(data):
    coding, body = _CODINGS[sum(data[:1]) % len(_CODINGS)], data[1:]

    def content(pieces):
        with suppress(codings.Undecodable, codings.TooLarge):
            return b"".join(codings.decode(pieces, coding, _LIMIT))

    whole, salvaged = content([body]), codings.salvage(body, coding, _LIMIT)
    assert content(chunked(body)) == whole
    if coding == "aws-chunked":
        return
    if whole:
        assert salvaged.content == whole
        decoder = codings.Decoder(coding)
        assert b"".join(decoder.feed(piece, _LIMIT) for piece in chunked(body)) == whole
    for is_whole in (True, False):
        assert content(codings.encode(chunked(body), coding, whole=is_whole)) == body


@target([*([sample.url, sample.body, sample.events] for sample in SAMPLES.values()), *_OTHER_CALLS], rounds=100)
def dialect_decoders(data):
    match as_json(data):
        case [str(path), body, list(events)]:
            request = Request("POST", "https", "api.test", 443, path, (), json.dumps(body).encode())
        case _:
            return
    aspects.set_aside({"path": path, "body": body}, aspects.ASPECTS)
    for framed in _FRAMINGS:
        try:
            reply = framed([event for event in events if isinstance(event, dict)])
        except UnicodeEncodeError:
            reply = as_bytes(events)
        for status in (200, 400):
            outcome = Outcome(1.0, replace(_reply([reply]), status=status))
            step = replace(exchanges.step("/", b""), kind=decoding.kind_of(request), input=request, outcome=outcome)
            call = decoding.decode(step)
            if step.kind is Kind.LLM:
                assert decoding.answer_of(step).answer == call.answer
            json.dumps(call and asdict(call), allow_nan=False)
