"""Google: Gemini's `generateContent`, at Google AI and at Vertex. As protobuf JSON, every name has two spellings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from playhead_proxy.wire.llm import Prompt, Tool, ToolResult, Turn
from playhead_proxy.wire.providers import Dialect, Provider, Route, anthropic, openai
from playhead_proxy.wire.reading import MAX_DEPTH, NOTHING, Loose, MessageBuilder, assemble, snake_case, total

# Vertex's older client asks for enums as numbers.
_FINISH_REASONS = (
    *("", "STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER"),
    *("BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MALFORMED_FUNCTION_CALL"),
)
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d{1,9})\]|\[['\"]([^'\"\[]*)['\"]\]")


def _prompt(body: Loose) -> Prompt:
    instruction = _get(body, "systemInstruction")
    system = instruction.text or "\n\n".join(part["text"].text for part in instruction["parts"])
    return assemble(body, map(_turn, body["contents"]), _tools(body), system=system)


def _turn(content: Loose) -> Turn:
    return MessageBuilder.of(content["parts"], _add_part).turn(content["role"].text)


def _read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    for event in events:
        candidate = next((each for each in event["candidates"] if not each["index"].count), NOTHING)
        for part in candidate["content"]["parts"]:
            _add_part(draft, part)
        reason = _get(candidate, "finishReason")
        if reason.count is not None:
            reason = Loose(_FINISH_REASONS[reason.count] if reason.count < len(_FINISH_REASONS) else reason.spelt)
        reason = reason or _get(_get(event, "promptFeedback"), "blockReason")
        draft.note(finish_reason=reason, model=_get(event, "modelVersion"), id=_get(event, "responseId"))
        usage = _get(event, "usageMetadata")
        draft.count(
            total(_get(usage, "promptTokenCount"), _get(usage, "toolUsePromptTokenCount")),
            total(_get(usage, "candidatesTokenCount"), _get(usage, "thoughtsTokenCount")),
        )


def _get(holder: Loose, name: str) -> Loose:
    return holder[name, snake_case(name)]


def _tools(body: Loose) -> Iterator[Tool]:
    for tool in body["tools"]:
        for name, value in tool.members():
            if name in ("functionDeclarations", "function_declarations"):
                for each in value:
                    parameters = each["parameters"] or _get(each, "parametersJsonSchema")
                    yield Tool(each["name"].text, each["description"].text, parameters.json)
            else:
                yield Tool(kind := snake_case(name[:64]), is_hosted=kind != "computer_use")


def _add_part(draft: MessageBuilder, part: Loose) -> None:
    if "text" in part:
        (draft.reasoning if part["thought"] else draft.text).append(part["text"].text)
    elif call := _get(part, "functionCall"):
        if call["name"]:
            draft.call(call["name"], call["id"], call["args"] or Loose({}))
        for piece in _get(call, "partialArgs") if draft.calls else ():
            _add_argument(draft.calls[-1].given.raw, piece)
    elif result := _get(part, "functionResponse"):
        said = result["response"]
        draft.results.append(ToolResult(said.spelt, result["id"].text, result["name"].text, bool(said["error"])))
    elif code := _get(part, "executableCode"):
        draft.call(Loose("code_execution"), code["id"], code, is_hosted=True)
    elif call := _get(part, "toolCall"):
        draft.call(_get(call, "toolType"), call["id"], call["args"], is_hosted=True)
    elif held := _get(part, "inlineData") or _get(part, "fileData"):
        draft.attach("file", held)


def _add_argument(holder: Any, piece: Loose) -> None:
    """Vertex can stream a call's arguments as values at JSON paths, and a string in several pieces."""
    found = _PATH_STEP.findall(_get(piece, "jsonPath").text)[:MAX_DEPTH]
    steps: list[int | str] = [int(index) if index else name or quoted for name, index, quoted in found]
    value = piece["stringValue", "string_value", "numberValue", "number_value", "boolValue", "bool_value"].raw
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        if isinstance(holder, dict) and isinstance(step, str):
            holder.setdefault(step, None)
        elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
            if step == len(holder):
                holder.append(None)
        else:
            return
        slots: Any = holder
        if following is None:
            slots[step] = slots[step] + value if isinstance(slots[step], str) and isinstance(value, str) else value
        elif slots[step] is None:
            slots[step] = [] if isinstance(following, int) else {}
        holder = slots[step]


def _embeddings_prompt(body: Loose) -> Prompt:
    if "instances" in body:
        return assemble(body, (Turn("user", each["content", "text", "prompt"].text) for each in body["instances"]))
    requests = body["requests"] or body
    return assemble(requests.first, (_turn(each["content"]) for each in requests if "content" in each))


def _find_hosted(body: Loose, _: Iterable[Loose]) -> Iterator[str]:
    for holder in (body, body["extra_body"]["google"]):  # Its OpenAI-compatible API takes its own fields apart.
        names = (name for name in ("cachedContent", "cached_content") if holder[name])
        yield from (f"a cache, which can hold tools ({name})" for name in names)


_GEMINI = Dialect(
    "gemini",
    _prompt,
    _read,
    lambda body, text, role: {"systemInstruction": {"parts": [{"text": text}]}},
    openai.SETTINGS | {"top_p": "topP", "top_k": "topK", "max_tokens": "maxOutputTokens", "stop": "stopSequences"},
    settings_in="generationConfig",
)
_EMBEDDINGS = Dialect("embeddings", _embeddings_prompt, openai.read_embeddings)

GEMINI = Provider(
    name="gemini",
    domains=("generativelanguage.googleapis.com",),
    routes=(
        Route(_GEMINI, ":(?:streamG|g)enerateContent", ["contents"]),
        Route(_EMBEDDINGS, ":(?:batchEmbedContents|embedContent)", ["content"]),
    ),
    model_in_path="/(?:models|tunedModels|endpoints)/([^/]+?)(?::|%3[Aa])[a-zA-Z]+",
    keys={"GEMINI_API_KEY": "x-goog-api-key", "GOOGLE_API_KEY": "x-goog-api-key"},
    address_variables=("GOOGLE_GEMINI_BASE_URL",),
    dummy_variables=("GEMINI_API_KEY",),
    spellings={
        "candidate_count": "n",
        "function_calling_config": "tool_choice",
        "response_schema": "response_format",
        "response_json_schema": "response_format",
        "thinking_config": "reasoning",
        "output_dimensionality": "dimensions",
        "task_type": "input_type",
    },
    setting_groups=("tool_config", "parameters", "requests"),
    system_fields=("systemInstruction", "system_instruction"),
    tool_fields=("functionDeclarations", "function_declarations", "parametersJsonSchema", "parameters_json_schema"),
    find_hosted=_find_hosted,
)
VERTEX = Provider(
    name="vertex",
    host_pattern=r"(?:^|[.-])aiplatform\.(?:[a-z]+\.rep\.)?googleapis\.com$",
    routes=(
        Route(anthropic.MESSAGES, "/anthropic/models/(?!count-tokens)[^/]+:(?:streamR|r)awPredict", ["messages"]),
        Route(openai.CHAT, "/(?!count-tokens)[^/]+:(?:streamR|r)awPredict", ["messages|prompt"]),
        Route(_EMBEDDINGS, "/models/[^/]{0,99}embedding[^/]{0,99}:predict", ["instances"]),
    ),
    keys={"GOOGLE_OAUTH_ACCESS_TOKEN": "authorization"},
)
