"""Seeded crowds of users, interleaved, through each way of recording. The test stands in for the proxy and the SDK."""

import asyncio
import json
import time
from pathlib import Path

import pytest

from playhead_proxy.engine.record.router import RunRouter
from playhead_proxy.engine.record.sidecar_router import SidecarRouter
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.steps import Block, Stamp
from playhead_proxy.model import Kind, Request, Response, Run, new_id
from playhead_proxy.redact import Redactor
from playhead_proxy.store import Store, Writer
from tests.harness.offline import answer, says
from tests.unit.related import bank
from tests.unit.related.crowd import Crowd, body_of, check_ambient, check_requests, check_threads
from tests.unit.related.scene import cli
from tests.unit.related.test_shared_steps import STORE, elsewhere  # noqa: F401

pytestmark = pytest.mark.parametrize(("seed", "size"), [(1, 12), (2, 2), (3, 7)])


def as_json(content):
    return content if isinstance(content, Response) else says(content, content_type="application/json")


class Recorded(Crowd):
    """The agent's one process, whose traffic a router records."""

    def __init__(self, seed, size, ways=bank.WAYS):
        super().__init__("http://bank.test:81", Path(STORE), seed, size, ways)
        self.heard, self._cache = {}, {}

    def record(self, kind, name, attend, turns, **options):
        async def everybody():
            for users in turns:
                self.awaited = len(users)
                await asyncio.gather(*map(attend, users))
                self.visits += users

        self.visits = []
        with Store.open(self.store, create=True) as store, Writer(store) as writer:
            self.router = kind(
                writer, Redactor({}), Run(new_id(), name, time.time()), print, ValueOrigins([]), **options
            )
            asyncio.run(everybody())
            self.router.close() if kind is SidecarRouter else self.router.finish(0)

    async def attend(self, user, block=None):
        async def send(method, path, headers, body):
            request = Request(method, "http", "bank.test", 81, path, (("accept", "*/*"), *headers.items()), body)
            capture = self.router.route(request, Stamp(block)).begin(request)
            await answer(capture, reply := as_json(await self.answer(path)))
            return reply.status, reply.body

        heard = self.heard[user.get("visit", user["name"])] = await bank.attend(
            user, bank.shown_by(user), send, self._cache
        )
        return as_json({"profile": heard[0]})

    def request_of(self, user):
        headers = (("content-type", "application/json"), *bank.shown_by(user).items())
        return Request("POST", "http", "agent.test", 80, "/help", headers, json.dumps(body_of(user)).encode())

    async def at_the_ingress(self, user):
        recorder = self.router.open_inbound(user["visit"], new_id())
        capture = self.router.begin_inbound(recorder, self.request_of(user))
        await asyncio.sleep(0)  # The others arrive before the agent has this request.
        await answer(capture, await self.attend(user))
        self.router.close_inbound(recorder)

    async def in_the_middleware(self, user):
        recorder = self.router.recorder_for(block := Block(new_id(), user["visit"]))
        capture = recorder.begin(self.request_of(user), kind=Kind.INBOUND)
        await answer(capture, await self.attend(user, block))
        self.router.end_block(recorder, time.time())


def test_through_record(seed, size):
    # One run is one execution, whose repeats of a request are served in order, so its users must differ visibly.
    crowd = Recorded(seed, size, ways=bank.WAYS[:-1])
    crowd.record(RunRouter, "all", crowd.attend, [crowd.users])
    cli("export", "all", "-o", "all.playhead")

    for run in ("all", "./all.playhead"):
        users = crowd.shuffled(crowd.users)
        assert crowd.replayed(users, STORE, run) == [crowd.heard[user["name"]] for user in users]
    check_threads(crowd, "all", crowd.heard)


def test_through_the_sidecar(seed, size):
    crowd = Recorded(seed, size)
    crowd.record(SidecarRouter, "ambient", crowd.attend, [crowd.users], idle=60)

    check_ambient(crowd, crowd.heard)
    users = crowd.shuffled(crowd.users)
    for user, got in zip(users, crowd.replayed(users, STORE, "ambient"), strict=True):
        crowd.check(user, got, crowd.heard[user["name"]], is_unchanged=user["way"] != "nothing")


def test_through_the_ingress(seed, size):
    crowd = Recorded(seed, size)
    crowd.record(SidecarRouter, "ambient", crowd.at_the_ingress, crowd.turns(), idle=60)

    check_requests(crowd, crowd.visits, crowd.heard, lambda user: user["way"] == "nothing")


def test_through_the_middleware(seed, size):
    crowd = Recorded(seed, size)
    crowd.record(RunRouter, "service", crowd.in_the_middleware, crowd.turns())

    check_requests(crowd, crowd.visits, crowd.heard, lambda _: False)
