"""A sidecar that records, ships what is finished, and keeps its store within bounds.

A writer for a store that may not open: staging must run even so.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from playhead_proxy.engine.record.sidecar_router import SidecarRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.views import run_summary
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Json, Note, Recording, Run, Step, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.related import standalone
from playhead_proxy.remote import Shipper
from playhead_proxy.remote.shipped import carry_over
from playhead_proxy.server import handlers
from playhead_proxy.server.address import Address, listen
from playhead_proxy.session.agent_env import visible_environment
from playhead_proxy.session.pins import zone
from playhead_proxy.sidecar import RecordingConfig, SidecarConfig
from playhead_proxy.sidecar.service import Series, Service
from playhead_proxy.store import Store, StoreError, Writer, expired
from playhead_proxy.text import count, printable

_IDLE = 60.0
_BETWEEN_CULLS = 30.0
_LAST_PUSH = 15.0
"""Seconds that a stopping sidecar spends on shipping, after it has drained."""


class RecordingService(Service):
    mode = "record"

    def __init__(self, config: SidecarConfig, keeping: RecordingConfig, rules: Rules) -> None:
        super().__init__(config)
        self._keeping = keeping
        self.is_strict = keeping.strict
        self._standby = RetryingWriter(config.store)
        if self._standby.error and self.is_strict:
            raise self._standby.error
        if self._standby.error:
            self.log.warn(f"nothing is being recorded, and traffic flows all the same: {self._standby.error}")
        template = Run(new_id(), keeping.name, time.time(), labels=keeping.labels, pins=zone())
        redactor = Redactor({**visible_environment(), "PLAYHEAD_TOKEN": config.token or ""}, rules.secrets)
        self._recordings = SidecarRouter(
            self._standby,
            redactor,
            template,
            self.log.warn,
            ValueOrigins([]),
            idle=config.idle or _IDLE,
            on_finished=self._finished,
            on_lent_more=self._ship,
        )
        self.handler = handlers.RecordHandler(self._recordings, strict=keeping.strict)
        self._shipper: Shipper | None = None
        self._start_shipping()
        self._culler = ThreadPoolExecutor(1, "playhead-retention")
        self._culling: Future[None] | None = None
        self._next_cull = 0.0
        self._removed = 0

    def _start_shipping(self) -> None:
        if self._keeping.push and self._standby.store and not self._shipper:
            self._shipper = Shipper(self._standby.store, self._keeping.push, self.log.warn)
            self._shipper.catch_up()

    def run(self) -> None:
        try:
            super().run()
        finally:
            self._culler.shutdown()
            self._recordings.close()
            if self._shipper:
                with closing(self._shipper):
                    if not self._shipper.drain(_LAST_PUSH):
                        left = count(self._shipper.pending, "run")
                        self.log.event("unshipped", f"{left} not shipped; `playhead push` can do it later", "error")
            self._standby.release()

    def _finished(self, run: Run) -> None:
        message = f"recorded {count(run.step_count, 'step')} as {run.id} ({printable(run.name)})"
        self.log.event("recorded", message, run=run.id, name=run.name, steps=run.step_count, status=run.status)
        self._ship(run)

    def _ship(self, run: Run) -> None:
        if self._shipper:
            self._shipper.ship(run.id)

    def sweep(self) -> None:
        self._standby.retry()
        self._start_shipping()
        self._recordings.sweep(time.time())
        is_bounded = self._keeping.max_age is not None or self._keeping.max_size is not None
        is_due = time.monotonic() > self._next_cull and (self._culling is None or self._culling.done())
        if is_bounded and is_due and self._standby.store:
            self._next_cull = time.monotonic() + min(_BETWEEN_CULLS, self.config.idle or _IDLE)
            self._culling = self._culler.submit(self._cull, self._standby.store)

    def _cull(self, store: Store) -> None:
        def spare(run: Run) -> bool:
            return (self._shipper is not None and not self._shipper.is_shipped(run.id)) or is_needed(run)

        try:
            is_needed = standalone.needed(store)
            runs = expired(store, max_age=self._keeping.max_age, max_size=self._keeping.max_size, spare=spare)
            for run in standalone.settle(store, self._standby, runs):
                carry_over(store.directory, run, store.run(run.id))
            for removal in [self._standby.expire(run.id) for run in runs]:
                removal.result()
                self._removed += 1
        except StoreError as error:
            self.log.warn(f"old runs could not be removed: {error}")

    def problems(self) -> list[str]:
        is_store_failing = bool(self._standby.error) or self._recordings.pipeline.is_failing
        return ["store"] * is_store_failing + ["push"] * bool(self._shipper and self._shipper.is_failing)

    def series(self) -> Iterator[Series]:
        recordings = self._recordings
        yield Series("playhead_steps_total", "Steps begun.", recordings.pipeline.steps)
        yield Series(
            "playhead_store_failures_total", "Writes that failed. Each is a gap.", recordings.pipeline.failures
        )
        yield Series("playhead_runs_open", "Runs being recorded.", len(recordings.open))
        yield Series("playhead_runs_finished_total", "Runs that have ended.", recordings.finished)
        yield Series("playhead_runs_removed_total", "Runs removed for their age or the store's size.", self._removed)
        if shipper := self._shipper:
            yield Series("playhead_push_pending", "Finished runs not yet in object storage.", shipper.pending)
            yield Series("playhead_push_shipped_total", "Runs shipped.", shipper.shipped)
            yield Series("playhead_push_failures_total", "Attempts to ship that failed.", shipper.failures)

    def is_busy(self) -> bool:
        return any(recorder.expects_replies for recorder in self._recordings.recorders)

    def passes_through(self, host: str, port: int) -> bool:
        names = host.lower(), f"{host.lower()}:{port}"
        return any(fnmatchcase(name, glob.lower()) for name in names for glob in self._keeping.pass_through)

    async def open_more(self, resources: AsyncExitStack) -> dict[str, str]:
        if self._keeping.ingress is None:
            return {}
        from playhead_proxy.server.ingress import ingress

        # It leads only to the agent, whose front door it is, so it needs no token.
        listener = resources.enter_context(listen(self._keeping.ingress[0], is_guarded=True))
        serving = ingress(listener, self._keeping.ingress[1], self._recordings, strict=self.is_strict)
        await resources.enter_async_context(serving)
        return {"ingress": f"http://{Address.of(listener)}"}

    def listed(self) -> list[Json]:
        return [run_summary(replace(each.run, step_count=each.steps)) for each in self._recordings.open]

    async def start_run(self, name: str, asked: dict[str, object]) -> Json:
        labels = asked.pop("labels", {})
        if asked or not isinstance(labels, dict):
            raise PlayheadError("a recording takes a `name` and an object of `labels`, and nothing else")
        recorder = self._recordings.named(name)
        recorder.label({key: str(value) for key, value in labels.items()}, time.time())
        return run_summary(recorder.run)

    async def end_run(self, name: str) -> Json | None:
        recorder = next((each for each in self._recordings.open if name in (each.run.id, each.run.name)), None)
        if recorder is None:
            return None
        await asyncio.wrap_future(self._recordings.end(recorder))
        await asyncio.wait([asyncio.wrap_future(recorder.written)])
        return run_summary(recorder.run) | {"stored": recorder.is_written}


_BETWEEN_TRIES = 5.0


class RetryingWriter:
    """Fails each write with the store's error until `retry` has opened it."""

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
        self._next_try = time.monotonic() + _BETWEEN_TRIES
        try:
            with ExitStack() as resources:
                store = resources.enter_context(Store.open(self._path, create=True))
                self._writer, self.store, self.error = Writer(store), store, None
                self._resources = resources.pop_all()
        except StoreError as error:
            self.error = error

    def _write(self, change: Callable[[Writer], Future[None]]) -> Future[None]:
        if self._writer:
            return change(self._writer)
        failed: Future[None] = Future()
        failed.set_exception(StoreError(str(self.error)))
        return failed

    def put_run(self, run: Run) -> Future[None]:
        return self._write(lambda writer: writer.put_run(run))

    def put_step(self, run_id: str, step: Step, *, can_wait: bool = False) -> Future[None]:
        return self._write(lambda writer: writer.put_step(run_id, step, can_wait=can_wait))

    def put_note(self, run_id: str, note: Note) -> Future[None]:
        return self._write(lambda writer: writer.put_note(run_id, note))

    def rewrite(self, run_id: str, edit: Callable[[Recording], Recording]) -> Future[None]:
        return self._write(lambda writer: writer.rewrite(run_id, edit))

    def remove(self, run_id: str) -> Future[None]:
        return self._write(lambda writer: writer.remove(run_id))

    def expire(self, run_id: str) -> Future[None]:
        return self._write(lambda writer: writer.expire(run_id))

    def close(self) -> None:
        """Drains the writer. The store stays open for reading, until `release`."""
        if self._writer:
            self._writer.close()

    def release(self) -> None:
        self.close()
        self._resources.close()
