"""A model with a known error rate, an incident with it, and `playhead eval` on a suite."""

import io
import json
import os
import sys
import time
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

import httpx
import pytest

from playhead_proxy import cli
from playhead_proxy.formats import fixture
from playhead_proxy.model import Chunk, Kind, Outcome, Recording, Request, Response, Run, Status, Step
from tests.harness.origin import then, whole
from tests.harness.process import Result
from tests.harness.provider import OPENAI_KEY

PATH = "/v1/chat/completions"
ASKED = {
    "model": "trader-1",
    "messages": [{"role": "system", "content": "You trade."}, {"role": "user", "content": "Sell $1,000 of ACME."}],
}
SMALL = "tool_calls[0].arguments.qty < `100`"
CASE = f"""
[[case]]
name = "dollars are not shares"
run = "incident.playhead"
step = 1
checks = ["{SMALL}"]
"""


def run_here(playhead, *words, code=0, env=None):
    """Does what `playhead.cli` does, but in this process, which saves the second that a start takes."""
    with (
        mock.patch.dict(os.environ, playhead.env | (env or {}), clear=True),
        mock.patch.object(sys, "argv", ["playhead", *words]),
        chdir(playhead.cwd),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as exited,
    ):
        cli.main()
    result = Result(exited.value.code or 0, stdout.getvalue(), stderr.getvalue())
    assert result.code == code, str(result)
    return result


def completion(qty=None, text=None):
    function = {"name": "place_order", "arguments": json.dumps({"qty": qty})}
    message = (
        {"content": text} if text else {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    )
    return {
        "model": "trader-1-2026",
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 11, "completion_tokens": 4},
    }


class Trader:
    """Sells 1,000 shares on the 1st, 4th and 7th of each ten requests, and 5 otherwise. A prompt can change that."""

    def __init__(self, origin, playhead):
        self.origin, self.playhead = origin, playhead
        self.seen = Counter()
        self.before = {}
        """What to do in place of answering, by the request's number."""
        origin.on(PATH, self.answer)
        playhead.env["OPENAI_API_KEY"] = OPENAI_KEY

    @property
    def calls(self):
        return [request for request in self.origin.requests if request.path == PATH]

    async def answer(self, exchange):
        if instead := self.before.get(len(self.calls)):
            return await instead(exchange)
        return await self._decide(exchange)

    def held(self, gate):
        """Sells 5 once the gate opens, without moving on in the pattern."""
        return then(self.origin.gate(gate), whole(completion(5)))

    async def _decide(self, exchange):
        if exchange.request.header("authorization") != f"Bearer {OPENAI_KEY}":
            return await whole({"error": {"message": "Wrong key."}}, status=401)(exchange)
        messages = exchange.request.json()["messages"]
        if messages[-1]["role"] == "tool":
            return await whole(completion(text="Sold."))(exchange)
        system = messages[0]["content"]
        self.seen[system] += 1
        is_wrong = "reckless" in system or ("dollars" not in system and self.seen[system] % 10 in (1, 4, 7))
        return await whole(completion(1000 if is_wrong else 5))(exchange)

    def write_incident(self, asked=ASKED, host="127.0.0.1", name="incident.playhead"):
        headers = (("content-type", "application/json"), ("authorization", "Bearer PlayheadRedacted"))
        request = Request("POST", "https", host, self.origin.port, PATH, headers, json.dumps(asked).encode())
        reply = Response(200, headers[:1], (Chunk(0, json.dumps(completion(1000)).encode()),))
        now = time.time()
        step = Step("1" * 16, Kind.LLM, f"POST {request.authority}{PATH}", now, request, Outcome(now, reply))
        recording = Recording(Run("2" * 16, "incident", now, Status.COMPLETE, now), [step])
        (self.playhead.cwd / name).write_text("".join(fixture.dump(recording)))

    def record_incident(self, *arguments):
        """Returns the agent's command. Its orders really reach orders.txt, which shows whether its tool ran."""
        (self.playhead.cwd / "playhead.toml").write_text('write = ["orders.txt"]')
        self.playhead.record(agent, self.origin.url, *arguments)
        run_here(self.playhead, "export", "last", "-o", "incident.playhead")
        self.origin.requests.clear()
        self.seen.clear()
        return self.playhead.command(agent, self.origin.url, *arguments)

    def _arguments(self, suite, options):
        (self.playhead.cwd / "suite.toml").write_text(suite)
        return "eval", "suite.toml", "--report", "report.json", *options

    def start(self, suite, *options):
        return self.playhead.start(*self._arguments(suite, options))

    def evaluate(self, suite, *options, code=0, env=None):
        self.result = run_here(self.playhead, *self._arguments(suite, options), code=code, env=env)
        return self.result.stderr if code == 2 else self.report()

    def report(self):
        return json.loads((self.playhead.cwd / "report.json").read_text())


def counts(case):
    return tuple(case[key] for key in ("trials", "passed", "failed", "left", "errors"))


def agent(url):
    import uuid

    import playhead

    @playhead.boundary(kind="tool", name="place_order")
    def place_order(qty):
        with open("orders.txt", "a") as orders:
            orders.write(f"{qty}\n")
        return {"filled": qty}

    def ask(messages):
        headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        body = {**ASKED, "messages": messages, "user": str(uuid.uuid4())}
        reply = httpx.post(url + PATH, json=body, headers=headers, timeout=60)
        return reply.raise_for_status().json()["choices"][0]["message"]

    decision = ask(ASKED["messages"])
    qty = json.loads(decision["tool_calls"][0]["function"]["arguments"])["qty"]
    playhead.snapshot("decided", qty)
    result = {"role": "tool", "tool_call_id": "call_1", "content": json.dumps(place_order(qty))}
    print(qty, ask([*ASKED["messages"], decision, result])["content"])
