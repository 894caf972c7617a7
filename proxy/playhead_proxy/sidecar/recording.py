"""A sidecar that records, ships what is finished, and keeps its store within bounds."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from playhead_proxy.engine.record.sidecar_router import SidecarRouter
from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.views import run_summary
from playhead_proxy.model import Json, Run
from playhead_proxy.redact import Declared
from playhead_proxy.related import standalone
from playhead_proxy.remote import Shipper
from playhead_proxy.remote.shipped import carry_over
from playhead_proxy.server.address import Address, listen
from playhead_proxy.session.messages import recorded_line
from playhead_proxy.session.record import RecordSession
from playhead_proxy.sidecar.service import Metric, Service, SidecarConfig
from playhead_proxy.store import Store, StoreError, Writer, expired
from playhead_proxy.text import count

_IDLE_S = 60.0
_CULL_INTERVAL_S = 30.0
_RETRY_INTERVAL_S = 5.0
_LAST_PUSH_S = 15.0
"""A sidecar that stops spends this long on shipping, after it has drained."""

logger = logging.getLogger(__name__)


class RecordingService(Service):
    mode = "record"

    def __init__(self, config: SidecarConfig, secrets: Declared) -> None:
        super().__init__(config)
        self.is_strict = config.strict
        self._writer = RetryingWriter(config.store)
        if self._writer.error:
            if self.is_strict:
                raise self._writer.error
            self.warn(f"nothing is being recorded, and traffic flows all the same: {self._writer.error}")
        self._shipper: Shipper | None = None
        router = partial(
            SidecarRouter,
            idle=config.idle or _IDLE_S,
            on_finished=self._finished,
            on_lent_more=self._ship,
            on_rewritten=self._ship_again,
        )
        session = RecordSession(
            self._writer,
            secrets,
            None,
            router,
            name=config.name,
            labels=config.labels,
            say=self.warn,
            strict=config.strict,
            token=config.token,
        )
        self.handler, self._router = session.handler, session.router
        self._start_shipping()
        self._culler = ThreadPoolExecutor(1, "playhead-retention")
        self._culling: Future[None] | None = None
        self._next_cull = 0.0
        self._removed = 0

    def _start_shipping(self) -> None:
        if self.config.push and self._writer.store and not self._shipper:
            self._shipper = Shipper(self._writer.store, self.config.push, self.warn)
            self._shipper.catch_up()

    def close(self) -> None:
        self._culler.shutdown()
        self._router.close()
        if self._shipper:
            with closing(self._shipper):
                if not self._shipper.drain(_LAST_PUSH_S):
                    left = count(self._shipper.pending, "run")
                    self.log("unshipped", f"{left} not shipped; `playhead push` can do it later", "error")
        self._writer.release()

    def _finished(self, run: Run) -> None:
        self.log("recorded", recorded_line(run), run=run.id, name=run.name, steps=run.step_count, status=run.status)
        self._ship(run)

    def _ship(self, run: Run) -> None:
        if self._shipper:
            self._shipper.ship(run.id)

    def _ship_again(self, run_id: str) -> None:
        if self._shipper:
            self._shipper.replace(run_id)

    def sweep(self) -> None:
        self._writer.retry()
        self._start_shipping()
        self._router.sweep(time.time())
        is_bounded = self.config.max_age is not None or self.config.max_size is not None
        is_due = time.monotonic() > self._next_cull and (self._culling is None or self._culling.done())
        if is_bounded and is_due and self._writer.store:
            self._next_cull = time.monotonic() + min(_CULL_INTERVAL_S, self.config.idle or _IDLE_S)
            self._culling = self._culler.submit(self._cull, self._writer.store)

    def _cull(self, store: Store) -> None:
        def spare(run: Run) -> bool:
            return (self._shipper is not None and not self._shipper.is_shipped(run.id)) or is_needed(run)

        try:
            is_needed = standalone.needed(store)
            runs = expired(store, max_age=self.config.max_age, max_size=self.config.max_size, spare=spare)
            for run in standalone.settle(store, self._writer, runs):
                carry_over(store.directory, run, store.run(run.id))
            logger.debug("removing %d runs for their age or the store's size", len(runs))
            for removal in [self._writer.expire(run.id) for run in runs]:
                removal.result()
                self._removed += 1
        except StoreError as error:
            self.warn(f"old runs could not be removed: {error}")

    def problems(self) -> list[str]:
        store = ["store"] if self._writer.error or self._router.pipeline.is_failing else []
        return [*store, "push"] if self._shipper and self._shipper.is_failing else store

    def metrics(self) -> Iterator[Metric]:
        router = self._router
        yield "playhead_steps_total", "Steps begun.", router.pipeline.steps
        yield "playhead_store_failures_total", "Writes that failed. Each is a gap.", router.pipeline.failures
        yield "playhead_runs_open", "Runs being recorded.", len(router.open)
        yield "playhead_runs_finished_total", "Runs that have ended.", router.finished
        yield "playhead_runs_removed_total", "Runs removed for their age or the store's size.", self._removed
        if shipper := self._shipper:
            yield "playhead_push_pending", "Finished runs not yet in object storage.", shipper.pending
            yield "playhead_push_shipped_total", "Runs shipped.", shipper.shipped
            yield "playhead_push_failures_total", "Attempts to ship that failed.", shipper.failures

    def is_busy(self) -> bool:
        return any(recorder.expects_replies for recorder in self._router.recorders)

    async def open_more(self, resources: AsyncExitStack) -> dict[str, str]:
        if self.config.ingress is None:
            return {}
        from playhead_proxy.server.ingress import ingress

        # It leads only to the agent, whose front door it is, so it needs no token.
        listener = resources.enter_context(listen(self.config.ingress[0], is_guarded=True))
        serving = ingress(listener, self.config.ingress[1], self._router, strict=self.is_strict)
        await resources.enter_async_context(serving)
        return {"ingress": f"http://{Address.of(listener)}"}

    def listed(self) -> list[Json]:
        return [run_summary(replace(each.run, step_count=each.steps)) for each in self._router.open]

    def start_run(self, name: str, asked: dict[str, object]) -> Json:
        labels = asked.pop("labels", {})
        if asked or not isinstance(labels, dict):
            raise PlayheadError("a recording takes a `name` and an object of `labels`, and nothing else")
        recorder = self._router.named(name)
        recorder.label({key: str(value) for key, value in labels.items()}, time.time())
        return run_summary(recorder.run)

    async def end_run(self, name: str) -> Json | None:
        recorder = next((each for each in self._router.open if name in (each.run.id, each.run.name)), None)
        if recorder is None:
            return None
        await asyncio.wrap_future(self._router.end(recorder))
        await asyncio.wait([asyncio.wrap_future(recorder.written)])
        return run_summary(recorder.run) | {"stored": recorder.is_written}


class RetryingWriter:
    """Stands for the writer of a store that may not open. Each write fails until `retry` has opened it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._resources = ExitStack()
        self._writer: Writer | None = None
        self._next_try = 0.0
        self.store: Store | None = None
        self.error: StoreError | None = None
        self.retry()

    def retry(self) -> None:
        if self._writer or time.monotonic() < self._next_try:
            return
        self._next_try = time.monotonic() + _RETRY_INTERVAL_S
        try:
            with ExitStack() as resources:
                store = resources.enter_context(Store.open(self._path, create=True))
                self._writer, self.store, self.error = Writer(store), store, None
                self._resources = resources.pop_all()
        except StoreError as error:
            logger.debug("the store did not open: %s", error)
            self.error = error

    def __getattr__(self, name: str) -> Callable[..., Future[None]]:
        """Gives the writer's methods, each of which returns the future of its write."""
        return getattr(self._writer, name) if self._writer else self._fail

    def _fail(self, *_: object, **__: object) -> Future[None]:
        failed: Future[None] = Future()
        failed.set_exception(StoreError(str(self.error)))
        return failed

    def close(self) -> None:
        """Drains the writer. The store stays open for reading, until `release`."""
        if self._writer:
            self._writer.close()

    def release(self) -> None:
        self.close()
        self._resources.close()
