"""Ollama: its own `/api/chat` and `/api/generate`. A stream is JSON lines, each shaped as a whole reply is."""

from collections.abc import Sequence

from playhead_proxy.wire.llm import Prompt
from playhead_proxy.wire.providers import Dialect, Provider, Route, openai
from playhead_proxy.wire.reading import Loose, MessageBuilder, assemble


def _prompt(body: Loose) -> Prompt:
    if "prompt" not in body:
        return openai.chat_prompt(body)
    asked = openai.turn(Loose({"content": body["prompt"].raw, "images": body["images"].raw}))
    return assemble(body, [asked], system=body["system"].text)


def _read(draft: MessageBuilder, events: Sequence[Loose]) -> None:
    for event in events:
        openai.add_message(draft, event["message"])
        draft.text.append(event["response"].text)
        draft.reasoning.append(event["thinking"].text)
        draft.note(model=event["model"], finish_reason=event["done_reason"])
        draft.count(event["prompt_eval_count"].count, event["eval_count"].count)


_CHAT = Dialect(
    "ollama",
    _prompt,
    _read,
    lambda body, text, role: openai.with_system_message(body, text, role) or {"system": text},
    openai.SETTINGS | {"max_tokens": "num_predict"},
    settings_in="options",
)

OLLAMA = Provider(
    name="ollama",
    domains=("ollama.com",),
    routes=(
        Route(_CHAT, "/api/(?:chat|generate)", ["messages|prompt", "model"]),
        Route(openai.EMBEDDINGS, "/api/embed(?:dings)?", ["input|prompt", "model"]),
    ),
    spellings={"repeat_penalty": "repetition_penalty", "think": "reasoning"},
)
