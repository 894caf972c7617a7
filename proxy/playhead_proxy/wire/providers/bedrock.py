"""Amazon Bedrock: Converse, which Nova models also speak through InvokeModel, and InvokeModel.

InvokeModel carries each model maker's own body, and the body's shape tells whose it is. The model's id cannot: it may
be the ARN of a profile or of an imported model.
"""

from collections.abc import Callable, Iterator, Sequence

from playhead_proxy.wire.llm import Prompt, Tool, ToolResult
from playhead_proxy.wire.providers import Dialect, Provider, Route, anthropic, cohere, openai
from playhead_proxy.wire.reading import Loose, MessageBuilder, assemble, describe_attachment, plain_turns, total

_ATTACHED = ("image", "document", "video", "audio")


def _converse_prompt(body: Loose) -> Prompt:
    system = "\n\n".join(filter(None, map(_text, body["system"])))
    turns = (MessageBuilder.of(each["content"], _add_to_turn).turn(each["role"].text) for each in body["messages"])
    return assemble(body, turns, _tools(body), system=system)


def _read_converse(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    for event in events:
        if start := event["contentBlockStart"]:
            if start["start"]["toolUse"]:
                _add_block(draft, start["start"], start["contentBlockIndex"].count)
        elif more := event["contentBlockDelta"]:
            draft.text.append(more["delta"]["text"].text)
            draft.reasoning.append(more["delta"]["reasoningContent"]["text"].text)
            draft.add_arguments(more["contentBlockIndex"].count, more["delta"]["toolUse"]["input"].spelt)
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


def _add_to_turn(draft: MessageBuilder, block: Loose) -> None:
    _add_block(draft, block)
    if result := block["toolResult"]:
        text = MessageBuilder.of(result["content"], _add_block).result_text()
        draft.results.append(ToolResult(text, result["toolUseId"].text, is_error=result["status"].text == "error"))


def _add_block(draft: MessageBuilder, block: Loose, index: int | None = None) -> None:
    draft.text.append(_text(block))
    draft.reasoning.append(block["reasoningContent"]["reasoningText"]["text"].text)
    draft.attachments.extend(describe_attachment(kind, block[kind]) for kind in _ATTACHED if kind in block)
    if use := block["toolUse"]:
        is_hosted = use["type"].text == "server_tool_use"
        draft.call(use["name"], use["toolUseId"], use["input"], is_hosted=is_hosted, index=index)


def _text(block: Loose) -> str:
    cited = (part["text"].text for part in block["citationsContent"]["content"])
    return block["text", "json"].spelt or block["guardContent"]["text"]["text"].text or "".join(cited)


def _invoke_prompt(body: Loose) -> Prompt:
    if "anthropic_version" in body:
        return anthropic.prompt(body)
    if "messages" in body:
        block = body["messages"].first["content"].first
        is_nova = isinstance(block.raw, dict) and "type" not in block
        return _converse_prompt(body) if is_nova else openai.chat_prompt(body)
    if "message" in body:
        return cohere.prompt(body)
    return assemble(body, plain_turns(body["prompt"])) if "prompt" in body else _embeddings_prompt(body)


def _read_invoke(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    if not events:
        return
    reader = next((reader for names, reader in _READERS if any(name in events[0] for name in names)), _read_text)
    reader(draft, events)
    metrics, counted = events[-1]["amazon-bedrock-invocationMetrics"], draft.input_tokens
    draft.count(metrics["inputTokenCount"].count, metrics["outputTokenCount"].count)
    if reader is anthropic.read or reader is _read_converse:  # Their own counts include the cache.
        draft.count(counted, None)


def _read_text(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    """Titan's `results`, Mistral's `outputs`, Jurassic's `completions` and Llama's `generation`."""
    for event in events:
        result = event["results", "outputs", "completions"].first or event
        draft.text.append((result["data"] or result)["outputText", "generation", "text"].text)
        draft.note(finish_reason=result["completionReason", "stop_reason"] or result["finishReason"]["reason"])
        draft.count(
            event["inputTextTokenCount", "prompt_token_count"].count,
            result["tokenCount", "totalOutputTextTokenCount", "generation_token_count"].count,
        )


def _embeddings_prompt(body: Loose) -> Prompt:
    if "singleEmbeddingParams" in body:  # Nova's.
        return assemble(body, plain_turns(body["singleEmbeddingParams"]["text"]["value"]))
    return openai.embeddings_prompt(body)


# A name at the top of a reply, or of a stream's first event, and who reads such a reply.
_READERS: tuple[tuple[tuple[str, ...], Callable[[MessageBuilder, Sequence[Loose]], None]], ...] = (
    (("embedding", "embeddings", "embeddingsByType"), openai.read_embeddings),
    (("type", "completion"), anthropic.read),
    (("output", "messageStart", "contentBlockStart", "contentBlockDelta"), _read_converse),
    (("choices",), openai.read_chat),
    (("text", "generations", "event_type", "is_finished"), cohere.read),
)
_CONVERSE = Dialect(
    "bedrock-converse",
    _converse_prompt,
    _read_converse,
    lambda body, text, role: {"system": [{"text": text}]},
    {"temperature": "temperature", "top_p": "topP", "max_tokens": "maxTokens", "stop": "stopSequences"},
    settings_in="inferenceConfig",
)
_INVOKE = Dialect("bedrock-invoke", _invoke_prompt, _read_invoke)
_EMBEDDINGS = Dialect("embeddings", _embeddings_prompt, openai.read_embeddings)

BEDROCK = Provider(
    name="bedrock",
    host_pattern=r"(?:^|\.)bedrock-(?:runtime|mantle)[a-z0-9.-]*\.(?:amazonaws\.com|api\.aws)$",
    routes=(
        Route(_CONVERSE, "/model/.+/converse(?:-stream)?", ["messages|promptVariables"]),
        Route(_EMBEDDINGS, "/model/[^/]{0,99}embed[^/]{0,99}/invoke", ["inputText|texts|inputs|taskType"]),
        Route(_INVOKE, "/model/.+/invoke(?:-with-response-stream)?", ["messages?|prompt|inputText|texts"]),
    ),
    model_in_path="/model/(.+)/(?:converse|invoke)[a-z-]*",
    keys={"AWS_BEARER_TOKEN_BEDROCK": "authorization"},
    address_variables=("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    dummy_variables=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    spellings={"max_gen_len": "max_tokens", "max_token_count": "max_tokens", "reasoning_config": "reasoning"},
    setting_groups=("text_generation_config", "additional_model_request_fields"),
    token_headers=("x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count"),
    normal_endings=("finish", "finished", "stop_criteria_met", "endoftext"),  # Titan's and Jurassic's.
    tool_lists=("toolConfig",),
    tool_fields=("toolSpec", "inputSchema", "json"),
    hosted_fields={"promptVariables": "a stored prompt"},
    hosted_paths={":prompt/": "a stored prompt"},
)
