"""Ollama's own `/api/chat` and `/api/generate`. A stream is JSON lines, each shaped as a whole reply is."""

from collections.abc import Sequence

from playhead_proxy.wire.llm import Prompt
from playhead_proxy.wire.llm.builder import MessageBuilder, assemble
from playhead_proxy.wire.llm.loose import Loose
from playhead_proxy.wire.providers import openai_chat


def prompt(body: Loose) -> Prompt:
    if "prompt" not in body:
        return openai_chat.prompt(body)
    asked = openai_chat.turn(Loose({"content": body["prompt"].raw, "images": body["images"].raw}))
    return assemble(body, [asked], system=body["system"].text)


def read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    for event in events:
        openai_chat.add_message(draft, event["message"])
        draft.text.append(event["response"].text)
        draft.reasoning.append(event["thinking"].text)
        draft.note(model=event["model"], finish_reason=event["done_reason"])
        draft.count(event["prompt_eval_count"].count, event["eval_count"].count)
