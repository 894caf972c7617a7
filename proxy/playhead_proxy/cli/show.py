"""`playhead show`, which prints a run as a timeline, or all of one step."""

import json
import shlex
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import option
from playhead_proxy.cli.style import STATUS_STYLES, Styled, block, duration, labels_of, line, print_json, when
from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight import views
from playhead_proxy.insight.timeline import Row, Timeline, body_text, call_text, json_text, result_text
from playhead_proxy.model import Headers, Recording, Request, Response, Step
from playhead_proxy.related import threads
from playhead_proxy.text import clip, count
from playhead_proxy.wire import tagged
from playhead_proxy.wire.finish_reasons import is_abnormal
from playhead_proxy.wire.llm import Answer, McpCall, ModelCall, Prompt, ToolCall, Usage

_MARGIN = 6
_DEEPEST = 12
_EXCERPT = 4000


@click.command()
@options.run()
@click.argument("step", type=int, required=False)
@option("--thread N", "Use only this conversation and the calls that go with it.", type=int)
@option("--full", "Do not shorten long texts.")
@option("--raw", "Show a model call's HTTP exchange in place of its conversation.")
@options.as_json
@options.store
def show(run: str, step: int | None, thread: int | None, full: bool, raw: bool, as_json: bool, store: Path) -> None:
    """Show a run as a timeline, or all of one step.

    RUN is an id, the start of one, a name (its newest run), `last` or a fixture. Steps are numbered from 1.
    """
    with options.opened_run(store, run) as recording:
        total = len(recording.steps)
        if step is not None and not 1 <= step <= total:
            raise PlayheadError(f"there is no step {step}: run {recording.run.id} has {count(total, 'step')}")
        only = None if thread is None else set(threads.positions(recording, thread))
        if as_json and step is not None:
            print_json(next(views.step_views(recording, {step - 1})))
        elif as_json:
            print_json(views.run_view(recording, list(views.step_views(recording, only))))
        elif step is not None:
            print_step(recording.steps[step - 1], step, raw=raw)
        else:
            print_timeline(recording, only, full=full)


def _print_heading(recording: Recording) -> None:
    run = recording.run
    facts = [count(len(recording.steps), "step")]
    facts += [duration(run.ended - run.started)] if run.ended else []
    facts += [] if run.exit_code is None else [f"exit code {run.exit_code}"]
    line(Styled(run.name, "strong"), Styled(f"  {run.id}  ", "faint"), labels_of(run))
    line(f"{when(run)}, ", Styled(run.status, STATUS_STYLES[run.status]), f", {', '.join(facts)}")
    if run.pins.command:
        line(Styled(clip("$ " + shlex.join(run.pins.command), 300), "faint"))
    for note in recording.notes:
        if note.kind in ("gap", "unrecorded"):
            line(Styled(f"{note.kind}: {': '.join(map(str, note.data.values()))}", "warning"))


def print_timeline(recording: Recording, only: Container[int] | None, *, full: bool) -> None:
    _print_heading(recording)
    timeline = Timeline()
    tokens_in = tokens_out = errors = 0
    for position, step in enumerate(recording.steps):
        row = timeline.add(step)
        if only is not None and position not in only:
            continue
        line()
        _print_title(row, f"+{max(0, step.started - recording.run.started):.2f}s", threaded=timeline.threads.count > 1)
        _print_content(row, step, _MARGIN + 2 * min(row.depth, _DEEPEST), full)
        errors += row.headline.is_error
        if isinstance(row.call, ModelCall):
            tokens_in += row.call.answer.usage.input_tokens or 0
            tokens_out += row.call.answer.usage.output_tokens or 0
    totals = [_tokens(Usage(tokens_in, tokens_out))] if tokens_in or tokens_out else []
    if only is None and timeline.threads.count > 1:
        totals.append(f"{count(timeline.threads.count, 'thread')}; --thread N shows one")
    if totals or errors:
        line()
        line(Styled(f"{count(errors, 'failed step')}  " if errors else "", "error"), Styled("  ".join(totals), "faint"))


def _print_title(row: Row, offset: str = "", *, threaded: bool = False) -> None:
    step = row.step
    facts = [offset, duration(step.outcome.ended - step.started) if step.outcome else ""]
    if isinstance(row.call, ModelCall):
        facts += [_tokens(row.call.answer.usage), f"thread {row.thread}" if threaded and row.thread else ""]
    headline = row.headline
    line(
        Styled(f"{row.index:4}", "strong"),
        Styled(f"  {'│ ' * min(row.depth, _DEEPEST)}{step.kind:{max(5, len(step.kind) + 1)}}", "faint"),
        Styled(clip(headline.title, 200), "strong"),
        Styled(f"  ✗ {headline.status}", "error") if headline.is_error else Styled(f"  {headline.status}", "good"),
        Styled("".join(f"  {fact}" for fact in facts if fact), "faint"),
        Styled(f"  {clip(step.name, 200)}" if headline.title != step.name else "", "faint"),
    )


