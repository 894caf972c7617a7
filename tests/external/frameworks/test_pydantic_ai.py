"""examples/frameworks/pydantic_ai, against a model that gives its tool calls no ids, so the framework makes them up."""

import re
from pathlib import Path

import pytest

from tests.external.frameworks.example_run import MESSAGES, ExampleRun
from tests.external.frameworks.scripted import Call, ScriptedModel
from tests.harness.manual import Reader
from tests.harness.playhead import DIVERGED

SDK = Path(__file__).parents[3] / "sdk"
LINE = "playhead.pydantic_ai.instrument()\n"
MAIN = 'if __name__ == "__main__":\n'
OTHER_TOOLS = """
from ipaddress import IPv4Address

@desk.tool_plain
def locate(address: IPv4Address) -> str:
    Path("located.txt").touch()
    return "nearby"

@desk.tool
def rename(ctx: RunContext[Customer], id: str) -> str:
    ctx.deps.id = id
    return "done"

@desk.instructions
def customer(ctx: RunContext[Customer]) -> str:
    return f"The customer is {ctx.deps.id}."

playhead.pydantic_ai.instrument(skip=["rename"])
"""
PREFIXED = """
from pydantic_ai import FunctionToolset

def add_database(prefix):
    def delete(row: int) -> None:
        Path(f"{prefix}.deleted").touch()
    desk.toolset(lambda _: FunctionToolset([delete]).prefixed(prefix))

for prefix in "staging", "prod", "scratch":
    add_database(prefix)
playhead.pydantic_ai.instrument(skip=["scratch_delete"])
"""


class WithoutIds(ScriptedModel):
    """Some providers that speak OpenAI's dialect leave the id of each tool call empty."""

    async def _answer(self, exchange):
        write = exchange.write
        exchange.write = lambda data: write(re.sub(rb"call_[0-9a-f]{24}", b"", data))
        await super()._answer(exchange)


@pytest.fixture
def model(origin, playhead):
    stand_in = WithoutIds(origin)
    playhead.env.update(stand_in.address)
    return stand_in


def answer(text, urgency=2):
    return [Call("final_result", text=text, urgency=urgency)]


@pytest.fixture
def desk(playhead, python, model, copy_example):
    copy_example("pydantic_ai")
    model.on(
        "Where",
        [Call("track", order="a1"), Call("policy", topic="delays")],
        [Call("track", order="a-1")],
        answer("It is late.", urgency=9),
        answer("It is late."),
    )
    model.on("refund", [Call("refund", order="a-1", euros=15)], answer("Paid, I guarantee."), answer("Paid."))
    return ExampleRun(playhead, [python, "agent.py"], model.credentials)


@pytest.mark.timeout(600)
def test_retries_structured_output_and_made_up_ids_replay_ten_times_with_no_model_and_no_key(desk, model):
    recorded = desk.record()
    assert recorded.stdout.endswith("(refund)\nAnswer(text='Paid.', urgency=2)\n")
    assert "in replay" not in recorded.stderr and "will not replay" not in recorded.stderr
    assert len(set(re.findall(r"pyd_ai_[0-9a-f]{32}", str(model.origin.requests[-1].json())))) == 7
    assert [step["input"] for step in desk.tools() if step["error"]] == [{"order": "A1"}]
    assert desk.tools()[-1]["input"] == {"order": "A-1", "euros": 15}
    assert desk.ledger.read_text() == "c-17 A-1 15\n"
    for _ in range(10):
        assert desk.replay().stdout == recorded.stdout
    assert desk.ledger.read_text() == "c-17 A-1 15\n"


def test_a_changed_tool_argument_is_caught(desk):
    desk.record()
    desk.edit("str.upper", "str.lower")
    replayed = desk.replay(code=DIVERGED)
    assert [step["outcome"] for step in desk.played("track")] == ["miss"]
    assert '"A1"' in replayed.stderr and '"a1"' in replayed.stderr


def test_one_tool_runs_live_as_a_cut_point(desk):
    desk.record()
    desk.edit("REFUND_LIMIT = 100", "REFUND_LIMIT = 10")
    check = "steps[?name=='refund'] | [0].output == 'refused'"
    desk.replay("--live", "refund", "--until", "refund", "--check", check)
    assert [step["outcome"] for step in desk.played("refund") + desk.played("policy")] == ["changed", "exact"]


def test_record_names_the_line_and_it_works_after_the_tools_are_defined(desk):
    desk.edit(LINE, "")
    assert LINE.strip() in desk.record().stderr
    desk.edit(MAIN, LINE + MAIN)
    desk.record()
    desk.ledger.unlink()
    desk.replay()
    assert not desk.ledger.exists()


def test_an_argument_of_any_type_needs_no_codec_and_a_skipped_tool_runs_again(desk, model, playhead):
    model.on("Find", [Call("locate", address="192.0.2.7"), Call("rename", id="c-2")], answer("Found."))
    desk.edit(MAIN, OTHER_TOOLS + MAIN)
    recorded = desk.record(["Find me."])
    assert [(step["name"], step["input"]) for step in desk.tools()] == [("locate", {"address": "192.0.2.7"})]
    (playhead.cwd / "located.txt").unlink()
    assert desk.replay().stdout == recorded.stdout
    assert not (playhead.cwd / "located.txt").exists()


def test_tools_of_prefixed_toolsets_go_by_the_names_that_the_model_calls(desk, model, playhead):
    model.on("Clear", [Call(f"{prefix}_delete", row=1) for prefix in ("staging", "prod", "scratch")], answer("Gone."))
    desk.edit(MAIN, PREFIXED + MAIN)
    desk.record(["Clear it."])
    assert sorted(step["name"] for step in desk.tools()) == ["prod_delete", "staging_delete"]
    for trace in list(playhead.cwd.glob("*.deleted")):
        trace.unlink()
    desk.replay("--live", "staging_delete")
    assert sorted(trace.stem for trace in playhead.cwd.glob("*.deleted")) == ["scratch", "staging"]


def test_a_tool_that_is_a_boundary_already_makes_one_step(desk):
    desk.edit("def refund(", "@playhead.boundary(ignore=['ctx'], mutates=True)\ndef refund(")
    desk.record()
    assert [step["name"] for step in desk.tools()].count("refund") == 1


def test_without_playhead_the_tools_simply_run(desk, playhead):
    playhead.direct(desk.command, *MESSAGES, env={**desk.credentials, "PYTHONPATH": str(SDK)})
    assert desk.ledger.read_text() == "c-17 A-1 15\n"
    assert not playhead.store.exists()


def test_the_page(desk, python):
    with Reader(
        desk.playhead, "integrations/frameworks#openai-agents-and-pydantic-ai", python=python, env=desk.credentials
    ) as reader:
        reader.skip("pip install")
        assert reader.follow().stdout == reader.follow(2).stdout
        desk.edit("REFUND_LIMIT = 100", "REFUND_LIMIT = 0")
        assert "changed: " in reader.follow().stderr
