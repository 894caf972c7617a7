"""Stands between the agent and its model: applies the variant, keeps to the budget, and waits out rate limits."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from playhead_addons import protocol
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.budget import Budget, Stopped
from playhead_proxy.evals.cases.command.trial import Task
from playhead_proxy.evals.client import ModelClient, ModelReply, ModelRequest, exchange
from playhead_proxy.evals.results import Result
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Kind, Outcome, Request, Response, Step
from playhead_proxy.text import count
from playhead_proxy.wire.bodies import decoded_request
from playhead_proxy.wire.decoding import kind_of
from playhead_proxy.wire.providers import route_of

_OVER_BODY = b'{"error": {"message": "Playhead has ended this trial."}, "message": "Playhead has ended this trial."}'
_OVER_HEADERS = (
    ("content-type", "application/json"),
    ("content-length", str(len(_OVER_BODY))),
    ("x-should-retry", "false"),
)


class ModelCallInterceptor:
    """Makes a trial's model calls, and remembers what became of them."""

    def __init__(self, task: Task) -> None:
        self.budget = Budget(task.calls, task.tokens)
        self.settled: tuple[Result, str] | None = None
        self.paused: tuple[Result, str] | None = None
        """The result if the agent never resumes the turn that the provider has paused."""
        self.fatal: PlayheadError | None = None
        self.is_starved = False
        self.has_chatted = False
        """Whether any call was answered that was not for embeddings."""
        self._task = task
        self._turns = 0

    def intercept(
        self, replay: ReplayCoordinator, request: Request, observer: protocol.Observer
    ) -> protocol.Verdict | None:
        if request.method == "POST" and kind_of(plain := decoded_request(request)) is Kind.LLM:
            return protocol.Play(partial(self._answer, replay, plain, observer))
        return None

    def settle(self, result: Result, reason: str) -> None:
        self.settled = self.settled or (result, reason)

    async def _answer(
        self, replay: ReplayCoordinator, request: Request, observer: protocol.Observer, client: protocol.Client
    ) -> None:
        try:
            outcome = await self._outcome(replay, request)
        except asyncio.CancelledError:
            self.settle(Result.ERROR, "the agent gave up waiting for the model")
            observer.failed("client", "")
            raise
        reply = outcome.result if outcome and isinstance(outcome.result, Response) else None
        if reply:
            head = reply.status, reply.reason, reply.headers
        elif outcome is None:
            head = 422, "Playhead has ended this trial", _OVER_HEADERS
        for each in (observer, client) if reply or outcome is None else ():
            each.head(*head, "HTTP/1.1")
            for data in [chunk.data for chunk in reply.chunks] if reply else [_OVER_BODY]:
                each.data(data)
        if outcome and outcome.failure:
            observer.failed("origin", outcome.failure.message)
        else:
            await observer.end(())
            client.end(())

    async def _outcome(self, replay: ReplayCoordinator, request: Request) -> Outcome | None:
        """Returns None once the trial's result is known, since more calls would only cost money."""
        self._turns += 1
        if self.settled or self.fatal or self.is_starved or departure(replay):
            return None
        if self._turns > self._task.turns:
            self.settle(Result.FAILED, f"the agent made more than {count(self._task.turns, 'model call')} (max_turns)")
            return None
        try:
            asked, outcome = await _in_thread(partial(self._ask, request))
        except Stopped:
            self.is_starved = True
        except PlayheadError as error:
            self.fatal = error
        else:
            self.has_chatted |= (route := route_of(request)) is not None and route.dialect != "embeddings"
            if asked.is_paused:
                self.paused = Result.ERROR, asked.error
            elif asked.error:
                self.settle(Result.ERROR, asked.error)
            elif self.paused and asked.resumes:
                self.paused = None
            return outcome
        return None

    def _ask(self, request: Request) -> tuple[ModelReply, Outcome]:
        task, outcomes = self._task, list[Outcome]()

        def send(question: ModelRequest) -> Step:
            step, as_it_came = exchange(question)
            outcomes.append(as_it_came)
            return step

        question = task.variant.question(request, task.secrets, task.timeout, is_agents=True)
        return ModelClient(self.budget, send).ask(question), outcomes[-1]


def departure(replay: ReplayCoordinator) -> Miss | None:
    """Finds the first miss. A snapshot's does not count: it holds what the model said, which may differ here."""
    for number, entry in enumerate(replay.ledger.entries):
        if entry.miss and not ((step := replay.ledger.transcript.step(number)) and step.kind is Kind.STATE):
            return entry.miss
    return None


async def _in_thread[T](work: Callable[[], T]) -> T:
    """Unlike with `asyncio.to_thread`, the process can end while a provider keeps it waiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