def _tokens(usage: Usage) -> str:
    if usage.input_tokens is None and usage.output_tokens is None:
        return ""
    return f"{usage.input_tokens or 0:,} → {usage.output_tokens or 0:,} tokens"


def _print_content(row: Row, step: Step, indent: int, full: bool) -> None:
    most = None if full else _EXCERPT
    if isinstance(row.call, ModelCall):
        _print_prompt(row.call.prompt, indent, full=full)
        _print_answer(row.call.answer, indent, full=full)
    elif isinstance(row.call, McpCall):
        _print_mcp(row.call, indent, full=full)
    else:
        if isinstance(given := step.input, Request):
            sent = " ".join(filter(None, [given.query and f"?{given.query}", body_text(given.body, most)]))
        else:
            passed = tagged.parameters(given.arguments)
            sent = ", ".join(f"{name}={json_text(value)}" for name, value in passed.items())
        for label, text in (("sends", sent), ("gets", result_text(step.output, most))):
            if text:
                block(indent, label, text, full=full)
    if row.headline.is_error and step.outcome and (failure := step.outcome.failure):
        block(indent, Styled("error", "error"), failure.message, "error", full=full)


def print_step(step: Step, index: int, *, raw: bool) -> None:
    row = replace(Timeline().add(step), index=index)
    _print_title(row)
    line()
    if isinstance(row.call, ModelCall) and not raw:
        prompt, answer = row.call.prompt, row.call.answer
        facts = [f"asked for {prompt.model}", answer.model and f"served by {answer.model}", answer.fingerprint]
        block(0, "model", ", ".join(filter(None, facts)), "faint")
        _print_prompt(prompt, 0, full=True)
        line()
        _print_answer(answer, 0, full=True)
    else:
        _print_exchange(step)
    if row.headline.is_error and step.outcome and step.outcome.failure:
        block(0, Styled("error", "error"), step.outcome.failure.message, "error")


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
    line(Styled(first_line, "told"))
    for name, value in headers:
        line(Styled(f"{name}: {value}", "faint"))
    for row in ["", *_indented(body_text(body)).replace("\r\n", "\n").rstrip("\n").split("\n")] if body else []:
        line(row.expandtabs(4))
    line()


def _indented(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text


def _print_prompt(prompt: Prompt, indent: int, *, full: bool) -> None:
    show = partial(block, indent, full=full)
    if prompt.system:
        show(Styled("system", "told"), prompt.system, "faint")
    if prompt.tools and full:
        for tool in prompt.tools:
            show("tool", f"{tool.name}{' (hosted)' if tool.is_hosted else ''}  {tool.description}".strip(), "faint")
    elif prompt.tools:
        show("tools", ", ".join(tool.name for tool in prompt.tools), "faint")
    if prompt.settings:
        show("settings", " ".join(f"{name}={json_text(value)}" for name, value in prompt.settings.items()), "faint")
    for turn in prompt.messages:
        label = Styled(turn.role, "told")
        if turn.reasoning and full:
            show("reasoning", turn.reasoning, "faint")
        if text := " ".join([turn.text, *(f"[{each}]" for each in turn.attachments)]).strip():
            show(label, text)
        for call in turn.tool_calls:
            show(label, call_text(call))
        for result in turn.tool_results:
            text = f"{result.name}: {result.text}" if result.name else result.text
            show(Styled("result", "told"), text, "error" if result.is_error else "plain")


def _print_answer(answer: Answer, indent: int, *, full: bool) -> None:
    show = partial(block, indent, full=full)
    if answer.reasoning:
        show(Styled("thinks", "said"), answer.reasoning, "faint")
    if answer.text:
        show(Styled("says", "said"), answer.text)
    _print_calls(answer.tool_calls, indent, full)
    if is_abnormal(answer.finish_reason):
        show(Styled("stopped", "warning"), answer.finish_reason, "warning")
    if answer.error:
        show(Styled("error", "error"), answer.error, "error")


def _print_mcp(call: McpCall, indent: int, *, full: bool) -> None:
    _print_calls([ToolCall(call.tool or call.method, call.arguments or {})], indent, full)
    if call.error:
        block(indent, Styled("error", "error"), call.error, "error", full=full)
    elif call.text or call.result is not None:
        block(indent, "returns", call.text or json_text(call.result), full=full)


def _print_calls(calls: Iterable[ToolCall], indent: int, full: bool) -> None:
    for call in calls:
        block(indent, Styled("calls", "said"), call_text(call), "decided", full=full)
