"""Runs for the tests of fixtures, scrubbing and spans."""

import json
import random
from dataclasses import replace

from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Item,
    Kind,
    Message,
    Note,
    Outcome,
    Pins,
    Recording,
    Request,
    Response,
    Run,
    Status,
    Step,
    Value,
)

START = 1_760_000_000.0
JSON = (("Content-Type", "application/json"),)
SSE = (("Content-Type", "text/event-stream"),)
CHAT = "/v1/chat/completions"
WORDS = ["order", "price", "share", "market", "limit", "account", "refund", "ticket", "the", "of", "and", "broker"]
AWKWARD = [
    *("", " ", "\t", "\r", "\n", "\r\n", "\n\n", "\x00", "\x1b[2J", "\x85", "\xa0", "\u2028", "\u202e", "\ufeff"),
    *("%", "%{", "%{0d}", "%{}", "\\", "\\n", "\\u00e9", "\\u00E9", "\\ud83d\\ude00", "\\ud83d", "\\u2028", "\\\\"),
    *(
        '"',
        "{",
        "}",
        "[",
        "},",
        '}, "',
        ",",
        "end",
        "\nend of fixture\n",
        "\n=======\n",
        "\n<<<<<<< ours\n",
        "# ",
        "| ",
        "= ",
    ),
    *("é", "你好", "😀", "\ud83d", "\ude00", "\udc80", "data: ", "word " * 50, "x" * 250),
]


def as_bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def exchange(body=b"", reply=b"", *, target=CHAT, headers=JSON, status=200, reply_headers=JSON, failure=None):
    """`reply` is a body, or a tuple of chunks."""
    parts = reply if isinstance(reply, tuple) else (reply,)
    chunks = tuple(Chunk(0.01 * (n + 1), as_bytes(part)) for n, part in enumerate(parts))
    request = Request("POST", "https", "api.example.test", 443, target, headers, as_bytes(body))
    outcome = Outcome(0.5, Response(status, reply_headers, chunks), failure)
    kind = Kind.LLM if target == CHAT else Kind.HTTP
    return Step("", kind, f"POST {request.host}{request.path}", 0.0, request, outcome)


def call(name, arguments, returned=None, *, kind=Kind.TOOL, parent=None, failure=None):
    return Step(
        "", kind, name, 0.0, Call(arguments), Outcome(0.5, None if failure else Value(returned), failure), parent
    )


def recording(*steps, notes=(), **about):
    """The steps are named s1, s2 and so on, and start a second apart."""
    timed = [
        replace(
            step,
            id=f"s{n}",
            started=START + n,
            outcome=step.outcome and replace(step.outcome, ended=START + n + step.outcome.ended),
        )
        for n, step in enumerate(steps, 1)
    ]
    run = Run("0123456789abcdef", "agent", START, Status.COMPLETE, START + len(steps) + 1, step_count=len(steps))
    return Recording(replace(run, **about), timed, tuple(notes))


def settled(recording):
    return replace(recording, steps=list(recording.steps), notes=tuple(recording.notes))


def asking(*texts, **more):
    return {"model": "small", "messages": [{"role": "user", "content": text} for text in texts], **more}


def answering(text, **more):
    message = {"role": "assistant", "content": text, **more}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return {"id": "c1", "model": "small-1", "choices": choices, "usage": {"prompt_tokens": 11, "completion_tokens": 4}}


