"""Cohere: Chat, versions 1 and 2, and Generate. Version 2 writes its messages much as OpenAI does."""

from collections.abc import Iterator, Sequence

from playhead_proxy.wire.llm import Prompt, Tool, ToolResult, Turn
from playhead_proxy.wire.providers import Body, Dialect, Provider, Route, openai
from playhead_proxy.wire.reading import NOTHING, Loose, MessageBuilder, assemble


def prompt(body: Loose) -> Prompt:
    if "messages" in body or "prompt" in body:
        return openai.chat_prompt(body)
    latest = [body] if body["message"] or body["tool_results"] else []
    turns = map(_v1_turn, [*body["chat_history"], *latest])
    return assemble(body, turns, _v1_tools(body), system=body["preamble"].text)


def read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    for event in events:
        if "type" in event:
            _read_v2_event(draft, event)
        else:
            _read_v1_event(draft, event)


def _v1_tools(body: Loose) -> Iterator[Tool]:
    for tool in body["tools"]:
        yield Tool(tool["name"].text, tool["description"].text, tool["parameter_definitions"].json)
    for connector in body["connectors"]:
        yield Tool(connector["id"].text, is_hosted=True)


def _v1_turn(message: Loose) -> Turn:
    draft = MessageBuilder(text=[message["message"].text])
    _add_v1_calls(draft, message)
    for result in message["tool_results"]:
        draft.results.append(ToolResult(result["outputs"].spelt, name=result["call"]["name"].text))
    return draft.turn(message["role"].text)


def _add_v1_calls(draft: MessageBuilder, message: Loose) -> None:
    for call in message["tool_calls"]:
        draft.call(call["name"], NOTHING, call["parameters"])


def _read_v1_event(draft: MessageBuilder, event: Loose) -> None:
    if event["event_type"].text == "tool-calls-generation":  # It repeats what the chunks before it brought.
        draft.calls.clear()
        _add_v1_calls(draft, event)
    elif delta := event["tool_call_delta"]:
        draft.text.append((delta["text"] or event["text"]).text)
        if delta["name"]:
            draft.call(delta["name"], NOTHING, NOTHING, index=delta["index"].count)
        draft.add_arguments(delta["index"].count, delta["parameters"].text)
    elif "event_type" in event or "is_finished" in event:
        draft.text.append("" if event["index"].count else event["text"].text)
        _read_whole(draft, event["response"])
        draft.note(finish_reason=event["finish_reason"])
    else:
        _read_whole(draft, event)


def _read_whole(draft: MessageBuilder, reply: Loose) -> None:
    """A reply of either version, or the copy of one that ends a stream of version 1."""
    said = reply["generations"].first or reply
    if said["text"]:
        if "is_finished" not in said:
            draft.text.clear()
        draft.text.append(said["text"].text)
    if reply["tool_calls"]:
        draft.calls.clear()
        _add_v1_calls(draft, reply)
    openai.add_message(draft, reply["message"])
    draft.note(id=reply["response_id", "id"], finish_reason=said["finish_reason"])
    _count(draft, reply["usage", "meta"])


def _read_v2_event(draft: MessageBuilder, event: Loose) -> None:
    delta, index = event["delta"], event["index"].count
    message = delta["message"]
    draft.text.append(message["content"]["text"].text)
    draft.reasoning.append((message["content"]["thinking"] or message["tool_plan"]).text)
    function = message["tool_calls"].first["function"]
    if event["type"].text == "tool-call-start":
        draft.call(function["name"], message["tool_calls"].first["id"], NOTHING, index=index)
    draft.add_arguments(index, function["arguments"].text)
    draft.note(id=event["id"], finish_reason=delta["finish_reason"], error=delta["error"])
    _count(draft, delta["usage"])


def _count(draft: MessageBuilder, usage: Loose) -> None:
    """Billing leaves out the tokens of Cohere's own template, but it is all that some replies have."""
    for counts in (usage["billed_units"], usage["tokens"]):
        draft.count(counts["input_tokens"].count, counts["output_tokens"].count)


def _with_system(body: Body, text: str, role: str) -> Body | None:
    return openai.with_system_message(body, text, role) or (None if "prompt" in body else {"preamble": text})


_CHAT = Dialect(
    "cohere", prompt, read, _with_system, openai.SETTINGS | {"top_p": "p", "top_k": "k", "stop": "stop_sequences"}
)

COHERE = Provider(
    name="cohere",
    domains=("api.cohere.com", "api.cohere.ai"),
    routes=(
        Route(_CHAT, "/v[12]/(?:chat|generate)", ["messages?|prompt", "model|chat_history|preamble"]),
        Route(openai.EMBEDDINGS, "/v[12]/embed", ["texts|inputs|images", "model|input_type"]),
    ),
    keys={"CO_API_KEY": "authorization", "COHERE_API_KEY": "authorization"},
    address_variables=("CO_API_URL",),
    dummy_variables=("CO_API_KEY",),
    spellings={"num_generations": "n", "output_dimension": "dimensions"},
    normal_endings=("complete", "tool_call"),
    system_fields=("preamble",),
    history_fields=("chat_history",),
    parameter_maps=("parameter_definitions",),
    conversation_fields=("conversation_id",),
)
