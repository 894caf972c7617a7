"""Bedrock's InvokeModel, which carries each model maker's own body.

The body's shape tells whose it is. The model's id cannot: it may be the ARN of a profile or of an imported model.
"""

from collections.abc import Callable, Sequence

from playhead_proxy.wire.llm import Prompt
from playhead_proxy.wire.llm.builder import MessageBuilder, assemble, plain_turns
from playhead_proxy.wire.llm.loose import Loose
from playhead_proxy.wire.providers import anthropic, bedrock_converse, cohere, embeddings, openai_chat

# A name at the top of a reply, or of a stream's first event, and who reads such a reply.
_READERS: tuple[tuple[tuple[str, ...], Callable[[MessageBuilder, Sequence[Loose]], None]], ...] = (
    (("embedding", "embeddings", "embeddingsByType"), embeddings.read),
    (("type", "completion"), anthropic.read),
    (("output", "messageStart", "contentBlockStart", "contentBlockDelta"), bedrock_converse.read),
    (("choices",), openai_chat.read),
    (("text", "generations", "event_type", "is_finished"), cohere.read),
)


def prompt(body: Loose) -> Prompt:
    if "anthropic_version" in body:
        return anthropic.prompt(body)
    if "messages" in body:
        block = body["messages"].first["content"].first
        is_nova = isinstance(block.raw, dict) and "type" not in block
        return bedrock_converse.prompt(body) if is_nova else openai_chat.prompt(body)
    if "message" in body:
        return cohere.prompt(body)
    return assemble(body, plain_turns(body["prompt"])) if "prompt" in body else embeddings.prompt(body)


def read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    if not events:
        return
    reader = next((reader for names, reader in _READERS if any(name in events[0] for name in names)), _read_text)
    reader(draft, events)
    metrics, counted = events[-1]["amazon-bedrock-invocationMetrics"], draft.usage
    draft.count(metrics["inputTokenCount"].count, metrics["outputTokenCount"].count)
    if reader is anthropic.read or reader is bedrock_converse.read:  # Their own counts include the cache.
        draft.count(counted.input_tokens, None)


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
