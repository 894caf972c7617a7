"""What a recording and a replaying sidecar have in common: their log, their ports, their probes and how they stop."""

import asyncio
import json
import logging
import signal
import socket
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TextIO

from aiohttp import web

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Json
from playhead_proxy.server.address import Address, listen
from playhead_proxy.server.authority import Authority
from playhead_proxy.server.control import controlling, error_response, json_body
from playhead_proxy.server.handlers import AnyHandler
from playhead_proxy.server.proxy import proxying
from playhead_proxy.session.agent_env import write_bundle
from playhead_proxy.session.messages import say

_SWEEP_INTERVAL_S = 0.25

# The log that the manual describes. It is kept out of the debug log, since a miss quotes its request.
_events = logging.getLogger("playhead_proxy.sidecar.events")
_events.setLevel(logging.INFO)
_events.propagate = False


def log_event(event: str, message: str, level: int = logging.INFO, /, **fields: Json) -> None:
    _events.log(level, message, extra={"event": event, "fields": fields})


def warn(message: str) -> None:
    log_event("warning", message, logging.WARNING)


class _TextLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class _JsonLog(logging.StreamHandler[TextIO]):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": moment, "level": record.levelname.lower(), "event": vars(record)["event"]}
        return json.dumps(line | {"message": record.getMessage(), **vars(record)["fields"]})


@dataclass(frozen=True, slots=True, kw_only=True)
class SidecarConfig:
    """The flags of `playhead serve`. Those from `name` on are for recording."""

    store: Path
    listen: Address
    control: Address
    token: str | None
    reverse: Sequence[tuple[Address, str]]
    transparent: Address | None
    publish_ca: Path | None
    idle: float | None
    drain: float
    log_format: str
    name: str
    labels: dict[str, str]
    ingress: tuple[Address, str] | None
    pass_through: Sequence[str]
    push: str | None
    strict: bool
    max_age: float | None
    max_size: int | None


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    about: str
    value: float
    labels: str = ""


