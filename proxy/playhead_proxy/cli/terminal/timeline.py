"""A whole run, a step at a time."""

from collections.abc import Container

from playhead_proxy.cli.terminal.conversation import print_answer, print_mcp, print_prompt
from playhead_proxy.cli.terminal.ink import Ink, block, duration, line
from playhead_proxy.cli.terminal.runs import print_heading
from playhead_proxy.insight.timeline import Row, Timeline, body_text, json_text, result_text
from playhead_proxy.model import Recording, Request, Step
from playhead_proxy.text import clip, count
from playhead_proxy.wire import tagged
from playhead_proxy.wire.meaning import McpCall, ModelCall, Usage

_MARGIN = 6
_DEEPEST = 12
_EXCERPT = 4000


def print_timeline(recording: Recording, only: Container[int] | None, *, full: bool) -> None:
    print_heading(recording)
    timeline = Timeline()
    tokens_in = tokens_out = errors = 0
    for position, step in enumerate(recording.steps):
        row = timeline.add(step)
        if only is not None and position not in only:
            continue
        line()
        print_title(row, f"+{max(0, step.started - recording.run.started):.2f}s", threaded=timeline.threads.count > 1)
        _print_content(row, step, _MARGIN + 2 * min(row.depth, _DEEPEST), full)
        errors += row.is_error
        if isinstance(row.call, ModelCall):
            tokens_in += row.call.answer.usage.input_tokens or 0
            tokens_out += row.call.answer.usage.output_tokens or 0
    totals = [_tokens(Usage(tokens_in, tokens_out))] * bool(tokens_in or tokens_out)
    totals += [f"{count(timeline.threads.count, 'thread')}; --thread N shows one"] * (
        only is None and timeline.threads.count > 1
    )
    if totals or errors:
        line()
        line(Ink(f"{count(errors, 'failed step')}  " * bool(errors), "error"), Ink("  ".join(totals), "faint"))


def print_title(row: Row, offset: str = "", *, threaded: bool = False) -> None:
    step = row.step
    facts = [offset, duration(step.outcome.ended - step.started) if step.outcome else ""]
    if isinstance(row.call, ModelCall):
        facts += [_tokens(row.call.answer.usage), f"thread {row.thread}" * bool(threaded and row.thread)]
    line(
        Ink(f"{row.index:4}", "strong"),
        Ink(f"  {'│ ' * min(row.depth, _DEEPEST)}{step.kind:{max(5, len(step.kind) + 1)}}", "faint"),
        Ink(clip(row.title, 200), "strong"),
        Ink(f"  {'✗ ' * row.is_error}{row.status}", "error" if row.is_error else "good"),
        Ink("".join(f"  {fact}" for fact in facts if fact), "faint"),
        Ink(f"  {clip(step.name, 200)}" * (row.title != step.name), "faint"),
    )


def _tokens(usage: Usage) -> str:
    if usage.input_tokens is None and usage.output_tokens is None:
        return ""
    return f"{usage.input_tokens or 0:,} → {usage.output_tokens or 0:,} tokens"


def _print_content(row: Row, step: Step, indent: int, full: bool) -> None:
    most = None if full else _EXCERPT
    if isinstance(row.call, ModelCall):
        print_prompt(row.call.prompt, indent, full=full)
        print_answer(row.call.answer, indent, full=full)
    elif isinstance(row.call, McpCall):
        print_mcp(row.call, indent, full=full)
    else:
        if isinstance(given := step.input, Request):
            sent = " ".join(filter(None, [f"?{given.query}" * bool(given.query), body_text(given.body, most)]))
        else:
            passed = tagged.parameters(given.arguments)
            sent = ", ".join(f"{name}={json_text(value)}" for name, value in passed.items())
        for label, text in (
            ("sends", sent),
            ("gets", result_text(step.output, most)),
        ):
            if text:
                block(indent, label, text, full=full)
    if row.is_error and step.outcome and (failure := step.outcome.failure):
        block(indent, Ink("error", "error"), failure.message, "error", full=full)
