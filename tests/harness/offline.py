"""A recording and its replay through the engine, with no process and no socket.

An agent is a function of `ask` and its environment. `ask` takes a request and gives the reply, or the `Miss`.
"""

import json
import time
from dataclasses import dataclass, replace

from playhead_proxy.engine.replay.decisions import Refuse
from playhead_proxy.engine.replay.ledger import Ledger
from playhead_proxy.engine.replay.replayer import Replayer, ResolvedOptions
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Chunk, Outcome, Pins, Recording, Request, Response, Run
from playhead_proxy.redact import Declared, Redactor
from playhead_proxy.session import pins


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
    environ = environ or {}
    redactor, ledger, replies = Redactor(environ), Ledger(lambda _: None, Pins(), Pins), []
    live = RunContext(time.time())
    for value in made:
        live.made.add(value)
    replayer = Replayer(recording, live, redactor, ResolvedOptions(exact=exact), ledger)

    def ask(request):
        decision = replayer.decide(http_step(request, time.time(), redactor))
        replies.append(decision.miss if isinstance(decision, Refuse) else decision.adapt(decision.step.response))
        return replies[-1]

    agent(ask, environ | pins.restored_variables(recording.run, environ, Declared()))
    return Replayed(replies, ledger)
