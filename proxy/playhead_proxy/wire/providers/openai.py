"""OpenAI: Chat Completions and legacy Completions, Responses, and embeddings.

Most other providers speak one of these dialects, so the readers allow for the liberties that compatible servers take.
In Responses, a prompt and an answer are both lists of items.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from playhead_proxy.text import count
from playhead_proxy.wire.llm import Prompt, Tool, ToolResult, Turn
from playhead_proxy.wire.providers import Body, Dialect, Provider, Route
from playhead_proxy.wire.reading import NOTHING, Loose, MessageBuilder, ToolCallBuilder, assemble, plain_turns, total

_RUN_BY_THE_AGENT = (
    "function",
    "custom",
    "custom_tool",
    "computer",
    "computer_use_preview",
    "local_shell",
    "apply_patch",
)
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code", "queries")
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ARGUMENT_DELTAS = ("arguments.delta", "input.delta", "code.delta")


def chat_prompt(body: Loose) -> Prompt:
    turns = [turn(message) for message in body["messages"]] or plain_turns(body["prompt"])
    return assemble(body, turns, _chat_tools(body))


def _chat_tools(body: Loose) -> Iterator[Tool]:
    added = [tool for message in body["messages"] for tool in message["tools"]]
    for tool in [*body["tools"], *body["functions"], *added]:
        declared = tool["function", "custom"] or tool
        if not (tool["type"] or declared["name"]):  # Gateways take Gemini's own, as in `{"google_search": {}}`.
            yield from (Tool(name, is_hosted=True) for name, _ in tool.members())
        elif tool["type"].text in ("", "function", "custom"):
            yield Tool(declared["name"].text, declared["description"].text, declared["parameters", "format"].json)
        else:
            yield Tool(declared["name"].text or tool["type"].text, is_hosted=True)
    if "web_search_options" in body:
        yield Tool("web_search", is_hosted=True)
    # OpenRouter's plugins, Azure's data sources, and what gateways pass on to Anthropic and to Cohere.
    for name in ("plugins", "data_sources", "dataSources", "mcp_servers", "connectors"):
        yield from (Tool(extension["id", "name", "type"].text, is_hosted=True) for extension in body[name])


def turn(message: Loose) -> Turn:
    draft, role = MessageBuilder.of([message], add_message), message["role"].text
    if role in ("tool", "function"):
        result = ToolResult(draft.result_text(), message["tool_call_id"].text, message["name", "tool_name"].text)
        return Turn("tool", tool_results=(result,))
    return draft.turn(role)


def read_chat(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    has_begun = False
    for event in events:
        draft.note(id=event["id"], model=event["model"], fingerprint=event["system_fingerprint"])
        _count(draft, event["usage"] or event["x_groq"]["usage"])
        choice = next((each for each in event["choices"] if not each["index"].count), NOTHING)
        draft.note(finish_reason=choice["finish_reason", "stop_reason"], error=choice["error"].message)
        draft.upstream_reason = choice["native_finish_reason"].text or draft.upstream_reason  # From OpenRouter.
        # Some servers send two of these with the same content: Together `text`, Perplexity the `message` so far.
        if (delta := choice["delta"]) and (len(events) > 1 or not choice["message"]):
            has_begun = True
            _add_words(draft, delta)
            for piece in _calls_of(delta):
                _add_call_delta(draft, piece)
        elif choice["message"]:
            if not has_begun:
                add_message(draft, choice["message"])
        else:
            draft.text.append(choice["text"].text)


def add_message(draft: MessageBuilder, message: Loose) -> None:
    _add_words(draft, message)
    for call in _calls_of(message):
        function = call["function", "custom"]
        draft.call(function["name"], call["id"], function["arguments", "input"])


def _add_content(draft: MessageBuilder, content: Loose) -> None:
    for part in content:
        kind = part["type"].text
        if isinstance(part.raw, str):
            draft.text.append(part.text)
        elif kind == "thinking":  # Mistral's is a list of chunks, Cohere's a string.
            draft.reasoning.extend(chunk.text or chunk["text"].text for chunk in part["thinking"])
        elif "text" in part or "refusal" in part:
            draft.text.append(part["text", "refusal"].text)
        elif kind == "document" and "data" in part["document"]:  # A tool's result, for Cohere.
            draft.text.append(part["document"]["data"].spelt)
        elif kind not in ("", "text", "reference"):
            draft.attach(kind, part)


def _add_words(draft: MessageBuilder, message: Loose) -> None:
    _add_content(draft, message["content"])
    if spoken := message["refusal"] or message["audio"]["transcript"]:
        draft.text.append(spoken.text)
    if thought := message["reasoning_content"] or message["reasoning"] or message["thinking", "tool_plan"]:
        draft.reasoning.append(thought.text)
    else:
        draft.reasoning.extend(detail["text", "summary"].text for detail in message["reasoning_details"])
    for image in message["images"]:  # Ollama's are bare base64.
        draft.attach("image", Loose({"data": image.text}) if image.text else image)
    for ran in message["executed_tools"]:  # Groq lists each again once it has its output.
        if "output" in ran:
            draft.call(ran["name", "type"], NOTHING, ran["arguments"], is_hosted=True)


def _calls_of(message: Loose) -> list[Loose]:
    legacy = message["function_call"]
    return list(filter(None, message["tool_calls"])) or ([Loose({"function": legacy.raw})] if legacy else [])


def _count(draft: MessageBuilder, usage: Loose) -> None:
    if usage:
        asked, said = usage["prompt_tokens"], usage["completion_tokens"]
        thought = usage["completion_tokens_details"]["reasoning_tokens"]
        is_apart = total(asked, said, thought) == usage["total_tokens"].count  # As xAI counts.
        draft.count(asked.count, total(said, thought) if is_apart else said.count)


def _add_call_delta(draft: MessageBuilder, delta: Loose) -> None:
    """Finds the call that a delta belongs to.

    OpenAI numbers each call and names it once. Others leave the number out, give every call the number 0, or repeat
    the id and the name in each delta.
    """
    function, index, known = delta["function", "custom"], delta["index"].count, draft.calls_at
    name, piece = function["name"].text, function["arguments", "input"].spelt
    call_id = "" if delta["id"].text == "null" else delta["id"].text  # Mistral's word for none.
    call = known.get(call_id if index is None and call_id and call_id in known else index)
    if call is None or _opens_another(call, call_id, name, piece):
        draft.calls.append(call := ToolCallBuilder(name))
    call.id, call.name = call.id or call_id, call.name or name
    if piece:
        call.pieces.append(piece)
    known[index] = known[None] = known[call_id] = call


def _opens_another(call: ToolCallBuilder, call_id: str, name: str, piece: str) -> bool:
    if not (name and call.name):
        return False
    if name != call.name or (call_id and call.id and call_id != call.id):
        return True
    has_ended = bool(call.pieces) and call.pieces[-1].endswith("}")
    return not call_id and has_ended and piece.startswith("{")


def with_system_message(body: Body, text: str, role: str) -> Body | None:
    messages = body.get("messages")
    return {"messages": [{"role": role, "content": text}, *messages]} if isinstance(messages, list) else None


def _responses_prompt(body: Loose) -> Prompt:
    system = "\n\n".join(each.text for each in body["instructions"])
    tools = [*_responses_tools(body["tools"]), *_added_tools(body["input"])]
    found = assemble(body, _turns(body["input"]), tools, system=system)
    conversation = body["conversation"]["id"] or body["conversation"]
    return replace(found, continues=body["previous_response_id"].text or conversation.text)


def _added_tools(items: Loose) -> Iterator[Tool]:
    """Yields the tools that the conversation adds: `additional_tools`, or what a tool search has loaded."""
    for item in items:
        if item["type"].text in ("additional_tools", "tool_search_output"):
            yield from _responses_tools(item["tools"])


def _join_websocket(messages: Sequence[tuple[bool, Loose]]) -> Loose:
    """Joins a WebSocket's requests into one body: the last, with all that was said before it as its input."""
    items: list[object] = []
    first, last, heard = NOTHING, NOTHING, list[object]()
    for from_client, event in messages:
        if from_client and event["type"].text == "response.create":
            first, last = first or event, event
            items += [*heard, *(item.raw for item in event["input"])]
            heard = []
        elif event["type"].text == "response.output_item.done":
            heard.append(event["item"].raw)
    whole = {"input": items, "previous_response_id": first["previous_response_id"].raw}
    return Loose({name: value.raw for name, value in last.members()} | whole)


