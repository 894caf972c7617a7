"""Whether a model's answer is whole, going by its finish reason.

Providers keep adding ways to fail, so only the normal endings are listed and any other is abnormal. A gateway may pass
on the word of the provider behind it, so each of these counts in every dialect, and case does not count.
"""

_NORMAL_BY_DIALECT = {
    "openai-chat": ("stop", "tool_calls", "function_call"),
    "servers compatible with openai-chat": ("eos", "eos_token", "end"),
    "openai-responses": ("completed",),
    "anthropic and bedrock-converse": ("end_turn", "stop_sequence", "tool_use"),
    "gemini and ollama": ("stop",),
    "cohere": ("complete", "stop_sequence", "tool_call"),
    "bedrock-invoke, for Titan and Jurassic": ("finish", "finished", "stop_criteria_met", "endoftext"),
}
_NORMAL = frozenset(reason for reasons in _NORMAL_BY_DIALECT.values() for reason in reasons)
_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens")
_PAUSES = ("pause_turn", "compaction")


def is_abnormal(reason: str) -> bool:
    """A reply with no reason is not abnormal for that: embeddings have none, and some servers give none."""
    return bool(reason) and reason.casefold() not in _NORMAL


def is_out_of_tokens(reason: str) -> bool:
    """Whether a higher `max_tokens` would have let the model go on."""
    return reason.casefold() in _OUT_OF_TOKENS


def is_pause(reason: str) -> bool:
    """Whether the provider expects to be sent the reply back, and then goes on with it."""
    return reason.casefold() in _PAUSES
