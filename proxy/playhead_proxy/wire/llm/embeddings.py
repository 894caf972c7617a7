"""Reads a reply that holds embeddings. Its few shapes recur among providers, so one reader takes them all.

The vectors are described, not kept.
"""

from collections.abc import Sequence

from playhead_proxy.text import count
from playhead_proxy.wire.llm.builder import MessageBuilder
from playhead_proxy.wire.llm.loose import Loose, total


def read_embeddings(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    for reply in events[:1]:
        usage = reply["usage"]["prompt_tokens", "total_tokens"].count
        others = (
            reply["meta"]["billed_units"]["input_tokens"],
            reply["prompt_eval_count", "inputTextTokenCount"],
            reply["usageMetadata"]["promptTokenCount"],
            *(each["embeddings"]["statistics"]["token_count"] for each in reply["predictions"]),
        )
        draft.count(total(*others) if usage is None else usage, None)
        draft.note(model=reply["model"], id=reply["id"])
        if vectors := _vectors(reply):
            first = vectors[0].raw
            size = f" of {count(len(first), 'dimension')}" if isinstance(first, list) else ""
            draft.attachments.append(count(len(vectors), "embedding") + size)


def _vectors(reply: Loose) -> list[Loose]:
    listed = reply["data", "embeddings", "predictions"]
    if isinstance(listed.raw, dict):  # Cohere gives one list for each type of number asked for.
        listed = next((each for _, each in listed.members()), Loose())
    holders = list(listed) or ([reply] if "embedding" in reply else [])
    held = (each["embedding", "embeddings"] or each for each in holders)
    return [each["values"] or each for each in held]
