"""A run as a tree of spans, with the attributes of the OpenInference semantic conventions.

Ids follow from the run's, so sending it twice gives one trace.
"""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.proto.trace.v1.trace_pb2 import Status as SpanStatus

from playhead_proxy.formats.fixture import syntax
from playhead_proxy.model import FailureKind, Json, Kind, Recording, Request, Response, Status, Step, Value, media_type
from playhead_proxy.text import clip
from playhead_proxy.wire import tagged
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import McpCall, ModelCall, Turn

type Attribute = str | int | float | bool | None
type Pairs = Iterator[tuple[str, Attribute]]

_LONGEST = 256 * 1024
"""Characters in one attribute. Collectors refuse a whole batch for one image in base64."""
_SPAN_KIND = "openinference.span.kind"
_KINDS = {Kind.LLM: "LLM", Kind.RETRIEVAL: "RETRIEVER", Kind.INBOUND: "CHAIN", Kind.STATE: "CHAIN"}
_JSON = "application/json"
_NUMBER_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value"}
# These say where the run was made, and nothing about what it did.
_LOCAL_PINS = ("cwd", "home", "temp", "credentials", "command", "packages")


def _as_json(value: Json) -> str:
    return syntax.encode_value(value).decode(errors="replace")


def _step_attributes(step: Step, call: ModelCall | McpCall | None) -> dict[str, Attribute]:
    result = step.output
    kind = _KINDS.get(step.kind, "TOOL")
    found: dict[str, Attribute] = {_SPAN_KIND: kind, "tool.name": step.name if kind == "TOOL" else None}
    if isinstance(step.input, Request):
        found.update(_exchange(step.input, step.response))
    else:
        found.update(_content("input", tagged.parameters(step.input.arguments)))
    if isinstance(result, Value):
        output = result.returned if result.items is None else [item.value for item in result.items]
        found.update(_content("output", output))
        found.update(_documents(output) if step.kind is Kind.RETRIEVAL else ())
    if isinstance(call, ModelCall):
        found.update(_embedding(call) if "embed" in call.dialect else _model_call(call))
    elif call:
        found.update({"tool.name": call.tool or call.method, "mcp.method.name": call.method})
        found.update(_content("input", call.arguments))
        found.update(_content("output", call.text or call.result))
    return found


def _content(side: str, value: Json, *, is_json: bool = False) -> Pairs:
    if value is not None and value != "":
        text = value if isinstance(value, str) else _as_json(value)
        is_json = (is_json or text is not value) and len(text) <= _LONGEST
        yield f"{side}.value", clip(text, _LONGEST)
        yield f"{side}.mime_type", _JSON if is_json else "text/plain"


def _exchange(request: Request, response: Response | None) -> Pairs:
    yield "http.request.method", request.method
    yield "url.full", request.url
    yield "server.address", request.host
    yield "server.port", request.port
    is_json = bool(request.body) and media_type(request.headers).endswith("json")
    yield from _content("input", _body_text(request.body) or request.url, is_json=is_json)
    if response:
        yield "http.response.status_code", response.status
        body = response.body or b"\n".join(message.data for message in response.messages if not message.from_client)
        yield from _content("output", _body_text(body), is_json=media_type(response.headers) == _JSON)


