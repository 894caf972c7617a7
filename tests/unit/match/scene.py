"""A recording and a replay of it with no sockets: the agent is a function of the moment at which it runs."""

import json
import random
import string
import uuid
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from playhead_proxy.config import rules as rulebook
from playhead_proxy.engine.record.value_origins import ValueOrigins
from playhead_proxy.engine.steps import http_step
from playhead_proxy.match.cursor import Cursor, Hit
from playhead_proxy.match.evidence import GeneratedIds, RunContext
from playhead_proxy.model import Chunk, Note, Outcome, Pins, Recording, Request, Response, Run
from playhead_proxy.redact import Redactor

ZONE = ZoneInfo("America/New_York")
RECORDED = datetime(2026, 12, 25, 14, 30, 5, 123456, ZONE)
REPLAYED = datetime(2027, 5, 3, 9, 7, 41, 654321, ZONE)


@dataclass
class World:
    """What an agent finds around it. `pick` is a constant in its source, which was edited between the runs."""

    now: datetime
    is_replay: bool
    cwd: str
    home: str
    rng: random.Random
    made: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    drawn: list[list[str]] = field(default_factory=lambda: [["watching"]])

    def pick(self, recorded, replayed):
        return replayed if self.is_replay else recorded

    def argument(self, value):
        self.given.append(value)
        return value

    def unseen_uuid(self):
        return uuid.UUID(int=self.rng.getrandbits(128), version=4)

    def uuid4(self):
        self.made.append(str(value := self.unseen_uuid()))
        return value

    def letters(self, size, alphabet=string.ascii_letters + string.digits):
        return "".join(self.rng.choices(alphabet, k=size))

    def urandom(self, size):
        self.drawn.append(["bytes", (value := self.rng.randbytes(size)).hex()])
        return value

    def choices(self, size):
        self.drawn.append(["chosen", value := self.letters(size), "main"])
        return value

    def uuid7(self):
        """Made where no hook sees it."""
        return uuid.UUID(f"{int(self.now.timestamp() * 1000):012x}7{self.unseen_uuid().hex[13:]}")

    def token(self):
        self.made.append(value := self.letters(22, string.ascii_letters + string.digits + "-_"))
        return value

    def temp_name(self):
        self.made.append(name := self.letters(8, string.ascii_lowercase + string.digits + "_"))
        return name


@dataclass(frozen=True)
class Exchange:
    request: Request
    reply: object = None


def call(url="https://api.test/orders", body=None, *, headers=(), method=None, reply=None):
    parts = urlsplit(url)
    headers = dict(headers)
    if isinstance(body, dict | list):
        body, headers = json.dumps(body), {"content-type": "application/json", **headers}
    data = body.encode() if isinstance(body, str) else body or b""
    target = parts.path + f"?{parts.query}" * bool(parts.query)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    method = method or ("GET" if body is None else "POST")
    return Exchange(Request(method, parts.scheme, parts.hostname, port, target, tuple(headers.items()), data), reply)


def chat(*messages, reply=None, headers=(), **more):
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    body = {"model": "m", "messages": messages, **more}
    return call("https://llm.test/v1/chat/completions", body, reply=reply, headers=headers)


def form(text):
    return call(body=text, headers={"content-type": "application/x-www-form-urlencoded"})


def upload(filename, content, boundary="b"):
    body = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="{filename}"\r\n\r\n{content}\r\n'
    return call(body=f"{body}--{boundary}--\r\n", headers={"content-type": f"multipart/form-data; boundary={boundary}"})


def _run(agent, world):
    sent = agent(world)
    for number, exchange in enumerate(sent if isinstance(sent, list) else [sent]):
        yield http_step(exchange.request, world.now.timestamp() + 0.01 * (number + 1), Redactor({})), exchange.reply


def _report(world, listeners):
    for value in world.made:
        listeners["made"]([value])
    for fields in world.drawn:
        listeners["drawn"](fields)


def record(agent, seed=0, at=RECORDED, *, blind=False):
    world = World(at, False, "/srv/staging/app", "/home/deploy", random.Random(f"record {seed}"))
    exchanges = list(_run(agent, world))
    witness = ValueOrigins(world.given)
    if not blind:
        _report(world, witness.listeners)
    steps, notes = [], []
    for step, reply in exchanges:
        notes += [Note(kind, {"values": values}) for kind, values in witness.in_request(step.input)]
        if not isinstance(reply, Response):
            reply = Response(
                200, (), (Chunk(0.001, reply if isinstance(reply, bytes) else json.dumps(reply).encode()),)
            )
        steps.append(replace(step, outcome=Outcome(step.started + 0.002, reply)))
    pins = {"cwd": world.cwd, "home": world.home, "temp": "/tmp", "timezone": ZONE.key, "sidecar": blind}
    return Recording(Run("id", "run", at.timestamp() - 1, pins=Pins.from_stored(pins)), steps, notes)


def replay(agent, *, rules=None, exact=False, seed=0, recorded_at=RECORDED, at=REPLAYED, blind=()):
    """What became of each of the agent's requests in replay: a Hit or a Miss. `blind` names the runs with no hook."""
    recording = record(agent, seed, recorded_at, blind="recording" in blind)
    world = World(at, True, "/Users/dev/app", "/Users/dev", random.Random(f"replay {seed}"))
    steps = [step for step, _ in _run(agent, world)]
    made, given = GeneratedIds(), "\n".join(world.given)
    if "replay" not in blind:
        _report(world, made.listeners)
    live = RunContext(at.timestamp() - 1, ZONE, 0, world.cwd, world.home, "/var/folders/x1/T", made, given)
    live.is_blind = "replay" in blind
    cursor = Cursor(recording.steps, RunContext.of(recording), live, rulebook.parse(rules or {}), exact=exact)
    return [cursor.take(step) for step in steps]


def served(results):
    return all(isinstance(result, Hit) for result in results)


def reasons(results):
    return {adaptation.reason.value for result in results for adaptation in result.adaptations}
