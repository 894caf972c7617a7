"""OpenAI's Responses API, where a prompt and an answer are both lists of items."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from playhead_proxy.model import Message
from playhead_proxy.wire.llm import Prompt, Tool, ToolResult, Turn
from playhead_proxy.wire.llm.builder import MessageBuilder, assemble, describe_attachment
from playhead_proxy.wire.llm.loose import NOTHING, Loose, parse, total
from playhead_proxy.wire.llm.replies import message_of
from playhead_proxy.wire.providers.openai_chat import add_content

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


def prompt(body: Loose) -> Prompt:
    system = "\n\n".join(each.text for each in body["instructions"])
    tools = [*_tools(body["tools"]), *added_tools(body["input"])]
    found = assemble(body, _turns(body["input"]), tools, system=system)
    return replace(found, continues=body["previous_response_id"].text or _id_of(body["conversation"]))


def added_tools(items: Loose) -> Iterator[Tool]:
    """Those that come in the course of the conversation: `additional_tools`, or what a tool search has loaded."""
    for item in items:
        if item["type"].text in ("additional_tools", "tool_search_output"):
            yield from _tools(item["tools"])


def conversation(messages: Sequence[Message]) -> Loose:
    """A WebSocket's many requests as one body: the last request, with all that was said before it as its input."""
    items: list[object] = []
    first, last, heard = NOTHING, NOTHING, list[object]()
    for message in messages:
        event = parse(message.data)
        if message.from_client and event["type"].text == "response.create":
            first, last = first or event, event
            items += [*heard, *(item.raw for item in event["input"])]
            heard = []
        elif event["type"].text == "response.output_item.done":
            heard.append(event["item"].raw)
    whole = {"input": items, "previous_response_id": first["previous_response_id"].raw}
    return Loose({name: value.raw for name, value in last.members()} | whole)


def read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    """Of a WebSocket's many responses, the last one, with the tokens of them all."""
    items: dict[int | str, MessageBuilder] = {}
    usages = [NOTHING]
    for event in events:
        kind, key = event["type"].text, event["output_index"].count
        place = event["item_id"].text or event["item"]["id"].text if key is None else key
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[place] = _items([event["item"]])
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
                items = dict(enumerate(_items([item]) for item in response["output"]))
    for item in items.values():
        draft.extend(item)
    draft.count(*(total(*(usage[name] for usage in usages)) for name in ("input_tokens", "output_tokens")))


def _note(draft: MessageBuilder, response: Loose) -> None:
    draft.note(id=response["id"], model=response["model"], error=Loose(message_of(response["error"])))
    if response["status"].text not in ("queued", "in_progress"):
        draft.note(finish_reason=response["incomplete_details"]["reason"] or response["status"])


def _add_delta(item: MessageBuilder, kind: str, piece: str) -> None:
    if kind in _TEXT_DELTAS:
        item.text.append(piece)
    elif kind in _REASONING_DELTAS:
        item.reasoning.append(piece)
    elif kind.endswith(_ARGUMENT_DELTAS) and item.calls:
        item.calls[-1].pieces.append(piece)


def _id_of(reference: Loose) -> str:
    return reference.text or reference["id"].text


def _tools(tools: Loose) -> Iterator[Tool]:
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
            yield _items(turn).turn(role)


def _items(items: Iterable[Loose]) -> MessageBuilder:
    draft = MessageBuilder()
    for item in items:
        kind = item["type"].text
        if kind == "reasoning":
            parts = item["summary"] or item["content"]
            draft.extend(MessageBuilder(reasoning=["\n\n".join(part["text"].text for part in parts)]))
        elif kind.endswith("_call"):
            tool = kind.removesuffix("_call")
            name = item["name"] or Loose(tool)
            draft.call(name, item["call_id", "id"], item[_ARGUMENTS], is_hosted=_is_hosted(tool, item))
            if tool == "image_generation" and item["result"]:
                draft.attachments.append(describe_attachment("image", item))
        elif kind.endswith("_call_output"):
            draft.results.append(ToolResult(_output(item["output"]), item["call_id", "id"].text))
        else:
            add_content(draft, item if item.text else item["content"])
    return draft


def _output(output: Loose) -> str:
    content = MessageBuilder()
    add_content(content, output)
    return content.result_text() or (output.spelt if output else "")
