"""Tells what kind of step a request is, and what a model call or an MCP call meant. Nothing here raises.

A reply is first read as a list of JSON events. Their framing is told from the bytes, because many streams have no
Content-Type. The dialect of the request's route then reads the events. MCP is JSON-RPC, and needs no dialect.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from playhead_proxy.model import Json, Kind, Request, Response, Step, header, media_type
from playhead_proxy.text import clip
from playhead_proxy.wire import streams
from playhead_proxy.wire.finish_reasons import is_abnormal
from playhead_proxy.wire.llm import Answer, McpCall, ModelCall, Prompt
from playhead_proxy.wire.providers import DIALECTS, PROVIDERS, Route, model_in, provider_at, route_of
from playhead_proxy.wire.reading import NOTHING, Loose, MessageBuilder, describe_attachment, parse, snake_case

_MODEL = re.compile(rb'"model"\s*+:\s*+("(?:[^"\\]|\\.){0,300}+")')
_COMMON_SETTINGS = (
    *("min_p", "n", "frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias", "tool_choice"),
    *("parallel_tool_calls", "response_format", "response_mime_type", "reasoning", "reasoning_effort", "verbosity"),
    *("service_tier", "dimensions", "input_type"),
)
_OWN_NAMES = [names for each in DIALECTS for names in (each.settings, *each.settings_by_host.values())]
_SETTINGS = (
    {name: name for name in _COMMON_SETTINGS}
    | {snake_case(spelling): name for names in _OWN_NAMES for name, spelling in names.items()}
    | {spelling: name for each in PROVIDERS for spelling, name in each.spellings.items()}
)
_SETTING_GROUPS = {snake_case(each.settings_in) for each in DIALECTS if each.settings_in}.union(
    *(each.setting_groups for each in PROVIDERS)
)
_TOKEN_HEADERS = [each.token_headers for each in PROVIDERS if each.token_headers]

_DECODER = json.JSONDecoder(strict=False)
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+([\[{])")
_NEXT_OBJECT = re.compile(r"[\s,\[\]\ufeff]*+(?=\{)")
_STREAMED_TYPES = ("text/event-stream", "application/x-ndjson", "application/stream+json")
_MOST_OF_A_PAGE = 300

_MCP_METHOD = re.compile(
    r"initialize|ping|completion/complete|logging/setLevel|server/discover"
    r"|(?:tools|resources|prompts|notifications|subscriptions)/.+"
)
_MCP_TOOL_CALL = re.compile(rb'"method"\s*+:\s*+"tools\\?/call"')
_MOST_TO_PARSE = 16 * 1024
_EDGE = 256


def kind_of(request: Request) -> Kind:
    """Returns `LLM` for a model call, `TOOL` for an MCP `tools/call`, and otherwise `HTTP`. It parses no large body."""
    if route_of(request):
        return Kind.LLM
    return Kind.TOOL if request.method == "POST" and _is_tool_call(request) else Kind.HTTP


def name_of(step: Step) -> str:
    """An MCP `tools/call` is named after its tool. Any other step keeps its name."""
    call = decode(step) if step.kind is Kind.TOOL else None
    return call.tool if isinstance(call, McpCall) and call.tool else step.name


def decode(step: Step) -> ModelCall | McpCall | None:
    """A reply that failed, was cut or never came gives as much of an answer as there is."""
    request, response = step.input, step.response
    if not isinstance(request, Request):
        return None
    route = route_of(request, by_path_alone=step.kind is Kind.LLM)
    if route is None:
        return _mcp_call(request, response) if request.method == "POST" else None
    if route.join_websocket and response and response.messages:
        body = route.join_websocket([(message.from_client, parse(message.data)) for message in response.messages])
    else:
        body = parse(request.body)
    prompt = route.speaks.read_prompt(body)
    prompt = replace(prompt, model=model_in(request) or prompt.model, settings=_settings(body))
    return _call(route, request, prompt, response)


def answer_of(step: Step) -> ModelCall | None:
    """Decodes a step of kind `LLM`, whose request may have no body. Of the prompt, only the model is filled in."""
    request = step.input
    if step.kind is not Kind.LLM or not isinstance(request, Request):
        return None
    route = route_of(request, by_path_alone=True)
    if route is None:
        return None
    return _call(route, request, Prompt(model_in(request) or _model_named(request.body)), step.response)


def setting_named(spelling: str) -> str | None:
    """Returns the one name for the setting that some provider spells so."""
    return _SETTINGS.get(snake_case(spelling[:64]))


def _settings(body: Loose) -> dict[str, Json]:
    groups = [value.first for name, value in body.members() if snake_case(name[:64]) in _SETTING_GROUPS]
    members = (member for group in [body, *groups] for member in group.members())
    return {setting: value.json for name, value in members if (setting := setting_named(name))}


def _model_named(body: bytes) -> str:
    """The body is parsed only if it names several models, as when a tool was called with a `model` of its own."""
    named = set(_MODEL.findall(body))
    return parse(body)["model"].text if len(named) > 1 else parse(b"".join(named)).text


def _call(route: Route, request: Request, prompt: Prompt, response: Response | None) -> ModelCall:
    answer = _answer(route, response) if response else Answer()
    return ModelCall(provider_at(request.host) or route.provider, route.dialect, prompt, answer)


def _answer(route: Route, response: Response) -> Answer:
    reply, draft = events_of(response), MessageBuilder()
    if response.status < 400:
        for names in _TOKEN_HEADERS:
            counts = (header(response.headers, name) for name in names)
            draft.count(*(parse(count).count if count else None for count in counts))
        route.speaks.read_answer(draft, reply.events)
    # A gateway may say `stop` for a failure that it has no word for.
    reason = draft.upstream_reason
    if reason and is_abnormal(reason) and not is_abnormal(draft.facts.get("finish_reason", "")):
        draft.note(finish_reason=Loose(reason))
    draft.note(error=Loose(_error_of(response, reply.events)))
    return draft.answer(is_streamed=reply.is_streamed)


class ReplyEvents(NamedTuple):
    events: list[Loose]
    """One for a reply that is not a stream."""
    is_streamed: bool


def events_of(response: Response) -> ReplyEvents:
    if response.messages:
        return ReplyEvents([parse(message.data) for message in response.messages if not message.from_client], True)
    body = response.body
    if frames := list(streams.aws_frames(body)):
        return ReplyEvents([_aws_event(frame) for frame in frames], True)
    is_labelled = response.status < 400 and media_type(response.headers) in _STREAMED_TYPES
    if start := _JSON_START.match(body):
        events = list(_objects(body.decode(errors="replace")))
        return ReplyEvents(events, is_labelled or len(events) > 1 or (start[1] == b"[" and response.status < 400))
    sent = list(streams.sse_events(body))
    events = [value for event in sent for value in _sse_values(event)]
    if sent and (bare := body.rfind(b"\n{")) >= 0:  # Gemini breaks off a stream with an error that is not an event.
        events.extend(_objects(body[bare:].decode(errors="replace")))
    return ReplyEvents(events, is_labelled or bool(sent))


def _objects(text: str) -> Iterator[Loose]:
    """Yields the whole objects of a JSON document, a JSON array or JSON lines, up to where the text is cut."""
    position = 0
    while gap := _NEXT_OBJECT.match(text, position):
        try:
            value, position = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield Loose(value)


def _sse_values(event: streams.SseEvent) -> Iterator[Loose]:
    if event.name != "error":
        return _objects(event.data)
    value = parse(event.data, otherwise=Loose(event.data))
    return iter([value if "error" in value else Loose({"error": value.raw})])


def _aws_event(frame: streams.AwsFrame) -> Loose:
    """Converse names an event in a header. It becomes `{name: payload}`, which is how Nova itself writes it."""
    headers, payload = frame.headers, parse(frame.payload)
    if headers.get(":message-type", "event") != "event":
        named = headers.get(":error-message") or headers.get(":exception-type") or headers.get(":error-code")
        return Loose({"error": payload["message", "Message"].text or str(named or "error")})
    if "bytes" in payload:
        return parse(streams.unwrapped(frame.payload))
    return Loose({str(headers.get(":event-type", "")): payload.raw})


def _error_of(response: Response, events: Sequence[Loose]) -> str:
    """Returns the message of an error reply, or of an error in the middle of a successful one, or else nothing."""
    for event in events:
        if event["error"]:
            return event["error"].message.text
        if event["type"].text == "error" or event["object"].text == "error":
            return event.message.text
    if response.status < 400:
        return ""
    if events and events[0]:
        return (events[0]["errors"].first or events[0]).message.text
    page = " ".join(response.body[: 8 * _MOST_OF_A_PAGE].decode(errors="replace").split())
    return clip(page, _MOST_OF_A_PAGE) or f"HTTP {response.status} {response.reason}".strip()


def _is_tool_call(request: Request) -> bool:
    """A large body is told by its two ends, where the envelope stands, before or after the arguments."""
    body = request.body
    if len(body) > _MOST_TO_PARSE:
        ends = body[:_EDGE] + body[-_EDGE:]
        return b'"jsonrpc"' in ends and bool(_MCP_TOOL_CALL.search(ends))
    return bool(_MCP_TOOL_CALL.search(body)) and _rpc_request(request)["method"].text == "tools/call"


def _mcp_call(request: Request, response: Response | None) -> McpCall | None:
    asked = _rpc_request(request)
    method, params = asked["method"].text, asked["params"]
    if not _MCP_METHOD.fullmatch(method):
        return None
    events = events_of(response).events if response else []
    # The server's own requests and notifications may come first on the stream.
    replies, wanted = [event for event in events if "method" not in event], asked["id"].spelt
    reply = next((each for each in replies if each["id"].spelt == wanted), NOTHING)
    result = reply["result"]
    text = "\n".join(filter(None, map(_mcp_text, result["content", "contents"]))) or result["structuredContent"].spelt
    error = _error_of(response, [reply] if reply else replies) if response else ""
    if result["isError"]:
        error = text or "the tool reported an error"
    if method == "tools/call":
        return McpCall(method, params["name"].text, Loose(params["arguments"].raw or {}).json, result.json, text, error)
    return McpCall(method, "", params.json, result.json, text, error)


def _rpc_request(request: Request) -> Loose:
    """Of a batch, which only one revision of MCP allows, this returns the first request."""
    asked = parse(request.body).first if b'"jsonrpc"' in request.body else NOTHING
    return asked if "jsonrpc" in asked else NOTHING


def _mcp_text(block: Loose) -> str:
    held = block["resource"] or block
    return held["text"].text if "text" in held else f"[{describe_attachment(block['type'].text, block)}]"