def _body_text(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return f"({len(body):,} bytes that are not text)"


def _documents(output: Json) -> Pairs:
    for index, document in enumerate(output if isinstance(output, Sequence) and not isinstance(output, str) else ()):
        prefix = f"retrieval.documents.{index}.document"
        fields = document if isinstance(document, Mapping) else {}
        content = next((fields[name] for name in ("content", "page_content", "text") if name in fields), document)
        yield f"{prefix}.content", content if isinstance(content, str) else _as_json(content)
        if isinstance(name := fields.get("id"), str | int):
            yield f"{prefix}.id", name if isinstance(name, str) else _as_json(name)
        if isinstance(score := fields.get("score"), float | int):
            yield f"{prefix}.score", score
        if metadata := fields.get("metadata"):
            yield f"{prefix}.metadata", _as_json(metadata)


def _embedding(call: ModelCall) -> Pairs:
    yield _SPAN_KIND, "EMBEDDING"
    yield "embedding.model_name", call.answer.model or call.prompt.model
    yield "llm.token_count.prompt", call.answer.usage.input_tokens
    for index, turn in enumerate(call.prompt.messages):
        yield f"embedding.embeddings.{index}.embedding.text", turn.text


def _model_call(call: ModelCall) -> Pairs:
    prompt, answer, usage = call.prompt, call.answer, call.answer.usage
    yield _SPAN_KIND, "LLM"
    yield "tool.name", None
    yield "llm.provider", call.provider
    yield "llm.model_name", answer.model or prompt.model
    yield "llm.invocation_parameters", _as_json({"model": prompt.model, **prompt.settings})
    yield "llm.finish_reason", answer.finish_reason
    yield "llm.token_count.prompt", usage.input_tokens
    yield "llm.token_count.completion", usage.output_tokens
    if usage.input_tokens is not None and usage.output_tokens is not None:
        yield "llm.token_count.total", usage.input_tokens + usage.output_tokens
    for index, tool in enumerate(prompt.tools):
        function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        yield f"llm.tools.{index}.tool.name", tool.name
        yield f"llm.tools.{index}.tool.description", tool.description
        yield f"llm.tools.{index}.tool.json_schema", _as_json({"type": "function", "function": function})
    turns = (Turn("system", prompt.system), *prompt.messages) if prompt.system else prompt.messages
    for index, message in enumerate(message for turn in turns for message in _messages(turn)):
        yield from ((f"llm.input_messages.{index}.message.{name}", value) for name, value in message.items())
    if answer.text or answer.tool_calls:
        for message in _messages(Turn("assistant", answer.text, tool_calls=answer.tool_calls)):
            yield from ((f"llm.output_messages.0.message.{name}", value) for name, value in message.items())
        calls = [{"name": each.name, "arguments": each.arguments} for each in answer.tool_calls]
        yield from _content("output", answer.text or calls)


def _messages(turn: Turn) -> Iterator[dict[str, Attribute]]:
    """Each tool's result is a message of its own."""
    for result in turn.tool_results:
        yield {"role": "tool", "content": result.text, "tool_call_id": result.call_id, "name": result.name}
    text = "\n".join(filter(None, [turn.text, *(f"[{attachment}]" for attachment in turn.attachments)]))
    message: dict[str, Attribute] = {"role": "user" if turn.tool_results else turn.role, "content": text}
    for index, call in enumerate(turn.tool_calls):
        prefix = f"tool_calls.{index}.tool_call"
        arguments = call.arguments if isinstance(call.arguments, str) else _as_json(call.arguments)
        message |= {f"{prefix}.id": call.id, f"{prefix}.function.name": call.name}
        message[f"{prefix}.function.arguments"] = arguments
    if text or turn.tool_calls or not turn.tool_results:
        yield message


def spans(recording: Recording) -> Iterator[Span]:
    """The root comes last, as it does from a live program."""
    run = recording.run
    trace, root = _id("trace", run.id)[:16], _id("run", run.id)[:8]
    ids = {step.id: _id("step", run.id, step.id)[:8] for step in recording.steps}
    start, end = run.started, max(run.started, run.ended or 0)
    conversation: dict[str, Attribute] = {}
    for index, step in enumerate(recording.steps, 1):
        call = decode(step)
        ended = max(step.started, step.outcome.ended if step.outcome else run.ended or 0)
        start, end = min(start, step.started), max(end, ended)
        if isinstance(call, ModelCall):
            asked = next((turn.text for turn in reversed(call.prompt.messages) if turn.role == "user"), "")
            conversation["input.value"] = conversation.get("input.value") or asked
            conversation["output.value"] = call.answer.text or conversation.get("output.value")
        yield Span(
            trace_id=trace,
            span_id=ids[step.id],
            parent_span_id=ids.get(step.parent or "", root),
            name=_text(call.tool if isinstance(call, McpCall) and call.tool else step.name),
            kind=Span.SPAN_KIND_CLIENT if isinstance(step.input, Request) else Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=_nanoseconds(step.started),
            end_time_unix_nano=_nanoseconds(ended),
            attributes=key_values({**_step_attributes(step, call), "playhead.step": index}),
            status=_status(_error(step, call)),
        )
    pins = {name: value for name, value in run.pins.to_stored().items() if name not in _LOCAL_PINS}
    about = {_SPAN_KIND: "AGENT", "playhead.run": run.id, "metadata": _as_json({**pins, **run.labels}), **conversation}
    error = f"the agent exited with code {run.exit_code}" if run.exit_code else ""
    error = error or ("" if run.status is Status.COMPLETE else "the recording was interrupted")
    yield Span(
        trace_id=trace,
        span_id=root,
        name=_text(run.name),
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=_nanoseconds(start),
        end_time_unix_nano=_nanoseconds(end),
        attributes=key_values(about),
        status=_status(error),
    )


def _status(error: str) -> SpanStatus:
    return SpanStatus(code=SpanStatus.STATUS_CODE_ERROR if error else SpanStatus.STATUS_CODE_OK, message=_text(error))


def _error(step: Step, call: ModelCall | McpCall | None) -> str:
    if not step.outcome:
        return "the step never ended"
    reply, failure = step.response, step.outcome.failure
    if said := call and (call.answer.error if isinstance(call, ModelCall) else call.error):
        return said
    # Many clients hang up as soon as they have read a stream's last event.
    is_whole = isinstance(call, ModelCall) and call.answer.finish_reason
    if failure and not (is_whole and failure.kind is FailureKind.ABANDONED):
        return f"{failure.kind}: {failure.message}".removesuffix(": ")
    return f"HTTP {reply.status} {reply.reason}".strip() if reply and reply.status >= 400 else ""


def _id(*parts: str) -> bytes:
    return sha256("\0".join(parts).encode(errors="replace")).digest()


def _nanoseconds(seconds: float) -> int:
    return max(0, min(round(seconds * 1e6) * 1000, 2**63 - 1))


def _text(text: str) -> str:
    """Protobuf refuses lone surrogates."""
    return clip(text, _LONGEST).encode(errors="replace").decode()


def key_values(attributes: Mapping[str, Attribute]) -> list[KeyValue]:
    """Leaves out what is empty, and the numbers that protobuf or JSON cannot hold."""
    kept: dict[str, Any] = {}
    for name, value in attributes.items():
        if value and isinstance(value, str):
            kept[_text(name)] = {"string_value": _text(value)}
        elif isinstance(value, int | float) and abs(value) < 2**63:
            kept[_text(name)] = {_NUMBER_FIELDS[type(value)]: value}
    return [KeyValue(key=key, value=value) for key, value in kept.items()]
