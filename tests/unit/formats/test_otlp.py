import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import otlp
from playhead_proxy.formats.otlp import BATCH_SPANS
from playhead_proxy.model import Kind
from tests.harness.origin import whole
from tests.unit.formats.fixture_samples import answering, asking, call, everything, exchange, recording

ORDER = {"id": "call_1", "type": "function", "function": {"name": "place_order", "arguments": '{"shares": 5}'}}


def spans(run):
    """The spans of the exported file, with their attributes as a mapping."""
    for span in json.loads("".join(otlp.dump(run, {})))["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        values = {each["key"]: each["value"].popitem() for each in span["attributes"]}
        yield SimpleNamespace(
            trace_id=bytes.fromhex(span["traceId"]),
            id=bytes.fromhex(span["spanId"]),
            parent_id=bytes.fromhex(span.get("parentSpanId", "")),
            name=span["name"],
            start=int(span["startTimeUnixNano"]),
            end=int(span["endTimeUnixNano"]),
            attributes={key: int(value) if kind == "intValue" else value for key, (kind, value) in values.items()},
            error=span["status"].get("message", ""),
        )


def spans_in(request):
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


def received(origin):
    return [ExportTraceServiceRequest.FromString(request.body) for request in origin.requests]


def test_a_model_call_is_an_llm_span_with_its_messages_tools_and_tokens():
    tools = [{"type": "function", "function": {"name": "place_order", "parameters": {"type": "object"}}}]
    request = asking("sell 5", tools=tools, temperature=0.5)
    request["messages"].insert(0, {"role": "system", "content": "You trade."})
    request["messages"] += [
        {"role": "assistant", "tool_calls": [ORDER]},
        {"role": "tool", "tool_call_id": "call_1", "content": "filled"},
    ]
    span, root = spans(recording(exchange(request, answering("Once more.", tool_calls=[ORDER]))))
    expected = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "small-1",
        "llm.invocation_parameters": '{"model": "small", "temperature": 0.5}',
        "llm.token_count.prompt": 11,
        "llm.token_count.completion": 4,
        "llm.token_count.total": 15,
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.1.message.content": "sell 5",
        "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "place_order",
        "llm.input_messages.3.message.tool_call_id": "call_1",
        "llm.input_messages.3.message.content": "filled",
        "llm.output_messages.0.message.content": "Once more.",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"shares": 5}',
    }
    assert {name: span.attributes.get(name) for name in expected} == expected
    assert json.loads(span.attributes["llm.tools.0.tool.json_schema"])["function"]["name"] == "place_order"
    assert (root.attributes["input.value"], root.attributes["output.value"]) == ("sell 5", "Once more.")


def test_steps_form_a_tree_under_the_run_with_their_errors():
    *steps, root = spans(everything())
    kinds = [span.attributes["openinference.span.kind"] for span in (root, *steps)]
    assert kinds == ["AGENT", "LLM", "LLM", "TOOL", "TOOL", "RETRIEVER", "TOOL", "TOOL", "TOOL"]
    assert [span.parent_id for span in steps] == [root.id] * 3 + [steps[2].id] + [root.id] * 4
    errors = ["exception: ValueError: too late", "cut: hung up", "the step never ended"]
    assert [span.error for span in steps] == [""] * 5 + errors
    assert (root.parent_id, root.error) == (b"", "the agent exited with code 3")
    assert all(root.start <= span.start <= span.end <= root.end for span in steps)
    assert "/srv/agent" not in root.attributes["metadata"]


def test_an_mcp_call_is_a_tool_span_and_a_retrieval_lists_its_documents():
    asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "quote", "arguments": {"of": "X"}}}
    answered = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "12.5"}]}}
    search = call("search", {}, [{"id": 7, "text": "Fees are low.", "score": 0.5}], kind=Kind.RETRIEVAL)
    tool, retrieval, refused, _ = spans(
        recording(exchange(asked, answered, target="/mcp"), search, exchange(target="/x", status=404))
    )
    said = [tool.attributes[name] for name in ("tool.name", "input.value", "output.value")]
    assert (tool.name, said) == ("quote", ["quote", '{"of": "X"}', "12.5"])
    document = [retrieval.attributes[f"retrieval.documents.0.document.{name}"] for name in ("id", "content", "score")]
    assert document == ["7", "Fees are low.", 0.5]
    assert refused.error == "HTTP 404"


def test_ids_follow_from_the_runs_id():
    def ids(run):
        return {each for span in spans(run) for each in (span.trace_id, span.id)}

    other = replace(everything(), run=replace(everything().run, id="other"))
    assert ids(everything()) == ids(everything())
    assert len(ids(everything()) - ids(other)) == 10


def test_a_long_run_is_sent_in_batches_with_the_users_headers(plain_origin):
    plain_origin.on("/traces", whole())
    environ = {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20abc=, x-team = a", "OTEL_SERVICE_NAME": "desk"}
    otlp.send(recording(*[call("f", {})] * BATCH_SPANS), f"{plain_origin.url}/traces", environ)
    assert [len(spans_in(request)) for request in received(plain_origin)] == [BATCH_SPANS, 1]
    assert {(each.header("authorization"), each.header("x-team")) for each in plain_origin.requests} == {
        ("Bearer abc=", "a")
    }
    assert received(plain_origin)[0].resource_spans[0].resource.attributes[0].value.string_value == "desk"


def test_a_busy_collector_is_asked_again(plain_origin):
    plain_origin.on("/v1/traces", whole(status=503), whole())
    otlp.send(everything(), plain_origin.url, {})
    assert len(plain_origin.requests) == 2


PARTLY = ExportTraceServiceResponse(partial_success=ExportTracePartialSuccess(rejected_spans=2, error_message="old"))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (whole(status=401), "answered 401.*OTEL_EXPORTER_OTLP_HEADERS"),
        (whole(status=302, headers={"Location": "/elsewhere"}), "answered 302"),
        (whole("<html>", headers={"Content-Type": "text/html"}), "a web page"),
        (whole(PARTLY.SerializeToString()), "rejected 2 spans: old"),
    ],
)
def test_a_collector_that_does_not_take_the_spans_is_an_error(plain_origin, answer, cause):
    plain_origin.on("/v1/traces", answer)
    with pytest.raises(PlayheadError, match=cause) as refused:
        otlp.send(everything(), f"{plain_origin.url}/v1/traces?key=private", {})
    assert len(plain_origin.requests) == 1
    assert "private" not in str(refused.value)


def test_a_bad_endpoint_or_header_is_named_without_its_secret(closed_port):
    url = f"http://127.0.0.1:{closed_port}"
    for endpoint, headers, cause in [
        (url, "", "refused"),
        (url, "Bearer private", "NAME=VALUE"),
        (url.replace("//", "//me:private@"), "", "must be a URL"),
    ]:
        with pytest.raises(PlayheadError, match=cause) as refused:
            otlp.send(everything(), endpoint, {"OTEL_EXPORTER_OTLP_HEADERS": headers})
        assert "private" not in str(refused.value)