def streaming(*pieces):
    events = ({"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces)
    return (*(b"data: %s\n\n" % as_bytes(event) for event in events), b"data: [DONE]\n\n")


def conversations(count, turns, *, clock=False, size=300, vocabulary=None):
    """Interleaved, with one system prompt. With a vocabulary, every message is one of that many."""
    chance = random.Random(1)

    def prose(size):
        return " ".join(chance.choices(WORDS, k=size // 6))

    system, stock = prose(1000), [prose(size) for _ in range(vocabulary or 0)]
    histories, steps = [[] for _ in range(count)], []
    for _ in range(turns):
        for history in histories:
            history.append({"role": "user", "content": chance.choice(stock) if stock else prose(size)})
            now = f"It is {START + round(chance.random(), chance.randrange(6))}. " if clock else ""
            body = {"messages": [{"role": "system", "content": now + system}, *history], "model": "small"}
            steps.append(exchange(body, answering("Noted.")))
    return recording(*steps)


def everything():
    """Every field of the model, each with something in it."""
    stream = exchange(asking("sell 1000\nthen stop", stream=True), streaming("Sold ", "1000 ✓"), reply_headers=SSE)
    packed = exchange(asking("sell 1000\nthen stop", "and again, café"), answering("Sold again."))
    more = {"coding": "gzip", "verbatim": bytes(range(64)), "trailers": (("X-Sum", "7"),), "reason": "OK", "at": 0.005}
    packed = replace(packed, outcome=replace(packed.outcome, result=replace(packed.outcome.result, **more)))
    messages = (Message(0.1, True, True, b'{"say": "hi"}'), Message(0.2, False, False, b"\x00\xff"))
    socket = Response(101, messages=messages, close=Close(0.3, False, 1000, "bye"))
    generator = Outcome(0.5, Value(None, (Item(0.1, "a"), Item(0.2, {"b": [1.5, None]}))))
    return recording(
        stream,
        packed,
        replace(call("place_order", {"shares": 10**30, "note": "x" * 120}, {"ok": True}), mutates=True),
        replace(exchange(target="/socket?v=1", headers=()), outcome=Outcome(0.5, socket), parent="s3"),
        replace(call("search", {"query": "fees"}, kind=Kind.RETRIEVAL), outcome=generator),
        call("cancel", {}, failure=Failure(FailureKind.EXCEPTION, "ValueError: too late", {"args": ["too late"]})),
        exchange(b"a=1\r\nb=2 ", b"par", target="/form", failure=Failure(FailureKind.CUT, "hung up")),
        replace(exchange(target="/never"), outcome=None),
        notes=[Note("gap", {"cause": "a crash"}), Note("rules", {"volatile": [{"path": "body.user"}]})],
        labels={"team": "trading"},
        pins=Pins.from_stored(
            {"cwd": "/srv/agent", "packages": [f"package-{n}==1.0" for n in range(12)], "hash_seed": 7}
        ),
        exit_code=3,
        source="fedcba9876543210",
    )


class Chance(random.Random):
    def text(self):
        return "".join(self.choices(AWKWARD + WORDS, k=self.randrange(8)))

    def value(self, depth=3):
        match self.randrange(6 if depth else 4):
            case 0:
                return self.choice([None, True, False, 0, -0.0, 1.0, 1e300, float("inf"), 2**64, -(10**700)])
            case 4:
                return [self.value(depth - 1) for _ in range(self.randrange(5))]
            case 5:
                return self.table(depth - 1)
        return self.text()

    def table(self, depth=2):
        return {self.text(): self.value(depth) for _ in range(self.randrange(5))}

    def data(self):
        match self.randrange(4):
            case 0:
                return self.randbytes(self.randrange(600))
            case 1:
                return self.text().encode("utf-8", "surrogatepass")
        style = self.choice([{}, {"indent": 2}, {"separators": (",", ":")}, {"ensure_ascii": False}])
        return json.dumps(self.table(), **style).encode("utf-8", "surrogatepass")

    def headers(self):
        return tuple((self.choice("aAbc"), self.randbytes(self.randrange(3)).decode("latin-1")) for _ in range(2))

    def step(self, earlier):
        failure = self.choice([None, Failure(self.choice(list(FailureKind)), self.text(), self.value())])
        if self.random() < 0.3:
            items = self.choice([None, tuple(Item(self.random(), self.value()) for _ in range(self.randrange(3)))])
            outcome = Outcome(0.5, self.choice([None, Value(self.value(), items)]), failure)
            return replace(call(self.text(), self.table()), outcome=outcome)
        old = self.choice(earlier)
        cut = self.randrange(len(old) + 1)
        earlier.append(old[:cut] + self.data() + old[cut:] * self.randrange(3))
        chunks = tuple(self.data() for _ in range(self.randrange(4)))
        return exchange(earlier[-1], chunks, headers=self.headers(), reply_headers=self.headers(), failure=failure)

    def recording(self):
        earlier = [b""]
        steps = [self.step(earlier) for _ in range(self.randrange(12))]
        about = {"name": self.text(), "labels": {self.text(): self.text()}, "pins": Pins.from_stored(self.table())}
        return recording(*steps, notes=[Note(self.text(), self.table())], **about)


SAVINGS = {
    "as written": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "a BOM": lambda text: "\ufeff" + text,
    "no trailing space": lambda text: "\n".join(line.rstrip() for line in text.splitlines()),
    "more trailing space": lambda text: text.replace("\n", " \t\n"),
    "tabs": lambda text: text.replace("\n  ", "\n\t"),
    "comments": lambda text: f"# The refund bug.\n{text}\n# That is all.\n",
}


def with_bodies(bodies):
    head = 'playhead fixture 1\nrun "x"\nid "x"\nstatus "complete"\nstarted 1\n'
    step = 'step {0}, "http", "x"\nid "{0}"\nstarted 1\nrequest "GET", "http", "x", 80, "/", ""\nbody\n{1}\n'
    return head + "".join(step.format(*each) for each in enumerate(bodies, 1)) + "end of fixture\n"
