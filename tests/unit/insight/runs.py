"""Small runs, built from the exchanges of tests/unit/match/scene.py."""

import json

from tests.unit.match.scene import RECORDED, chat, record


def said(text=None, *calls, id="chatcmpl-1", model="m-2026", fingerprint="fp_1"):
    """A reply in OpenAI's dialect. Each call is (id, name, arguments)."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for call_id, name, arguments in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    return {"id": id, "model": model, "system_fingerprint": fingerprint, "choices": [choice], "usage": usage}


def message_of(reply):
    return reply["choices"][0]["message"]


def conversation(opening, *answers, system="Be brief."):
    """One model call for each answer, the user saying "And?" in between."""
    history = [{"role": "system", "content": system}, opening]
    for answer in answers:
        yield chat(*history, reply=said(answer, id=f"chatcmpl-{answer}"))
        history += [message_of(said(answer)), "And?"]


def run_of(*exchanges, at=RECORDED):
    return record(lambda _: list(exchanges), at=at)
