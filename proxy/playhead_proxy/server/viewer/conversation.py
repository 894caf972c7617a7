"""Gives what a run's steps meant, a page at a time. What a prompt adds depends on all the steps before it.

Values are sent as JSON text, since a browser would round their big numbers.
"""

import threading
from dataclasses import asdict, dataclass, replace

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
        self._source = source
        self._run_id = run_id
        self._timeline = Timeline()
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
            return {"steps": [passage(self._row(index, step), step) for index, step in wanted]}

    def _row(self, index: int, step: Step) -> Row:
        known = self._rows[index - 1] if index <= len(self._rows) else None
        if known and (known.step.outcome or not step.outcome):
            return known
        row = replace(Timeline().add(step), index=index, depth=known.depth if known else 0, thread=None)
        return replace(row, call=_after_the_last_answer(row.call)) if isinstance(row.call, ModelCall) else row


def _after_the_last_answer(call: ModelCall) -> ModelCall:
    """Guesses what is new in a prompt that the timeline has not reached."""
    turns = call.prompt.messages
    known = max((number for number, turn in enumerate(turns, 1) if turn.role == "assistant"), default=0)
    return replace(call, prompt=replace(call.prompt, system="", messages=turns[known:])) if known else call


def whole_step(step: Step) -> Json:
    return _Texts(_IN_A_STEP).step(step, decode(step))


def passage(row: Row, step: Step) -> Json:
    """Gives one step of the conversation. The row's own step lacks the request's body."""
    return _Texts(_IN_A_PASSAGE).step(step, row.call) | {
        "index": row.index,
        "kind": step.kind.value,
        "depth": row.depth,
        **asdict(row.headline),
        "thread": row.thread,
        "extends": row.extends,
        "duration": step.outcome.ended - step.started if step.outcome else None,
    }


@dataclass(frozen=True, slots=True)
class _Texts:
    longest: int

    def step(self, step: Step, call: ModelCall | McpCall | None) -> dict[str, Json]:
        view: dict[str, Json] = {"is_http": isinstance(step.input, Request)}
        if failure := failure_of(step, call):
            view["failure"] = {"kind": failure.kind.value, "message": self._cut(failure.message)}
        if isinstance(call, ModelCall):
            return view | {"model": {"prompt": self._prompt(call.prompt), "answer": self._answer(call.answer)}}
        if call:
            sent = call.method if call.arguments is None else json_text(call.arguments)
            received = call.error or call.text or ("" if call.result is None else json_text(call.result))
        else:
            sent, received = self._sent(step), result_text(step.output, self.longest + 1)
        return view | {"sent": self._cut(sent), "received": self._cut(received)}

    def _sent(self, step: Step) -> str:
        if not isinstance(given := step.input, Request):
            return json_text(tagged.compared(given.arguments))
        return body_text(given.body, self.longest + 1) or (f"?{given.query}" if given.query else "")

    def _prompt(self, prompt: Prompt) -> Json:
        tools: list[Json] = [
            {
                "name": tool.name,
                "description": self._cut(tool.description),
                "parameters": "" if tool.parameters is None else self._cut(json_text(tool.parameters)),
                "is_hosted": tool.is_hosted,
            }
            for tool in prompt.tools
        ]
        settings = {"model": prompt.model, **prompt.settings} if prompt.model else prompt.settings
        return {
            "system": self._cut(prompt.system),
            "messages": [self._turn(turn) for turn in prompt.messages],
            "tools": tools,
            "settings": [(name, self._cut(value_text(value))) for name, value in settings.items()],
            "continues": prompt.continues,
        }

    def _turn(self, turn: Turn) -> Json:
        results: list[Json] = [asdict(result) | {"text": self._cut(result.text)} for result in turn.tool_results]
        return self._said(turn) | {"role": turn.role, "tool_results": results, "attachments": turn.attachments}

    def _answer(self, answer: Answer) -> Json:
        about = {"model": answer.model, "fingerprint": answer.fingerprint, "finish_reason": answer.finish_reason}
        return {**self._said(answer), **about, "error": self._cut(answer.error)}

    def _said(self, said: Turn | Answer) -> dict[str, Json]:
        calls: list[Json] = [
            {"name": call.name, "id": call.id, "arguments": self._cut(value_text(call.arguments))}
            for call in said.tool_calls
        ]
        return {"text": self._cut(said.text), "reasoning": self._cut(said.reasoning), "tool_calls": calls}

    def _cut(self, text: str) -> str:
        if len(text) <= self.longest:
            return text
        return f"{text[: self.longest]}… [cut at {count(self.longest, 'character')}; the raw step has the rest]"
