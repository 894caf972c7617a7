"""A recorded run, exported to a real Arize Phoenix. `make test-phoenix` provides it, and a network of its own."""

import json
import socket
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.harness.origin import whole
from tests.harness.process import eventually

PHOENIX = Path(__file__).parents[3] / "build" / "phoenix" / "bin" / "phoenix"
URL = "http://127.0.0.1:6006"
TOOLS = [{"type": "function", "function": {"name": "place_order", "parameters": {"type": "object"}}}]

pytestmark = pytest.mark.timeout(600)


def trade(url):
    import openai

    create = openai.OpenAI().chat.completions.create
    messages = [{"role": "user", "content": "sell 1000"}]
    message = create(model="stand-in", messages=messages, tools=TOOLS).choices[0].message
    call = message.tool_calls[0]
    params = {"name": call.function.name, "arguments": json.loads(call.function.arguments)}
    filled = httpx.post(f"{url}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    httpx.get(f"{url}/receipt")
    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": filled.text}]
    chunks = create(model="stand-in", messages=messages, tools=TOOLS, stream=True)
    print("".join(chunk.choices[0].delta.content or "" for chunk in chunks))


def get(path):
    with suppress(httpx.TransportError):
        response = httpx.get(URL + path, trust_env=False)
        return response if response.status_code == 200 else None


@pytest.fixture
def phoenix(playhead):
    # Phoenix listens for gRPC on every interface, whatever its host is.
    if not PHOENIX.exists() or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("Run these tests with `make test-phoenix`.")
    settings = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_TELEMETRY_ENABLED": "false"}
    server = playhead.spawn([str(PHOENIX), "serve"], env={**settings, "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false"})
    deadline = time.monotonic() + 400
    while not get("/healthz"):
        assert time.monotonic() < deadline and "Traceback" not in server.stderr, server.stderr
        time.sleep(0.5)


def test_phoenix_shows_a_run_as_a_tree_of_llm_and_tool_spans(playhead, provider, origin, phoenix):
    origin.on("/mcp", whole({"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "filled"}]}}))
    origin.on("/receipt", whole(status=404))
    (answer,) = playhead.record(trade, origin.url).lines
    project = {"OTEL_RESOURCE_ATTRIBUTES": "openinference.project.name=desk"}
    playhead.cli("export", "last", "--format", "otlp", "-o", URL, env=project)

    def all_spans():
        response = get("/v1/projects/desk/spans")
        return response and len(found := response.json()["data"]) == 5 and found

    root, *steps = sorted(eventually(all_spans), key=lambda span: span["attributes"].get("playhead.step", 0))
    assert (root["name"], root["span_kind"], root["parent_id"]) == ("trade", "AGENT", None)
    assert {(span["context"]["trace_id"], span["parent_id"]) for span in steps} == {
        (root["context"]["trace_id"], root["context"]["span_id"])
    }
    kinds = [("LLM", "OK"), ("TOOL", "OK"), ("TOOL", "ERROR"), ("LLM", "OK")]
    assert [(span["span_kind"], span["status_code"]) for span in steps] == kinds
    asked, tool, _, told = (span["attributes"] for span in steps)
    assert asked["llm.output_messages.0.message.tool_calls.0.tool_call.function.name"] == "place_order"
    assert (tool["tool.name"], tool["output.value"]) == ("place_order", "filled")
    assert told["llm.input_messages.2.message.role"] == "tool"
    assert told["llm.output_messages.0.message.content"] == answer

    # What Phoenix works out for itself shows that it understood the attributes.
    query = """{ projects(filter: {col: name, value: "desk"}) { edges { node {
        traceCount spans(first: 10) { edges { node { name cumulativeTokenCountTotal numChildSpans } } } } } } }"""
    reply = httpx.post(f"{URL}/graphql", json={"query": query}, trust_env=False).json()
    assert "errors" not in reply, reply
    (desk,) = (edge["node"] for edge in reply["data"]["projects"]["edges"])
    assert desk["traceCount"] == 1
    totals = {"name": "trade", "cumulativeTokenCountTotal": 15, "numChildSpans": 4}
    assert totals in [edge["node"] for edge in desk["spans"]["edges"]]
