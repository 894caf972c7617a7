"""All of one step."""

import json
from dataclasses import replace

from playhead_proxy.cli.terminal.conversation import print_answer, print_prompt
from playhead_proxy.cli.terminal.ink import Ink, block, line
from playhead_proxy.cli.terminal.timeline import print_title
from playhead_proxy.insight import views
from playhead_proxy.insight.timeline import Timeline, body_text
from playhead_proxy.model import Headers, Request, Response, Step
from playhead_proxy.wire.meaning import ModelCall


def print_step(step: Step, index: int, *, raw: bool) -> None:
    row = replace(Timeline().add(step), index=index)
    print_title(row)
    line()
    if isinstance(row.call, ModelCall) and not raw:
        prompt, answer = row.call.prompt, row.call.answer
        facts = [f"asked for {prompt.model}", answer.model and f"served by {answer.model}", answer.fingerprint]
        block(0, "model", ", ".join(filter(None, facts)), "faint")
        print_prompt(prompt, 0, full=True)
        line()
        print_answer(answer, 0, full=True)
    else:
        _print_exchange(step)
    if row.is_error and step.outcome and step.outcome.failure:
        block(0, Ink("error", "error"), step.outcome.failure.message, "error")


def _print_exchange(step: Step) -> None:
    if isinstance(step.input, Request):
        _print_message(f"{step.input.method} {step.input.url}", step.input.headers, step.input.body)
    else:
        block(0, "sends", json.dumps(views.input_view(step.input), indent=2, ensure_ascii=False))
    result = step.output
    if isinstance(result, Response):
        _print_message(f"{result.status} {result.reason}", result.headers, result.body)
        for message in result.messages:
            block(0, f"{message.at:6.2f}s {'→' if message.from_client else '←'}", body_text(message.data))
    elif result:
        block(0, "gets", json.dumps(views.output_view(result), indent=2, ensure_ascii=False))
    for label, content in views.state_view(step).items():
        block(0, label, json.dumps(content, indent=2, ensure_ascii=False))


def _print_message(first_line: str, headers: Headers, body: bytes) -> None:
    line(Ink(first_line, "told"))
    for name, value in headers:
        line(Ink(f"{name}: {value}", "faint"))
    for row in ["", *_indented(body_text(body)).replace("\r\n", "\n").rstrip("\n").split("\n")] if body else []:
        line(row.expandtabs(4))
    line()


def _indented(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text
