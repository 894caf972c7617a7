"""examples/frameworks/langgraph, recorded against a real PostgreSQL that is gone by the time it is replayed."""

import json
from pathlib import Path

import pytest

from tests.external.frameworks.example_run import WRITES_SHOW
from tests.external.frameworks.postgres import postgres
from tests.external.frameworks.scripted import Call
from tests.harness.manual import Reader
from tests.harness.playhead import DIVERGED

SDK = Path(__file__).parents[3] / "sdk"
pytestmark = pytest.mark.timeout(600)

EARLIER = [f"Hello {number}" for number in range(1, 6)]
LATER = ["Where is A-1?", "Please refund it."]
IN_CENTS = """
class InCents(refund.args_schema):
    def model_post_init(self, _):
        self.euros *= 100

InCents.__doc__ = refund.args_schema.__doc__
refund.args_schema = InCents
"""


class Shop:
    """Five turns that Playhead never saw, then a recording of the sixth and seventh."""

    def __init__(self, playhead, python, model, script):
        self.playhead, self.command = playhead, [python, script, "thread-1"]
        with postgres() as url:
            env = {"DATABASE_URL": url, **model.credentials}
            playhead.direct(self.command, *EARLIER, env={**env, "PYTHONPATH": str(SDK)})
            self.recorded = playhead.record(self.command, *LATER, env=env)
        self.ledger = playhead.cwd / "refunds.txt"
        assert self.ledger.read_text() == "A-1 15\n"
        self.ledger.unlink()

    def replay(self, *options, code=0):
        return self.playhead.replay(
            self.command, *LATER, options=[*WRITES_SHOW, "--report", "report.json", *options], code=code
        )

    def played(self, name):
        steps = json.loads((self.playhead.cwd / "report.json").read_text())["steps"]
        return [step for step in steps if step["name"] == name]

    def edit(self, old, new):
        source = self.playhead.cwd / "agent.py"
        assert old in source.read_text()
        source.write_text(source.read_text().replace(old, new))


@pytest.fixture(params=["agent.py", "prebuilt.py"])
def shop(request, playhead, python, model, copy_example):
    copy_example("langgraph")
    playhead.env["LANGSMITH_TRACING"] = "false"
    model.on("Hello", "Hello, {serial}.")
    model.on("Where", [Call("track", order="A-1"), Call("policy", topic="delays")], "It is late, sorry: {serial}.")
    model.on("refund", [Call("refund", order="A-1", euros=15)], "Done, reference {serial}.")
    return Shop(playhead, python, model, request.param)


def test_turn_six_replays_ten_times_with_no_database_no_model_and_no_key(shop):
    assert shop.recorded.stdout.endswith("(19 messages so far)\n")
    assert "will not replay" not in shop.recorded.stderr
    steps = {(step["kind"], step["name"]) for step in shop.playhead.steps()}
    assert {("tool", "track"), ("tool", "policy"), ("memory", "checkpoint.get_tuple"), ("state", "node:tools")} <= steps
    for _ in range(10):
        assert shop.replay().stdout == shop.recorded.stdout
    assert not shop.ledger.exists()


def test_a_changed_tool_argument_and_a_changed_prompt_are_each_caught(shop):
    # The model is told nothing new, so only the tool's own step can show this.
    shop.edit("TOOLS = [", IN_CENTS + "TOOLS = [")
    assert "1500" in shop.replay(code=DIVERGED).stderr
    assert [step["outcome"] for step in shop.played("refund")] == ["miss"]
    assert not shop.ledger.exists()

    shop.edit("Look things up", "Guess")
    assert "body.messages[0].content" in shop.replay(code=DIVERGED).stderr


def test_a_fixed_tool_runs_live_and_what_it_stores_is_still_served(shop):
    assert shop.replay("--live", "refund").stdout == shop.recorded.stdout
    assert shop.ledger.read_text() == "A-1 15\n"
    assert [step["outcome"] for step in shop.played("store.put")] == ["exact"]

    shop.edit(
        '    with Path("refunds.txt")', '    if euros > 10:\n        return "Refused."\n    with Path("refunds.txt")'
    )
    shop.replay("--live", "refund", "--until", "refund")
    assert [(step["outcome"], step["output"]) for step in shop.played("refund")] == [("changed", "Refused.")]


@pytest.mark.parametrize("shop", ["agent.py"], indirect=True)
def test_with_states_ignored_the_model_can_answer_a_stubbed_tool(shop, model):
    (shop.playhead.cwd / "playhead.toml").write_text('[[ignore]]\nstep = "kind:state"\n')
    (shop.playhead.cwd / "refused.json").write_text('"Refused."')
    options = [*WRITES_SHOW, "--stub", "refund=refused.json", "--on-miss", "live"]
    result = shop.playhead.cli("replay", "last", *options, "--", *shop.command, *LATER, env=model.credentials)
    assert model.origin.requests[-1].json()["messages"][-1]["content"] == "Refused."
    assert result.stdout.splitlines()[0] == shop.recorded.stdout.splitlines()[0]
    assert not shop.ledger.exists()


def test_the_page(playhead, python, model, shop):
    with (
        postgres() as url,
        Reader(
            playhead, "integrations/frameworks#langgraph", python=python, env={"DATABASE_URL": url, **model.credentials}
        ) as reader,
    ):
        reader.skip("pip install")
        assert reader.follow().stdout == reader.follow(2).stdout
        assert "refund" in reader.follow().stderr
