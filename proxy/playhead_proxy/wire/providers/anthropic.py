"""Anthropic: Messages and legacy Text Completions, which Vertex and Bedrock also carry."""

from collections.abc import Iterator, Sequence

from playhead_proxy.wire.llm import Prompt, Tool, ToolResult
from playhead_proxy.wire.providers import Dialect, Provider, Route
from playhead_proxy.wire.reading import NOTHING, Loose, MessageBuilder, assemble, plain_turns, total

_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# Anthropic defines these and the agent runs them. Any other tool with a type of its own is taken to be hosted.
_RUN_BY_THE_AGENT = ("custom", "bash_", "text_editor_", "computer_", "browser_", "memory_", "wait_")
_ATTACHED = ("image", "document", "container_upload", "search_result")


def prompt(body: Loose) -> Prompt:
    turns = [MessageBuilder.of(each["content"], _add_to_turn).turn(each["role"].text) for each in body["messages"]]
    system = "\n\n".join(block.text or block["text"].text for block in body["system"])
    return assemble(body, turns or plain_turns(body["prompt"]), tools(body), system=system)


def read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    usage: dict[str, Loose] = {}
    for event in events:
        kind, delta, index = event["type"].text, event["delta"], event["index"].count
        if kind == "content_block_start":
            _add_block(draft, event["content_block"], index)
        elif kind == "content_block_delta":
            draft.text.append(delta["text"].text)
            draft.reasoning.append(delta["thinking"].text)
            draft.add_arguments(index, delta["partial_json"].text)
        else:
            message = event["message"] if kind == "message_start" else event
            draft.note(id=message["id"], model=message["model"], finish_reason=(delta or message)["stop_reason"])
            draft.text.append(message["completion"].text)
            for block in message["content"]:
                _add_block(draft, block)
            usage.update(message["usage"].members())
    draft.count(total(*(usage.get(name, NOTHING) for name in _INPUT_COUNTS)), usage.get("output_tokens", NOTHING).count)


def tools(body: Loose) -> Iterator[Tool]:
    declared = [*body["tools"], *_added_tools(body)]
    for tool in declared:
        kind = tool["type"].text
        is_hosted = bool(kind) and not kind.startswith(_RUN_BY_THE_AGENT)
        name = tool["name", "mcp_server_name", "server_name", "type"].text
        yield Tool(name, tool["description"].text, tool["input_schema"].json, is_hosted)
    listed = {tool["mcp_server_name"].text for tool in declared if "mcp_server_name" in tool}
    for server in body["mcp_servers"]:
        if server["name"].text not in listed:
            yield Tool(server["name"].text, is_hosted=True)


def _added_tools(body: Loose) -> Iterator[Loose]:
    """A `tool_addition` stands in a message, or in the compaction block that has replaced that message."""
    for message in body["messages"]:
        for block in message["content"]:
            for change in (block, *block["tool_changes"]):
                # A plain reference names a tool that is declared elsewhere in the request.
                if change["type"].text == "tool_addition" and change["tool"]["type"].text != "tool_reference":
                    yield change["tool"]["definition"] or change["tool"]


def _add_to_turn(draft: MessageBuilder, block: Loose) -> None:
    if block["type"].text == "tool_result":
        text = MessageBuilder.of(block["content"], _add_block).result_text()
        draft.results.append(ToolResult(text, block["tool_use_id"].text, is_error=bool(block["is_error"])))
    else:
        _add_block(draft, block)


def _add_block(draft: MessageBuilder, block: Loose, index: int | None = None) -> None:
    kind = block["type"].text
    if kind.endswith("tool_use"):
        draft.call(block["name"], block["id"], block["input"], is_hosted=kind != "tool_use", index=index)
    elif kind in _ATTACHED:
        draft.attach(kind, block)
    draft.text.append(block.text or block["text"].text)
    draft.reasoning.append(block["thinking"].text)


MESSAGES = Dialect(
    "anthropic",
    prompt,
    read,
    lambda body, text, role: {"system": text} if "messages" in body else None,
    {name: name for name in ("temperature", "top_p", "top_k", "max_tokens")} | {"stop": "stop_sequences"},
    marker="anthropic_version",
)

ANTHROPIC = Provider(
    name="anthropic",
    domains=("api.anthropic.com",),
    routes=(
        Route(MESSAGES, "/v1/messages", ["messages", "role|model|max_tokens"]),
        Route(MESSAGES, "/v1/complete", ["max_tokens_to_sample"]),
    ),
    keys={"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": "authorization"},
    address_variables=("ANTHROPIC_BASE_URL",),
    dummy_variables=("ANTHROPIC_API_KEY",),
    spellings={
        "max_tokens_to_sample": "max_tokens",
        "output_format": "response_format",
        "thinking": "reasoning",
        "effort": "reasoning_effort",
    },
    setting_groups=("output_config",),
    normal_endings=("end_turn", "stop_sequence", "tool_use"),
    token_limit_endings=("max_tokens",),
    pause_endings=("pause_turn", "compaction"),
    system_fields=("system",),
    tool_fields=("input_schema",),
    hosted_fields={"container": "a container"},
)
