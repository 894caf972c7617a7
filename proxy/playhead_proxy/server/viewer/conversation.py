"""Gives what a run's steps meant, a page at a time. What a prompt adds depends on all the steps before it.

Values are sent as JSON text, since a browser would round their big numbers.
"""

import threading
from dataclasses import asdict, replace

from playhead_proxy.insight.timeline import Row, Timeline, body_text, failure_of, json_text, result_text, value_text
from playhead_proxy.model import Json, Kind, Request, Status, Step
from playhead_proxy.server.viewer.run_source import RunSource
from playhead_proxy.text import count
from playhead_proxy.wire import tagged
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.llm import Answer, McpCall, ModelCall, Prompt, Turn

_IN_A_PASSAGE = 20_000
_IN_A_STEP = 200_000


class ConversationPages:
    def __init__(self, source: RunSource, run_id: str) -> None:
        self._source, self._run_id, self._timeline = source, run_id, Timeline()
        self._rows: list[Row] = []
        self._lock = threading.Lock()

    def page(self, page: range) -> Json:
        with self._lock:
            recording = self._source.load(self._run_id)
            steps, known = recording.steps, len(self._rows)
            if known > len(steps) or (known and steps[known - 1].id != self._rows[-1].step.id):
                self._timeline, self._rows = Timeline(), []
            for step in steps[len(self._rows) : page.stop]:
                # The timeline cannot take a step back, and must know a model's answer to tell what follows from it.
                if step.kind is Kind.LLM and step.outcome is None and recording.run.status is Status.RECORDING:
                    break
                self._rows.append(self._timeline.add(step))
            wanted = enumerate(steps[page.start : page.stop], page.start + 1)
            return {"steps": [_passage(self._row(index, step), step) for index, step in wanted]}

    def _row(self, index: int, step: Step) -> Row:
        known = self._rows[index - 1] if index <= len(self._rows) else None
        if known and (known.step.outcome or not step.outcome):
            return known
        row = replace(Timeline().add(step), index=index, depth=known.depth if known else 0, thread=None)
        if not isinstance(call := row.call, ModelCall):
            return row
        # The timeline has not reached this prompt, so what follows its last answer is taken to be new.
        turns = call.prompt.messages
        old = max((number for number, turn in enumerate(turns, 1) if turn.role == "assistant"), default=0)
        prompt = replace(call.prompt, system="", messages=turns[old:]) if old else call.prompt
        return replace(row, call=replace(call, prompt=prompt))


def whole_step(step: Step) -> Json:
    return _meaning(step, decode(step), _IN_A_STEP)


def _passage(row: Row, step: Step) -> Json:
    """Gives one step of the conversation. The row's own step lacks the request's body."""
    place: dict[str, Json] = {"index": row.index, "kind": step.kind.value, "depth": row.depth}
    links = {"thread": row.thread, "extends": row.extends}
    duration = step.outcome.ended - step.started if step.outcome else None
    return {**_meaning(step, row.call, _IN_A_PASSAGE), **place, **asdict(row.headline), **links, "duration": duration}


def _meaning(step: Step, call: ModelCall | McpCall | None, longest: int) -> dict[str, Json]:
    view: dict[str, Json] = {"is_http": isinstance(step.input, Request)}
    if failure := failure_of(step, call):
        view["failure"] = {"kind": failure.kind.value, "message": failure.message}
    if isinstance(call, ModelCall):
        about = {name: getattr(call.answer, name) for name in ("model", "fingerprint", "finish_reason", "error")}
        view["model"] = {"prompt": _prompt(call.prompt), "answer": _said(call.answer) | about}
    elif call:
        view["sent"] = call.method if call.arguments is None else json_text(call.arguments)
        view["received"] = call.error or call.text or ("" if call.result is None else json_text(call.result))
    else:
        if isinstance(given := step.input, Request):
            view["sent"] = body_text(given.body, longest + 1) or (f"?{given.query}" if given.query else "")
        else:
            view["sent"] = json_text(tagged.compared(given.arguments))
        view["received"] = result_text(step.output, longest + 1)
    return {name: _cut(value, longest) for name, value in view.items()}


def _prompt(prompt: Prompt) -> Json:
    tools: list[Json] = []
    for tool in prompt.tools:
        named = {"name": tool.name, "description": tool.description}
        parameters = "" if tool.parameters is None else json_text(tool.parameters)
        tools.append({**named, "parameters": parameters, "is_hosted": tool.is_hosted})
    settings = {"model": prompt.model, **prompt.settings} if prompt.model else prompt.settings
    return {
        "system": prompt.system,
        "messages": [_said(turn) for turn in prompt.messages],
        "tools": tools,
        "settings": [(name, value_text(value)) for name, value in settings.items()],
        "continues": prompt.continues,
    }


def _said(said: Turn | Answer) -> dict[str, Json]:
    calls = [{"name": call.name, "id": call.id, "arguments": value_text(call.arguments)} for call in said.tool_calls]
    view: dict[str, Json] = {"text": said.text, "reasoning": said.reasoning, "tool_calls": calls}
    if isinstance(said, Turn):
        view |= {"role": said.role, "tool_results": [*map(asdict, said.tool_results)], "attachments": said.attachments}
    return view


def _cut(view: Json, longest: int) -> Json:
    if isinstance(view, str) and len(view) > longest:
        return f"{view[:longest]}… [cut at {count(longest, 'character')}; the raw step has the rest]"
    if isinstance(view, dict):
        return {name: _cut(value, longest) for name, value in view.items()}
    return [_cut(each, longest) for each in view] if isinstance(view, list | tuple) else view
