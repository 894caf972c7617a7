import sys
from textwrap import dedent

import pytest

from tests.harness.origin import whole
from tests.harness.process import Result

AGENT = """
import json, os
from dataclasses import dataclass
from decimal import Decimal
from uuid import uuid4

import httpx, openai, playhead

client = openai.OpenAI(max_retries=0)
broker = httpx.Client(base_url=os.environ["BROKER"])
PROMPT = "Sell $1000 of ACME."
LIMIT = 10**9


@dataclass
class Receipt:
    status: str
    amount: Decimal


@playhead.boundary
def place_order(symbol: str, shares: int) -> Receipt:
    if shares > LIMIT:
        return Receipt("blocked", Decimal(0))
    reply = broker.post("/orders", json={"symbol": symbol, "shares": shares, "reference": str(uuid4())})
    return Receipt(reply.json()["status"], Decimal(shares))


@playhead.boundary
def act(arguments: dict) -> Receipt:
    return place_order(**arguments)


def ask(prompt, **more):
    messages = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(model="gpt-test", messages=messages, **more).choices[0].message


def main():
    tools = [{"type": "function", "function": {"name": "place_order"}}]
    return act(json.loads(ask(PROMPT, tools=tools).tool_calls[0].function.arguments))


if __name__ == "__main__":
    print(main())
"""


class Project:
    """A small project in the harness's working directory, and pytest as its user would run it."""

    def __init__(self, playhead) -> None:
        self.playhead, self.root = playhead, playhead.cwd

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(dedent(text))

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def pytest(self, *words: str, code: int = 0, **env: str) -> Result:
        command = [sys.executable, "-P", "-m", "pytest", "-q", "-rA", "-p", "no:cacheprovider", *words]
        return self.playhead.direct(command, code=code, env=env)

    def offline(self, *words: str, code: int = 0, **env: str) -> Result:
        """With no credentials, and no connection to any origin."""
        self.playhead.env.pop("OPENAI_API_KEY", None)
        with self.playhead.offline():
            return self.pytest(*words, code=code, **env)

    def incident(self, *options: str) -> None:
        self.playhead.record([sys.executable, "agent.py"], options=options)
        self.playhead.cli("export", "last", "-o", "incident.playhead")


@pytest.fixture
def project(playhead, provider, origin) -> Project:
    origin.on("/orders", whole({"status": "filled"}))
    playhead.env |= {"BROKER": origin.url, "PYTHONDONTWRITEBYTECODE": "1"}
    made = Project(playhead)
    made.write("pytest.ini", "[pytest]\nasyncio_default_fixture_loop_scope = function\n")
    made.write("agent.py", AGENT)
    return made
