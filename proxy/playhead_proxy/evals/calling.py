"""Asks a model until it has answered or plainly will not, within a budget."""

import math
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.results import Spent
from playhead_proxy.evals.sending import Question, send
from playhead_proxy.model import Headers, Request, Step, header
from playhead_proxy.text import clip
from playhead_proxy.wire.dialects import answer_of, decode
from playhead_proxy.wire.dialects.finish_reasons import is_abnormal, is_pause
from playhead_proxy.wire.meaning import Answer, ModelCall

_RATE_LIMITED = (429, 529)
_PASSING_TROUBLE = (408, 500, 502, 503, 504)
_SUMMARY = re.compile(rb'"type"\s*:\s*"compaction"')
_PATIENT_RETRIES = 8
_LONGEST_WAIT = 60.0
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Asked:
    step: Step
    """The last attempt, redacted."""
    answer: Answer
    error: str
    """Why there is no whole answer. Empty if there is one."""
    spent: Spent

    @property
    def is_paused(self) -> bool:
        """Whether the answer is not whole yet, and an agent can have the rest by sending it back."""
        return bool(self.error) and is_pause(self.answer.finish_reason)

    @property
    def resumes(self) -> bool:
        """Whether the call asked the model to go on with a turn of its own, or from its summary of the conversation."""
        if isinstance(request := self.step.input, Request) and _SUMMARY.search(request.body):
            return True
        call = decode(self.step)
        return isinstance(call, ModelCall) and [turn.role for turn in call.prompt.messages[-1:]] == ["assistant"]


class Caller:
    """Any number of threads may ask at once."""

    def __init__(self, budget: Budget, sender: Callable[[Question], Step] = send, *, retries: int = 2) -> None:
        """`retries` is for server errors and broken connections. A rate limit is waited out for longer."""
        self.budget = budget
        self._send, self._retries = sender, retries

    def ask(self, question: Question) -> Asked:
        """Raises `Stopped`, or `PlayheadError` if the call cannot be sent at all."""
        spent, limited, troubled = Spent(), 0, 0
        while True:
            asked = self._attempt(question)
            spent += asked.spent
            reply = asked.step.response
            is_broken = bool(asked.step.outcome and asked.step.outcome.failure)
            status, headers = (reply.status, reply.headers) if reply else (0, ())
            # OpenAI answers 429 to an account without credit too, and waiting does not mend that.
            if (
                reply
                and status in _RATE_LIMITED
                and limited < _PATIENT_RETRIES
                and b"insufficient_quota" not in reply.body
            ):
                self.budget.pause(_wait(headers, limited))
                limited += 1
            elif (status in _PASSING_TROUBLE or (is_broken and status < 400)) and troubled < self._retries:
                self.budget.sleep(_wait(headers, troubled))
                troubled += 1
            else:
                return Asked(asked.step, asked.answer, asked.error, spent)

    def _attempt(self, question: Question) -> Asked:
        self.budget.reserve()
        spent, guess = Spent(), 0
        try:
            step = self._send(question)
            call = answer_of(step)
            answer = call.answer if call else Answer()
            error, usage = _error(step, answer, question.accept_finish), answer.usage
            has_generated = not error or bool(answer.finish_reason)
            is_uncounted = has_generated and usage.input_tokens is None and usage.output_tokens is None
            spent = Spent(1, usage.input_tokens or 0, usage.output_tokens or 0, int(is_uncounted))
            guess = is_uncounted * _guessed_tokens(question.request, answer)
        finally:
            self.budget.settle(1, spent, guess)
        return Asked(step, answer, error, spent)


def _error(step: Step, answer: Answer, accept_finish: tuple[str, ...]) -> str:
    reply, failure = step.response, step.outcome and step.outcome.failure
    if reply and reply.status >= 300:
        return clip(f"HTTP {reply.status}: {answer.error or reply.reason}", 500)
    if failure or answer.error:
        return clip(f"{failure.kind}: {failure.message}" if failure else answer.error, 500)
    ending, has_said = answer.finish_reason, answer.text or answer.tool_calls or answer.attachments
    if is_abnormal(ending) and ending.casefold() not in map(str.casefold, accept_finish):
        return f"the model gave no whole answer: its finish reason is {clip(ending, 100)}"
    if not (has_said or ending or answer.reasoning):
        return f"the reply is not a model's answer: {clip(repr(reply.body[:200] if reply else b'')[1:], 200)}"
    # A check that something is absent would pass on a stream that stopped early.
    return "the stream ended before the model had finished" if answer.is_streamed and not answer.finish_reason else ""


def _guessed_tokens(request: Request, answer: Answer) -> int:
    said = len(answer.text) + len(answer.reasoning) + sum(len(str(call.arguments)) for call in answer.tool_calls)
    return (len(request.body) + said) // _BYTES_PER_TOKEN


def _wait(headers: Headers, attempt: int) -> float:
    """What the provider asks for, or else twice as long each time."""
    told = header(headers, "retry-after")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(header(headers, "retry-after-ms")) / 1000,
        lambda: float(told),
        lambda: parsedate_to_datetime(told).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(ValueError, OverflowError):
            if not math.isnan(seconds := read()):
                return min(max(seconds, 0.0), _LONGEST_WAIT)
    return min(0.5 * 2.0**attempt * random.uniform(0.75, 1.0), _LONGEST_WAIT)
