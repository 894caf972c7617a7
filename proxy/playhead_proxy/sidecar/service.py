"""What a recording and a replaying sidecar have in common: their log, their ports, their probes and how they stop."""

import asyncio
import json
import logging
import signal
import socket
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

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

logger = logging.getLogger(__name__)

type Metric = tuple[str, str, int | Mapping[str, int]]
"""A name, what it counts, and its value, or a value for each set of labels."""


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


class Service(ABC):
    mode: str
    handler: AnyHandler
    is_strict = False

    def __init__(self, config: SidecarConfig) -> None:
        self.config = config
        self._is_draining = False

    def log(self, event: str, message: str, level: str = "info", /, **fields: Json) -> None:
        """Writes the log that the manual describes. The debug log gets only the event, as a miss quotes its request."""
        logger.debug("sidecar event: %s", event)
        if self.config.log_format != "json":
            say(message)
            return
        moment = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"time": moment, "level": level, "event": event, "message": message, **fields})
        with suppress(OSError, ValueError):  # Nobody listening is no reason to stop serving.
            print(line + "\n", end="", file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.log("warning", message, "warning")

    @abstractmethod
    def problems(self) -> list[str]:
        """Names each part that is failing now."""

    @abstractmethod
    def metrics(self) -> Iterator[Metric]: ...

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
            self.warn(f"{error}. Using a temporary authority, which only --publish-ca and /v1/ca give out.")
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
                self.log("listening", f"{what} {where}", address=where)
            self.log("ready", f"proxy {places['proxy']}, control {places['control']}", mode=self.mode, **places)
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
            self.log("draining", f"waiting up to {self.config.drain:g} s for the calls in flight")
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
            healthy = "playhead_healthy", "0 while something is failing.", int(not self.problems())
            return web.Response(text="".join(_exposition(*each) for each in (healthy, *self.metrics())))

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


def _exposition(name: str, about: str, value: int | Mapping[str, int]) -> str:
    """Spells a metric as Prometheus reads it."""
    kind, values = "counter" if name.endswith("_total") else "gauge", {"": value} if isinstance(value, int) else value
    samples = "".join(f"{name}{labels} {number}\n" for labels, number in values.items())
    return f"# HELP {name} {about}\n# TYPE {name} {kind}\n{samples}"
