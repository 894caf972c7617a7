"""What a model call or an MCP call means, in one form for every provider."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from playhead_proxy.model import Json


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Json
    """Parsed; the text as it was if it is not JSON."""
    id: str = ""


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    call_id: str = ""
    name: str = ""
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a conversation. Its role is `user`, `assistant` or `tool`; `system` only after the first turn."""

    role: str
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    attachments: tuple[str, ...] = ()
    """A few words on each image, file or sound, as in `image/png, 48 kB`."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str = ""
    parameters: Json = None
    is_hosted: bool = False
    """The provider runs it: web search, code execution, a remote MCP server."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """What the model was told."""

    model: str = ""
    system: str = ""
    messages: tuple[Turn, ...] = ()
    tools: tuple[Tool, ...] = ()
    settings: Mapping[str, Json] = field(default_factory=dict)
    """`temperature`, `top_p`, `max_tokens`, `seed`, `stop` and so on, under these names whatever the provider's are."""
    continues: str = ""
    """The id of the reply that this follows, where the provider keeps the history."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None = None
    """With those that were read from or written to a cache."""
    output_tokens: int | None = None
    """With those spent on reasoning."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What the model said, as far as its reply got."""

    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str = ""
    """In the provider's own word."""
    usage: Usage = Usage()
    model: str = ""
    fingerprint: str = ""
    id: str = ""
    error: str = ""
    is_streamed: bool = False
    hosted_calls: tuple[ToolCall, ...] = ()
    """Calls that the provider ran itself. Only `tool_calls` are for the agent to run."""
    attachments: tuple[str, ...] = ()
    """A few words on what is not text, as in `image/png, 48 kB` or `2 embeddings of 1,536 dimensions`."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    provider: str
    """Who was called, where the host tells, and otherwise whose dialect it is: `openai`, `groq`, `anthropic`."""
    dialect: str
    prompt: Prompt
    answer: Answer


@dataclass(frozen=True, slots=True)
class McpCall:
    method: str
    tool: str = ""
    arguments: Json = None
    result: Json = None
    text: str = ""
    error: str = ""
