import base64
import json
import uuid

from playhead_proxy.match.ids import renamed
from playhead_proxy.model import Chunk, Response
from playhead_proxy.wire import streams
from tests.unit.match.pairs import A, B, streamed


def reply(body, headers=()):
    return Response(
        200, headers, tuple(Chunk(n, body[start : start + 9]) for n, start in enumerate(range(0, len(body), 9)))
    )


def test_a_renamed_id_is_replaced_in_headers_and_in_every_spelling_across_chunks():
    def text(id):
        return f"{id} {id.upper()} {uuid.UUID(id).hex}".encode()

    result = renamed(reply(text(A), (("location", f"/jobs/{A}"),)), {A: B}, {})
    assert (result.body, result.headers) == (text(B), (("location", f"/jobs/{B}"),))


def test_a_short_id_is_not_replaced_inside_a_longer_number():
    result = renamed(reply(b"job 123456, amount 91234567"), {"123456": "ab12cd"}, {})
    assert result.body == b"job ab12cd, amount 91234567"


def test_an_id_that_a_model_streams_in_pieces_is_replaced():
    result = renamed(reply(streamed("See ", A[:5], A[5:30], A[30:] + ".")), {A: B}, {})
    events = [json.loads(line[6:]) for line in result.body.splitlines() if line]
    assert "".join(event["choices"][0]["delta"]["content"] for event in events) == f"See {B}."


def test_an_id_in_pieces_in_aws_frames_is_replaced_and_the_frames_stay_valid():
    def frame(text):
        wrapped = base64.b64encode(json.dumps({"delta": {"text": text}}).encode()).decode()
        return streams.build_aws_frame({":event-type": "chunk"}, json.dumps({"bytes": wrapped}).encode())

    result = renamed(reply(frame(A[:20]) + frame(A[20:])), {A: B}, {})
    events = [
        json.loads(base64.b64decode(json.loads(each.payload)["bytes"])) for each in streams.aws_frames(result.body)
    ]
    assert [event["delta"]["text"] for event in events] == [B, ""]


def test_only_the_json_rpc_envelope_gets_the_new_id():
    def events(id, token):
        messages = [
            {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": token}},
            {"jsonrpc": "2.0", "id": 3, "method": "sampling/createMessage"},
            {"jsonrpc": "2.0", "result": {"id": 3, "text": '{"id": 3}'}, "id": id},
        ]
        return "".join(f"event: message\r\ndata: {json.dumps(each)}\r\n\r\n" for each in messages).encode()

    result = renamed(reply(events(3, 3)), {}, {("id", "3"): '"req-12"', ("progressToken", "3"): "12"})
    assert result.body == events("req-12", 12)
