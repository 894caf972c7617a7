"""OpenAI's Chat Completions and legacy Completions, with the liberties that compatible servers take."""

from collections.abc import Iterator, Sequence

from playhead_proxy.wire.finish_reasons import is_abnormal
from playhead_proxy.wire.llm import Prompt, Tool, ToolResult, Turn
from playhead_proxy.wire.llm.builder import MessageBuilder, ToolCallBuilder, assemble, describe_attachment, plain_turns
from playhead_proxy.wire.llm.loose import NOTHING, Loose, total
from playhead_proxy.wire.llm.replies import message_of


def prompt(body: Loose) -> Prompt:
    turns = [turn(message) for message in body["messages"]] or plain_turns(body["prompt"])
    return assemble(body, turns, tools(body))


def tools(body: Loose) -> Iterator[Tool]:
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
    # OpenRouter's plugins, Azure's data sources, and the MCP servers that gateways pass on to Anthropic.
    for extension in [*body["plugins"], *body["data_sources", "dataSources"], *body["mcp_servers"]]:
        yield Tool(extension["id", "name", "type"].text, is_hosted=True)


def turn(message: Loose) -> Turn:
    draft, role = MessageBuilder(), message["role"].text
    add_message(draft, message)
    if role in ("tool", "function"):
        result = ToolResult(draft.result_text(), message["tool_call_id"].text, message["name", "tool_name"].text)
        return Turn("tool", tool_results=(result,))
    return draft.turn(role)


def read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    calls, has_begun = _StreamedCalls(draft), False
    for event in events:
        draft.note(id=event["id"], model=event["model"], fingerprint=event["system_fingerprint"])
        _count(draft, event["usage"] or event["x_groq"]["usage"])
        choice = next((each for each in event["choices"] if not each["index"].count), NOTHING)
        draft.note(finish_reason=_finish_reason(choice), error=Loose(message_of(choice["error"])))
        # Some servers send two of these with the same content: Together `text`, Perplexity the `message` so far.
        if (delta := choice["delta"]) and (len(events) > 1 or not choice["message"]):
            has_begun = True
            _add_words(draft, delta)
            for piece in _calls_of(delta):
                calls.add(piece)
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


def add_content(draft: MessageBuilder, content: Loose) -> None:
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
            draft.attachments.append(describe_attachment(kind, part))


def _finish_reason(choice: Loose) -> Loose:
    """OpenRouter may say `stop` for a failure that it has no word for, and gives the provider's own word beside it."""
    given, native = choice["finish_reason", "stop_reason"], choice["native_finish_reason"]
    return native if is_abnormal(native.text) and not is_abnormal(given.text) else given


def _add_words(draft: MessageBuilder, message: Loose) -> None:
    add_content(draft, message["content"])
    if spoken := message["refusal"] or message["audio"]["transcript"]:
        draft.text.append(spoken.text)
    if thought := message["reasoning_content"] or message["reasoning"] or message["thinking", "tool_plan"]:
        draft.reasoning.append(thought.text)
    else:
        draft.reasoning.extend(detail["text", "summary"].text for detail in message["reasoning_details"])
    for image in message["images"]:  # Ollama's are bare base64.
        draft.attachments.append(describe_attachment("image", Loose({"data": image.text}) if image.text else image))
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


class _StreamedCalls:
    """Finds the call that a delta belongs to.

    OpenAI numbers each call and names it once. Others leave the number out, give every call the number 0, or repeat
    the id and the name in each delta.
    """

    def __init__(self, draft: MessageBuilder) -> None:
        self._draft = draft
        self._known: dict[int | str | None, ToolCallBuilder] = {}

    def add(self, delta: Loose) -> None:
        function, index = delta["function", "custom"], delta["index"].count
        name, piece = function["name"].text, function["arguments", "input"].spelt
        call_id = "" if delta["id"].text == "null" else delta["id"].text  # Mistral's word for none.
        call = self._known.get(call_id) if index is None and call_id else None
        call = call or self._known.get(index)
        if call is None or _opens_another(call, call_id, name, piece):
            self._draft.calls.append(call := ToolCallBuilder(name))
        call.id, call.name = call.id or call_id, call.name or name
        if piece:
            call.pieces.append(piece)
        self._known[index] = self._known[None] = self._known[call_id] = call


def _opens_another(call: ToolCallBuilder, call_id: str, name: str, piece: str) -> bool:
    if not (name and call.name):
        return False
    if name != call.name or (call_id and call.id and call_id != call.id):
        return True
    has_ended = bool(call.pieces) and call.pieces[-1].endswith("}")
    return not call_id and has_ended and piece.startswith("{")
