"""Sends recorded model calls to the live model.

`resendable` says whether a step may be sent again. `send` sends one call once; it runs wherever the trial does, with
that machine's keys, trust and proxy. `ModelClient` retries until the model has answered or plainly will not.
"""

import asyncio
import logging
import math
import os
import random
import re
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from functools import lru_cache

import aiohttp
from yarl import URL

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.credentials import Access, authorised
from playhead_proxy.evals.results import Spent
from playhead_proxy.insight.views import meaning_view
from playhead_proxy.model import Headers, Json, Kind, Outcome, Recording, Request, Response, Step, header, without
from playhead_proxy.redact import PLACEHOLDER, Declared
from playhead_proxy.server import upstream as outside
from playhead_proxy.server.ingress import as_headers
from playhead_proxy.session.redaction import build_redactor, visible_environment
from playhead_proxy.text import clip, count
from playhead_proxy.wire import hosted
from playhead_proxy.wire.decoding import answer_of, decode
from playhead_proxy.wire.finish_reasons import is_abnormal
from playhead_proxy.wire.llm import Answer, ModelCall

logger = logging.getLogger(__name__)

IDEMPOTENCY_KEYS = ("idempotency-key", "x-idempotency-key")
"""These headers are not sent again, or a provider would answer every trial from its cache."""

_NOT_RESENT = (
    *("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade", "expect"),
    *("content-length", "content-encoding", "transfer-encoding", "accept-encoding", "content-md5", "content-digest"),
    *IDEMPOTENCY_KEYS,
    *("traceparent", "tracestate"),
)
_RATE_LIMITED = (429, 529)
_SERVER_ERRORS = (408, 500, 502, 503, 504)
_COMPACTION = re.compile(rb'"type"\s*:\s*"compaction"')
_RATE_LIMIT_RETRIES = 8
_MAX_RETRY_DELAY_S = 60.0
_BYTES_PER_TOKEN = 4
_IN_A_SUITE = "set hosted_tools = true"


@dataclass(frozen=True, slots=True)
class ModelRequest:
    request: Request
    """The body is not compressed."""
    access: Access = field(default_factory=Access)
    secrets: Declared = field(default_factory=Declared)
    timeout: float = 600.0
    accept_finish: tuple[str, ...] = ()


def prepare(call: ModelRequest) -> Request:
    """Returns the request as it will be sent, with its key. Raises `PlayheadError` if it cannot be sent."""
    outside.trusted(os.environ)
    outside.route(os.environ)
    headers = (pair for pair in without(call.request.headers, *_NOT_RESENT) if not pair[0].startswith(":"))
    request = replace(call.request, headers=tuple(headers), http_version="HTTP/1.1")
    return authorised(request, call.access, visible_environment(), call.secrets)


def send(call: ModelRequest, on_outcome: Callable[[Outcome], None] = lambda _: None) -> Step:
    """Returns the exchange as a redacted step, and tells `on_outcome` what came. A network error is its failure."""
    request, secrets = prepare(call), call.secrets
    redactor = build_redactor(replace(secrets, env=(*secrets.env, *filter(None, [call.access.variable]))))
    step = http_step(request, time.time(), redactor, kind=Kind.LLM)
    on_outcome(outcome := asyncio.run(_fetch(request, call.timeout)))
    return replace(step, outcome=http_outcome(step, outcome, redactor))


@lru_cache(maxsize=4)
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=file, capath=folder)


async def _fetch(request: Request, seconds: float) -> Outcome:
    ended: list[Outcome] = []
    capture = Capture(lambda _, outcome: ended.append(outcome))
    route = outside.route(os.environ)
    upstream = route(request.scheme, request.host, request.port) if route else None
    through = {"proxy-authorization": upstream.authorization} if upstream and upstream.authorization else {}
    try:
        async with (
            aiohttp.ClientSession(auto_decompress=False, timeout=aiohttp.ClientTimeout(seconds)) as session,
            session.request(
                request.method,
                URL(request.url, encoded=True),
                headers=[*request.headers, *(through.items() if request.scheme == "http" else ())],
                data=request.body,
                skip_auto_headers=("accept", "accept-encoding", "content-type"),
                # A redirect would carry the key to a host that nobody named.
                allow_redirects=False,
                ssl=_trust(*outside.trusted(os.environ)),
                proxy=URL.build(scheme=upstream.scheme, host=upstream.host, port=upstream.port) if upstream else None,
                proxy_headers=through,
            ) as reply,
        ):
            capture.head(reply.status, reply.reason or "", as_headers(reply.raw_headers), "HTTP/1.1")
            while not ended and (data := await reply.content.readany()):
                capture.data(data)
            await capture.end(())
    except TimeoutError:
        capture.failed("origin", f"no whole answer came within {seconds:g} s")
    except (aiohttp.ClientConnectorError, ValueError) as error:
        capture.failed("unreachable", str(error))
    except (aiohttp.ClientError, OSError) as error:
        capture.failed("origin", str(error) or type(error).__name__)
    return ended[0]


@dataclass(frozen=True, slots=True)
class ModelReply:
    step: Step
    """This is the last attempt, redacted."""
    answer: Answer
    error: str
    """This says why there is no whole answer. It is empty if there is one."""
    spent: Spent

    @property
    def resumes(self) -> bool:
        """Whether the call asked the model to go on with a turn of its own, or from its summary of the conversation."""
        if isinstance(request := self.step.input, Request) and _COMPACTION.search(request.body):
            return True
        call = decode(self.step)
        return isinstance(call, ModelCall) and [turn.role for turn in call.prompt.messages[-1:]] == ["assistant"]