class Service(ABC):
    mode: str
    handler: AnyHandler
    is_strict = False

    def __init__(self, config: SidecarConfig) -> None:
        self.config = config
        _events.handlers = [_JsonLog() if config.log_format == "json" else _TextLog()]
        self._is_draining = False

    @abstractmethod
    def problems(self) -> list[str]:
        """Names each part that is failing now."""

    @abstractmethod
    def series(self) -> Iterator[Series]: ...

    @abstractmethod
    def sweep(self) -> None:
        """Is called four times a second."""

    @abstractmethod
    def close(self) -> None:
        """Is called once the ports have closed."""

    @abstractmethod
    def listed(self) -> list[Json]: ...

    @abstractmethod
    def start_run(self, name: str, asked: dict[str, object]) -> Json:
        """Raises `PlayheadError` if what is asked is wrong."""

    @abstractmethod
    async def end_run(self, name: str) -> Json | None:
        """Returns None if no such run is open."""

    def is_busy(self) -> bool:
        return False

    async def open_more(self, resources: AsyncExitStack) -> dict[str, str]:
        """Starts listeners of its own, and says where."""
        return {}

    def run(self) -> None:
        with closing(self):
            asyncio.run(self._serve())

    def _authority(self, resources: AsyncExitStack) -> Authority:
        try:
            authority = Authority.open(self.config.store)
        except PlayheadError as error:
            if self.is_strict:
                raise
            warn(f"{error}. Using a temporary authority, which only --publish-ca and /v1/ca give out.")
            authority = Authority.open(Path(resources.enter_context(tempfile.TemporaryDirectory())))
        if folder := self.config.publish_ca:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                write_bundle(authority, folder).replace(folder / "bundle.pem")
                (folder / "playhead.pem").write_bytes(authority.certificate)
            except OSError as error:
                raise PlayheadError(f"cannot publish the certificate in {folder}: {error.strerror}") from None
        return authority

    def _passes_through(self, host: str, port: int) -> bool:
        names = host.lower(), f"{host.lower()}:{port}"
        return any(fnmatchcase(name, glob.lower()) for name in names for glob in self.config.pass_through)

    async def _serve(self) -> None:
        config, token = self.config, self.config.token
        if config.transparent and not config.transparent.is_loopback:
            raise PlayheadError("--transparent needs a loopback address: its clients cannot send a token")
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        async with AsyncExitStack() as resources:

            def opened(address: Address) -> socket.socket:
                return resources.enter_context(listen(address, is_guarded=bool(token)))

            listener, control = opened(config.listen), opened(config.control)
            reverse = [(opened(address), target) for address, target in config.reverse]
            transparent = opened(config.transparent) if config.transparent else None
            authority = self._authority(resources)
            await resources.enter_async_context(controlling(control, self.handler, self.routes(authority), token))
            running = proxying(self.handler, listener, None, authority, token=token, pass_through=self._passes_through)
            proxy = await resources.enter_async_context(running)
            places = {"proxy": f"http://{Address.of(listener)}", "control": f"http://{Address.of(control)}"}
            more = await self.open_more(resources)
            for port, target in reverse:
                await proxy.accept(port, reverse_to=target)
                more[f"reverse to {target}"] = f"http://{Address.of(port)}"
            if transparent:
                await proxy.accept(transparent, transparent=True)
                more["transparent"] = str(Address.of(transparent))
            for what, where in more.items():
                log_event("listening", f"{what} {where}", address=where)
            log_event("ready", f"proxy {places['proxy']}, control {places['control']}", mode=self.mode, **places)
            while signals.empty():
                self.sweep()
                with suppress(TimeoutError):
                    signals.put_nowait(await asyncio.wait_for(signals.get(), _SWEEP_INTERVAL_S))
            await self._drain(signals)

    async def _drain(self, signals: asyncio.Queue[int]) -> None:
        """Goes on serving while calls are in flight, since the agent is stopping too. A second signal cuts it short."""
        self._is_draining = True
        deadline = time.monotonic() + self.config.drain
        if self.is_busy():
            log_event("draining", f"waiting up to {self.config.drain:g} s for the calls in flight")
        while self.is_busy() and signals.qsize() < 2 and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def routes(self, authority: Authority) -> list[web.RouteDef]:
        async def probe(request: web.Request) -> web.Response:
            problems = self.problems()
            status = "draining" if self._is_draining else "degraded" if problems else "ok"
            is_down = (self.is_strict and "store" in problems) or (self._is_draining and request.path == "/readyz")
            return web.json_response(
                {"status": status, "mode": self.mode, "failing": problems}, status=503 if is_down else 200
            )

        async def metrics(_: web.Request) -> web.Response:
            healthy = Series("playhead_healthy", "0 while something is failing.", int(not self.problems()))
            return web.Response(text="".join(_exposition([healthy, *self.series()])))

        async def certificate(_: web.Request) -> web.Response:
            return web.Response(body=authority.certificate, content_type="application/x-pem-file")

        async def runs(_: web.Request) -> web.Response:
            return web.json_response(self.listed())

        async def start(request: web.Request) -> web.Response:
            asked = await json_body(request)
            if not isinstance(asked, dict) or not isinstance(name := asked.pop("name", None), str) or not name:
                raise error_response(web.HTTPBadRequest, "send an object with the run's `name`")
            try:
                return web.json_response(self.start_run(name, asked), status=201)
            except PlayheadError as error:
                raise error_response(web.HTTPBadRequest, str(error)) from None

        async def end(request: web.Request) -> web.Response:
            if (ended := await self.end_run(request.match_info["name"])) is None:
                raise error_response(web.HTTPNotFound, "no open run has that name or id; GET /v1/runs lists them")
            return web.json_response(ended)

        return [
            web.get("/healthz", probe),
            web.get("/readyz", probe),
            web.get("/metrics", metrics),
            web.get("/v1/ca", certificate),
            web.get("/v1/runs", runs),
            web.post("/v1/runs", start),
            web.post("/v1/runs/{name:.+}/end", end),
        ]


def _exposition(all_series: Sequence[Series]) -> Iterator[str]:
    described = set()
    for each in all_series:
        if each.name not in described:
            described.add(each.name)
            kind = "counter" if each.name.endswith("_total") else "gauge"
            yield f"# HELP {each.name} {each.about}\n# TYPE {each.name} {kind}\n"
        yield f"{each.name}{each.labels} {each.value}\n"
