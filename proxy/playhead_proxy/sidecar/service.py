"""A sidecar's log on stderr: lines for a person, or one JSON object a line.

What a recording and a replaying sidecar have in common: their ports, their probes, and the way they stop.
"""

import asyncio
import json
import signal
import socket
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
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
from playhead_proxy.sidecar import SidecarConfig


class Log:
    def __init__(self, form: str) -> None:
        self._is_json = form == "json"

    def event(self, event: str, message: str, level: str = "info", **fields: Json) -> None:
        if not self._is_json:
            say(message)
            return
        line = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "level": level, "event": event}
        with suppress(OSError, ValueError, AttributeError):
            sys.stderr.write(json.dumps(line | {"message": message, **fields}) + "\n")
            sys.stderr.flush()

    def warn(self, message: str) -> None:
        self.event("warning", message, "warning")


_SWEEP = 0.25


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
        self.log = Log(config.log_format)
        self._is_draining = False

    @abstractmethod
    def problems(self) -> list[str]:
        """What is wrong now, in a few words each."""

    @abstractmethod
    def series(self) -> Iterator[Series]: ...

    @abstractmethod
    def sweep(self) -> None: ...

    @abstractmethod
    def listed(self) -> list[Json]: ...

    @abstractmethod
    async def start_run(self, name: str, asked: dict[str, object]) -> Json:
        """Raises `PlayheadError`."""

    @abstractmethod
    async def end_run(self, name: str) -> Json | None:
        """None if no such run is open."""

    def is_busy(self) -> bool:
        return False

    def passes_through(self, host: str, port: int) -> bool:
        return False

    async def open_more(self, resources: AsyncExitStack) -> dict[str, str]:
        """Starts listeners of its own, and says where."""
        return {}

    def run(self) -> None:
        config = self.config
        with ExitStack() as resources:

            def opened(address: Address) -> socket.socket:
                return resources.enter_context(listen(address, is_guarded=bool(config.token)))

            if config.transparent and not config.transparent.is_loopback:
                raise PlayheadError("--transparent needs a loopback address: its clients cannot send a token")
            ports = opened(config.listen), opened(config.control)
            reverse = [(opened(address), target) for address, target in config.reverse]
            transparent = opened(config.transparent) if config.transparent else None
            asyncio.run(self._serve(*ports, reverse, transparent, self._authority(resources)))

    def _authority(self, resources: ExitStack) -> Authority:
        try:
            authority = Authority.open(self.config.store)
        except PlayheadError as error:
            if self.is_strict:
                raise
            self.log.warn(f"{error}. Using a temporary authority, which only --publish-ca and /v1/ca give out.")
            authority = Authority.open(Path(resources.enter_context(tempfile.TemporaryDirectory())))
        if folder := self.config.publish_ca:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                write_bundle(authority, folder).replace(folder / "bundle.pem")
                (folder / "playhead.pem").write_bytes(authority.certificate)
            except OSError as error:
                raise PlayheadError(f"cannot publish the certificate in {folder}: {error.strerror}") from None
        return authority

    async def _serve(
        self,
        listener: socket.socket,
        control: socket.socket,
        reverse: Sequence[tuple[socket.socket, str]],
        transparent: socket.socket | None,
        authority: Authority,
    ) -> None:
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        token = self.config.token
        async with AsyncExitStack() as resources:
            await resources.enter_async_context(controlling(control, self.handler, self._routes(authority), token))
            running = proxying(self.handler, listener, None, authority, token=token, pass_through=self.passes_through)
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
                self.log.event("listening", f"{what} {where}", address=where)
            self.log.event("ready", f"proxy {places['proxy']}, control {places['control']}", mode=self.mode, **places)
            while signals.empty():
                self.sweep()
                with suppress(TimeoutError):
                    signals.put_nowait(await asyncio.wait_for(signals.get(), _SWEEP))
            await self._drain(signals)

    async def _drain(self, signals: asyncio.Queue[int]) -> None:
        """Goes on serving while calls are in flight, since the agent is stopping too. A second signal cuts it short."""
        self._is_draining = True
        deadline = time.monotonic() + self.config.drain
        if self.is_busy():
            self.log.event("draining", f"waiting up to {self.config.drain:g} s for the calls in flight")
        while self.is_busy() and signals.qsize() < 2 and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def _routes(self, authority: Authority) -> list[web.RouteDef]:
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
                return web.json_response(await self.start_run(name, asked), status=201)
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
