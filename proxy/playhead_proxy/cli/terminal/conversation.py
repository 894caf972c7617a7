"""What a model was told and what it decided."""

from collections.abc import Iterable
from functools import partial

from playhead_proxy.cli.terminal.ink import Ink, block
from playhead_proxy.insight.timeline import call_text, json_text
from playhead_proxy.wire.dialects.finish_reasons import is_abnormal
from playhead_proxy.wire.meaning import Answer, McpCall, Prompt, ToolCall


def print_prompt(prompt: Prompt, indent: int, *, full: bool) -> None:
    show = partial(block, indent, full=full)
    if prompt.system:
        show(Ink("system", "told"), prompt.system, "faint")
    if prompt.tools and full:
        for tool in prompt.tools:
            show("tool", f"{tool.name}{' (hosted)' * tool.is_hosted}  {tool.description}".strip(), "faint")
    elif prompt.tools:
        show("tools", ", ".join(tool.name for tool in prompt.tools), "faint")
    if prompt.settings:
        show("settings", " ".join(f"{name}={json_text(value)}" for name, value in prompt.settings.items()), "faint")
    for turn in prompt.messages:
        label = Ink(turn.role, "told")
        if turn.reasoning and full:
            show("reasoning", turn.reasoning, "faint")
        if text := " ".join([turn.text, *(f"[{each}]" for each in turn.attachments)]).strip():
            show(label, text)
        for call in turn.tool_calls:
            show(label, call_text(call))
        for result in turn.tool_results:
            text = f"{result.name}: {result.text}" if result.name else result.text
            show(Ink("result", "told"), text, "error" if result.is_error else "plain")


def print_answer(answer: Answer, indent: int, *, full: bool) -> None:
    show = partial(block, indent, full=full)
    if answer.reasoning:
        show(Ink("thinks", "said"), answer.reasoning, "faint")
    if answer.text:
        show(Ink("says", "said"), answer.text)
    _print_calls(answer.tool_calls, indent, full)
    if is_abnormal(answer.finish_reason):
        show(Ink("stopped", "warning"), answer.finish_reason, "warning")
    if answer.error:
        show(Ink("error", "error"), answer.error, "error")


def print_mcp(call: McpCall, indent: int, *, full: bool) -> None:
    _print_calls([ToolCall(call.tool or call.method, call.arguments or {})], indent, full)
    if call.error:
        block(indent, Ink("error", "error"), call.error, "error", full=full)
    elif call.text or call.result is not None:
        block(indent, "returns", call.text or json_text(call.result), full=full)


def _print_calls(calls: Iterable[ToolCall], indent: int, full: bool) -> None:
    for call in calls:
        block(indent, Ink("calls", "said"), call_text(call), "decided", full=full)
