"""A recording and its replay through the engine, with no process and no socket.

An agent is a function of `ask` and its environment. `ask` takes a request and gives the reply, or the `Miss`:

    recording = record(agent, origin)
    assert replay(recording, agent).told == [...]

In a test that goes through the handlers, `raw`, `answer` and `Client` stand in for the addon, and `Sdk` for the SDK.
"""

import asyncio
import itertools
import json
import time
from dataclasses import dataclass, replace
from types import SimpleNamespace

from playhead_addons import protocol
from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.engine import sdk_protocol
from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.decisions import Refuse
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.engine.steps import Stamp, http_outcome, http_step
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.miss import Miss
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Chunk, Outcome, Pins, Recording, Request, Response, Run, new_id
from playhead_proxy.redact import Declared, Redactor
from playhead_proxy.server.handlers import ReplayHandler
from playhead_proxy.session import pins
from playhead_proxy.session.options import resolve


def get(target="/balance", body=b"", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    pairs = tuple((name.replace("_", "-"), value) for name, value in headers.items())
    return Request("POST" if body else "GET", "https", "bank.test", 443, target, pairs, data)


def says(body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Response(200, tuple((name.replace("_", "-"), value) for name, value in headers.items()), (Chunk(0, data),))


def record(agent, origin, environ=None, *, ago=0.0):
    redactor, steps, started = Redactor(environ or {}), [], time.time() - ago

    def ask(request):
        step = http_step(request, started + 0.01 * len(steps), redactor)
        reply = origin(request)
        steps.append(replace(step, outcome=http_outcome(step, Outcome(0.001, reply), redactor)))
        return reply

    agent(ask, environ or {})
    return Recording(Run("id", "run", started, pins=Pins(credentials=redactor.credentials())), steps)


@dataclass
class Replayed:
    replies: list
    ledger: Ledger

    @property
    def told(self):
        """Each reply's JSON, or `miss`."""
        return ["miss" if isinstance(each, Miss) else json.loads(each.body) for each in self.replies]

    @property
    def reasons(self):
        return {each.reason.value for entry in self.ledger.entries for each in entry.adaptations}


def replay(recording, agent, environ=None, *, exact=False, made=()):
    environ, replies = environ or {}, []
    redactor, live = Redactor(environ), RunContext(time.time())
    for value in made:
        live.made.add(value)
    coordinator = ReplayCoordinator(recording, live, redactor, ResolvedOptions(exact=exact), lambda _: None)

    def ask(request):
        decision = coordinator.decide(http_step(request, time.time(), redactor), Stamp())
        replies.append(decision.miss if isinstance(decision, Refuse) else decision.step.response)
        return replies[-1]

    agent(ask, environ | pins.restored_variables(recording.run, environ, Declared()))
    return Replayed(replies, coordinator.ledger)


def coordinator(recording, say=lambda _: None, rules=None, **options):
    """The options are spelt as they are for pytest."""
    resolved = resolve(ReplayOptions().with_values(options, Where.PYTEST), rules or Rules())
    return ReplayCoordinator(recording, RunContext(time.time()), Redactor({}), resolved, say)


def handler_of(replay, **options):
    source = SimpleNamespace(
        forwards=replay.options.forwards, replay_for=lambda _: replay, open_replays=lambda: [replay]
    )
    return ReplayHandler(source, **options)


def decide(coordinator, request, stamp=None):
    return asyncio.run(coordinator.decide_request(request, stamp or Stamp()))


def raw(request, parent=None):
    """The request as the addon hands it over."""
    headers = (*request.headers, ("x-playhead-parent", parent)) if parent else request.headers
    where = request.method, request.scheme, request.host, request.port, request.target
    return protocol.RawRequest(*where, headers, request.body, request.http_version)


async def answer(observer, reply):
    """Shows an observer this reply, as the addon does when an origin sends it."""
    observer.head(reply.status, reply.reason, reply.headers, reply.http_version)
    for chunk in reply.chunks:
        observer.data(chunk.data)
    await observer.end(())


class Client:
    """The client of a served exchange. It notes all that it is sent, and says its `messages` when it is asked."""

    def __init__(self, *messages):
        self.got, self._messages = [], list(messages)

    def __getattr__(self, name):
        return lambda *arguments: self.got.append((name, *arguments))

    async def receive(self):
        return (True, self._messages.pop(0)) if self._messages else None


def begin(name, arguments, kind="tool", **more):
    event = {"event": "begin", "id": new_id(), "kind": kind, "name": name, "time": time.time(), "arguments": arguments}
    return event | more


def end(step_id, returned, **more):
    return {"event": "end", "id": step_id, "time": time.time(), "returned": returned} | more


class Sdk:
    """One process that talks to a handler in the SDK's protocol."""

    def __init__(self, handler):
        self._handler, self._process, self._seq = handler, new_id(), itertools.count(1)

    def send(self, *events):
        """Returns once the events are stored."""
        batch = {"process": self._process, "events": [{"seq": next(self._seq)} | each for each in events]}
        for written in self._handler.receive(sdk_protocol.parse(batch, sdk_protocol.Batch), ""):
            written.result(30)

    def ask(self, event):
        return asyncio.run(self._handler.call(sdk_protocol.parse(event, sdk_protocol.Began), ""))