def _read_responses(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    """Of a WebSocket's many responses, this reads the last one, with the tokens of them all."""
    items: dict[int | str, MessageBuilder] = {}
    usages = [NOTHING]
    for event in events:
        kind, key = event["type"].text, event["output_index"].count
        place = event["item_id"].text or event["item"]["id"].text if key is None else key
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[place] = MessageBuilder.of([event["item"]], _add_item)
        elif kind.endswith(".delta"):
            _add_delta(items.setdefault(place, MessageBuilder()), kind, event["delta"].text)
        elif kind == "response.reasoning_summary_part.added" and event["summary_index"].count:
            items.setdefault(place, MessageBuilder()).reasoning.append("\n\n")
        elif "response" in event or not kind:
            if kind == "response.created":
                items, draft.facts = {}, {}
                usages.append(NOTHING)
            response = event["response"] or event
            _note(draft, response)
            usages[-1] = response["usage"] or usages[-1]
            if response["output"]:  # Some servers leave it empty at the end of a stream.
                items = dict(enumerate(MessageBuilder.of([item], _add_item) for item in response["output"]))
    for item in items.values():
        draft.extend(item)
    draft.count(*(total(*(usage[name] for usage in usages)) for name in ("input_tokens", "output_tokens")))


def _note(draft: MessageBuilder, response: Loose) -> None:
    draft.note(id=response["id"], model=response["model"], error=response["error"].message)
    if response["status"].text not in ("queued", "in_progress"):
        draft.note(finish_reason=response["incomplete_details"]["reason"] or response["status"])


def _add_delta(item: MessageBuilder, kind: str, piece: str) -> None:
    if kind in _TEXT_DELTAS:
        item.text.append(piece)
    elif kind in _REASONING_DELTAS:
        item.reasoning.append(piece)
    elif kind.endswith(_ARGUMENT_DELTAS) and item.calls:
        item.calls[-1].pieces.append(piece)


def _responses_tools(tools: Loose) -> Iterator[Tool]:
    for listed in tools:
        for tool in listed["tools"] if listed["type"].text == "namespace" else [listed]:
            name = tool["name", "server_label", "type"].text
            is_hosted = _is_hosted(tool["type"].text or "function", tool)
            yield Tool(name, tool["description"].text, tool["parameters", "format"].json, is_hosted)


def _is_hosted(kind: str, tool_or_call: Loose) -> bool:
    if kind == "shell":
        return tool_or_call["environment"]["type"].text not in ("", "local")
    return kind not in _RUN_BY_THE_AGENT and tool_or_call["execution"].text != "client"


def _role(item: Loose) -> str:
    if isinstance(item.raw, str):
        return "user"
    return item["role"].text or ("tool" if item["type"].text.endswith(("_output", "_response")) else "assistant")


def _turns(items: Loose) -> Iterator[Turn]:
    """The model's reasoning, message and calls are separate items of one turn."""
    for role, run in groupby(items, _role):
        for turn in [list(run)] if role == "assistant" else ([item] for item in run):
            yield MessageBuilder.of(turn, _add_item).turn(role)


def _add_item(draft: MessageBuilder, item: Loose) -> None:
    kind = item["type"].text
    if kind == "reasoning":
        parts = item["summary"] or item["content"]
        draft.extend(MessageBuilder(reasoning=["\n\n".join(part["text"].text for part in parts)]))
    elif kind.endswith("_call"):
        tool = kind.removesuffix("_call")
        name = item["name"] or Loose(tool)
        draft.call(name, item["call_id", "id"], item[_ARGUMENTS], is_hosted=_is_hosted(tool, item))
        if tool == "image_generation" and item["result"]:
            draft.attach("image", item)
    elif kind.endswith("_call_output"):
        output = item["output"]
        text = MessageBuilder.of([output], _add_content).result_text() or (output.spelt if output else "")
        draft.results.append(ToolResult(text, item["call_id", "id"].text))
    else:
        _add_content(draft, item if item.text else item["content"])


def _find_hosted(body: Loose, run: Iterable[Loose]) -> Iterator[str]:
    if body["prompt"]["id"]:
        yield "a stored prompt (prompt)"
    if body["thread"]["previous_message_id"]:
        yield "a stored thread (thread)"
    if any(item["type"].text == "mcp_approval_response" and item["approve"] for item in body["input"]):
        yield "an approved MCP call (mcp_approval_response)"
    if body["previous_response_id"] or any(map(_is_reference, body["input"])):
        # A call's `tools` are for that call alone, but tools that an item of its input adds stay with the history.
        added = (tool for other in run for tool in _added_tools(other["input"]))
        yield from (f"{tool.name} (added by an earlier call)" for tool in added if tool.is_hosted)


def _is_reference(item: Loose) -> bool:
    """An item that stands for a stored one may leave out its type."""
    return item["type"].text == "item_reference" or ("id" in item and "type" not in item and "role" not in item)


def embeddings_prompt(body: Loose) -> Prompt:
    """Each input is a user's turn."""
    if "inputs" in body:  # Voyage's and Cohere's, which may hold images.
        return assemble(body, map(turn, body["inputs"]))
    return assemble(body, plain_turns(body["input", "texts", "inputText", "prompt"]))


def read_embeddings(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    """The few shapes of such a reply recur among providers, so this reads them all. It describes the vectors."""
    for reply in events[:1]:
        usage = reply["usage"]["prompt_tokens", "total_tokens"].count
        others = (
            reply["meta"]["billed_units"]["input_tokens"],
            reply["prompt_eval_count", "inputTextTokenCount"],
            reply["usageMetadata"]["promptTokenCount"],
            *(each["embeddings"]["statistics"]["token_count"] for each in reply["predictions"]),
        )
        draft.count(total(*others) if usage is None else usage, None)
        draft.note(model=reply["model"], id=reply["id"])
        if vectors := _vectors(reply):
            first = vectors[0].raw
            size = f" of {count(len(first), 'dimension')}" if isinstance(first, list) else ""
            draft.attachments.append(count(len(vectors), "embedding") + size)


def _vectors(reply: Loose) -> list[Loose]:
    listed = reply["data", "embeddings", "predictions"]
    if isinstance(listed.raw, dict):  # Cohere gives one list for each type of number asked for.
        listed = next((each for _, each in listed.members()), NOTHING)
    holders = list(listed) or ([reply] if "embedding" in reply else [])
    held = (each["embedding", "embeddings"] or each for each in holders)
    return [each["values"] or each for each in held]


SETTINGS = {name: name for name in ("temperature", "top_p", "top_k", "max_tokens", "seed", "stop")}
CHAT = Dialect(
    "openai-chat",
    chat_prompt,
    read_chat,
    with_system_message,
    SETTINGS,
    # OpenAI's reasoning models refuse the older name, and many compatible servers ignore the newer one.
    settings_by_host={"api.openai.com": {"max_tokens": "max_completion_tokens"}},
)
EMBEDDINGS = Dialect("embeddings", embeddings_prompt, read_embeddings)
_COMPLETIONS = Dialect("openai-completions", chat_prompt, read_chat, settings=SETTINGS)
_RESPONSES = Dialect(
    "openai-responses",
    _responses_prompt,
    _read_responses,
    lambda body, text, role: {"instructions": text},
    {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens"},
)
_BASE = "/(?:v1|(?:deployments|engines)/[^/]+)"

OPENAI = Provider(
    name="openai",
    domains=("api.openai.com",),
    routes=(
        Route(CHAT, "/(?:chat|agents)/completions", ["messages"]),
        Route(_COMPLETIONS, f"{_BASE}/completions", ["prompt|messages"]),
        Route(_COMPLETIONS, "/completions", ["prompt|messages", "model"]),
        Route(_RESPONSES, "/v1/responses(?:/compact)?", ["input|prompt|previous_response_id"]),
        Route(_RESPONSES, "/responses(?:/compact)?", ["input|previous_response_id", "model|agent"]),
        Route(_RESPONSES, "/v1/responses", join_websocket=_join_websocket),
        Route(EMBEDDINGS, f"{_BASE}/embeddings", ["input"]),
        Route(EMBEDDINGS, "/(?:multimodal)?embeddings", ["inputs?", "model"]),
    ),
    address_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    spellings={"function_call": "tool_choice", "format": "response_format"},
    setting_groups=("text",),
    normal_endings=("stop", "tool_calls", "function_call", "completed", "end"),
    token_limit_endings=("length", "max_output_tokens"),
    system_fields=("instructions",),
    history_fields=("messages", "input"),
    tool_lists=("tools", "functions"),
    tool_fields=("tools", "function", "custom", "parameters"),
    hosted_models={"-search-(?:preview|api)": "web search"},
    find_hosted=_find_hosted,
    conversation_fields=("conversation",),
)
