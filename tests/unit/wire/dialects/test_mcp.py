import pytest

from playhead_proxy.model import Kind
from playhead_proxy.wire.decoding import decode, kind_of
from playhead_proxy.wire.llm import McpCall
from tests.unit.wire.dialects.exchanges import request, sse, step

CALL = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "add", "arguments": {"a": 1}}}
RESULT = {"content": [{"type": "text", "text": "2"}]}


@pytest.mark.parametrize(
    "reply", [{"id": 7, "result": RESULT}, sse([{"id": 7, "method": "ping"}, {"id": 7, "result": RESULT}])]
)
def test_a_tool_call_is_a_tool_step_with_its_result(reply):
    called = step("/mcp", CALL, reply)
    assert (called.kind, decode(called)) == (Kind.TOOL, McpCall("tools/call", "add", {"a": 1}, RESULT, "2"))


@pytest.mark.parametrize(
    ("reply", "status", "error"),
    [
        ({"id": 7, "result": {**RESULT, "isError": True}}, 200, "2"),
        ({"id": 7, "error": {"code": -32602, "message": "No such tool"}}, 200, "No such tool"),
        ({"id": None, "error": {"message": "No session"}}, 400, "No session"),
        (b"Unauthorized", 401, "Unauthorized"),
        (b"", 202, ""),
    ],
)
def test_each_way_of_failing_sets_the_error(reply, status, error):
    assert decode(step("/mcp", CALL, reply, status)).error == error


def test_a_large_call_is_known_with_its_envelope_on_either_side():
    params = {"params": {"name": "save", "arguments": {"text": "x" * 200_000}}}
    for body in (CALL | params, {"method": "tools/call", **params, "jsonrpc": "2.0"}, params | CALL | params):
        assert kind_of(request("/mcp", body)) is Kind.TOOL


def test_other_methods_decode_but_are_not_tools():
    listing = step("/mcp", CALL | {"method": "tools/list"}, {"id": 7, "result": {"tools": []}})
    assert (listing.kind, decode(listing).result) == (Kind.HTTP, {"tools": []})


@pytest.mark.parametrize("body", [CALL | {"method": "message/send"}, {"logged": CALL}])
def test_another_protocol_or_a_quoted_call_is_not_mcp(body):
    other = step("/rpc", body, {})
    assert (other.kind, decode(other)) == (Kind.HTTP, None)