class ModelClient:
    """Any number of threads may ask at once."""

    def __init__(self, budget: Budget, sender: Callable[[ModelRequest], Step] = send, *, retries: int = 2) -> None:
        """`retries` is for server errors and broken connections. A rate limit is waited out for longer."""
        self.budget = budget
        self._send, self._retries = sender, retries

    def ask(self, call: ModelRequest) -> ModelReply:
        """Raises `Stopped`, or `PlayheadError` if the call cannot be sent at all."""
        spent, rate_limits, errors = Spent(), 0, 0
        while True:
            reply = self._attempt(call)
            spent += reply.spent
            response = reply.step.response or Response(0)
            is_broken = bool(reply.step.outcome and reply.step.outcome.failure) and response.status < 400
            # OpenAI answers 429 to an account without credit too, and waiting does not mend that.
            is_limited = response.status in _RATE_LIMITED and b"insufficient_quota" not in response.body
            if is_limited and rate_limits < _RATE_LIMIT_RETRIES:
                self.budget.pause(_retry_delay(response.headers, rate_limits))
                rate_limits += 1
            elif (response.status in _SERVER_ERRORS or is_broken) and errors < self._retries:
                self.budget.sleep(_retry_delay(response.headers, errors))
                errors += 1
            else:
                return replace(reply, spent=spent)
            logger.debug("retrying a model call that ended with status %d", response.status)

    def _attempt(self, call: ModelRequest) -> ModelReply:
        self.budget.reserve()
        spent, guess = Spent(), 0
        try:
            step = self._send(call)
            answer = decoded.answer if (decoded := answer_of(step)) else Answer()
            error, usage = _error(step, answer, call.accept_finish), answer.usage
            has_generated = not error or bool(answer.finish_reason)
            is_uncounted = has_generated and usage.input_tokens is None and usage.output_tokens is None
            spent = Spent(1, usage.input_tokens or 0, usage.output_tokens or 0, int(is_uncounted))
            if is_uncounted:
                said = [answer.text, answer.reasoning, *(str(each.arguments) for each in answer.tool_calls)]
                guess = (len(call.request.body) + sum(map(len, said))) // _BYTES_PER_TOKEN
        finally:
            self.budget.settle(1, spent, guess)
        return ModelReply(step, answer, error, spent)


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


def _retry_delay(headers: Headers, attempt: int) -> float:
    """Returns the delay that the provider asks for, or else one that doubles with each attempt."""
    told = header(headers, "retry-after")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(header(headers, "retry-after-ms")) / 1000,
        lambda: float(told),
        lambda: parsedate_to_datetime(told).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(ValueError, OverflowError):
            if not math.isnan(seconds := read()):
                return min(max(seconds, 0.0), _MAX_RETRY_DELAY_S)
    return min(0.5 * 2.0**attempt * random.uniform(0.75, 1.0), _MAX_RETRY_DELAY_S)


def resendable(run: Recording, number: int, *, hosted_tools: bool, advice: str = _IN_A_SUITE) -> tuple[Step, Request]:
    """`number` counts from 1. Raises `PlayheadError` unless that step is a model call that is safe to repeat."""
    steps = run.steps
    step = steps[number - 1] if 1 <= number <= len(steps) else None
    if not (step and isinstance(step.input, Request) and isinstance(decode(step), ModelCall)):
        calls = [str(at) for at, each in enumerate(steps, 1) if answer_of(each)]
        others = f"these steps: {clip(', '.join(calls), 200)}" if calls else f"none of its {count(len(steps), 'step')}"
        problem = step and f"step {number}, {clip(step.name, 100)}, is not a model call over HTTP"
        raise PlayheadError(f"{problem or f'there is no step {number}'}. The run's model calls are {others}")
    check_resendable(step, number, steps[: number - 1], hosted_tools=hosted_tools, advice=advice)
    if not step.input.body:
        raise PlayheadError(f"step {number} was recorded without its request's body")
    return step, step.input


def check_resendable(
    step: Step, number: int, earlier: Iterable[Step] = (), *, hosted_tools: bool, advice: str = _IN_A_SUITE
) -> bool:
    """Whether a replay sends the call only if it is named. Raises `PlayheadError` for hosted tools not allowed.

    A call in a stored conversation passes here, since a variant may still take it out of that conversation.
    """
    if not isinstance(step.input, Request):
        return False
    if step.input.method != "POST":
        raise PlayheadError(f"step {number} is a model call over a WebSocket, which cannot be resent")
    tools = hosted.hosted_tools(step, earlier)
    if tools and not hosted_tools:
        raise PlayheadError(
            f"step {number} has tools that the provider would run for real: {clip(', '.join(tools), 200)}. "
            f"If that is harmless, {advice}"
        )
    return bool(tools or hosted.stored_conversation(step.input))


def cautions(request: Request) -> Iterator[str]:
    """Yields a warning for whatever makes repeats of this request tell less than they seem to."""
    if PLACEHOLDER.encode() in request.body:
        yield "its prompt had a secret, so the model is shown a placeholder that it did not see then"
    call = decode(Step("", Kind.LLM, "", 0, request))
    if isinstance(call, ModelCall) and call.prompt.settings.get("seed") is not None:
        yield "it sets a seed, so its repeats may be copies of one another, and not independent"


def reply_view(step: Step) -> Json:
    """Returns what a check sees of a reply, which is `llm` in `playhead show --json`."""
    return meaning_view(step).get("llm")
