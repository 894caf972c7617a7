"""Bedrock's Converse and ConverseStream. Nova models speak the same through InvokeModel."""

from collections.abc import Iterator, Sequence

from playhead_proxy.wire.llm import Prompt, Tool, ToolResult, Turn
from playhead_proxy.wire.llm.builder import MessageBuilder, ToolCallBuilder, assemble, describe_attachment
from playhead_proxy.wire.llm.loose import Loose, total
from playhead_proxy.wire.providers import anthropic

_ATTACHED = ("image", "document", "video", "audio")


def prompt(body: Loose) -> Prompt:
    system = "\n\n".join(filter(None, map(_text, body["system"])))
    return assemble(body, map(_turn, body["messages"]), _tools(body), system=system)


def read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    calls: dict[int | None, ToolCallBuilder] = {}
    for event in events:
        if start := event["contentBlockStart"]:
            if use := start["start"]["toolUse"]:
                calls[start["contentBlockIndex"].count] = _add_call(draft, use)
        elif more := event["contentBlockDelta"]:
            draft.text.append(more["delta"]["text"].text)
            draft.reasoning.append(more["delta"]["reasoningContent"]["text"].text)
            if call := calls.get(more["contentBlockIndex"].count):
                call.pieces.append(more["delta"]["toolUse"]["input"].spelt)
        else:
            for block in event["output"]["message"]["content"]:
                _add_block(draft, block)
            draft.note(finish_reason=(event["messageStop"] or event)["stopReason"])
            summary = event["metadata"] or event
            draft.note(model=summary["trace"]["promptRouter"]["invokedModelId"])
            usage = summary["usage"]
            cached = (usage[f"cache{way}InputTokens", f"cache{way}InputTokenCount"] for way in ("Read", "Write"))
            draft.count(total(usage["inputTokens"], *cached), usage["outputTokens"].count)


def _tools(body: Loose) -> Iterator[Tool]:
    for tool in body["toolConfig"]["tools"]:
        if spec := tool["toolSpec"]:
            yield Tool(spec["name"].text, spec["description"].text, spec["inputSchema"]["json"].json)
        elif tool["systemTool"]:
            yield Tool(tool["systemTool"]["name"].text, is_hosted=True)
    yield from anthropic.tools(body["additionalModelRequestFields"])
    for message in body["messages"]:
        for block in message["content"]:
            if (added := block["toolAddition"]["tool"])["serverName"]:
                yield Tool(added["name", "serverName"].text, is_hosted=True)


def _turn(message: Loose) -> Turn:
    draft = MessageBuilder()
    for block in message["content"]:
        _add_block(draft, block)
        if result := block["toolResult"]:
            content = MessageBuilder()
            for part in result["content"]:
                _add_block(content, part)
            failed = result["status"].text == "error"
            draft.results.append(ToolResult(content.result_text(), result["toolUseId"].text, is_error=failed))
    return draft.turn(message["role"].text)


def _add_block(draft: MessageBuilder, block: Loose) -> None:
    draft.text.append(_text(block))
    draft.reasoning.append(block["reasoningContent"]["reasoningText"]["text"].text)
    draft.attachments.extend(describe_attachment(kind, block[kind]) for kind in _ATTACHED if kind in block)
    if block["toolUse"]:
        _add_call(draft, block["toolUse"])


def _add_call(draft: MessageBuilder, use: Loose) -> ToolCallBuilder:
    return draft.call(use["name"], use["toolUseId"], use["input"], is_hosted=use["type"].text == "server_tool_use")


def _text(block: Loose) -> str:
    cited = (part["text"].text for part in block["citationsContent"]["content"])
    return block["text", "json"].spelt or block["guardContent"]["text"]["text"].text or "".join(cited)
