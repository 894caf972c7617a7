"""examples/frameworks/openai_agents, with its tracing on. A stand-in answers for api.openai.com."""

from pathlib import Path

import pytest

from tests.external.frameworks.example_run import MESSAGES, ExampleRun
from tests.external.frameworks.hosted import host
from tests.external.frameworks.scripted import Call
from tests.external.frameworks.scripted_responses import ScriptedResponses
from tests.harness.manual import Reader
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED

SDK = Path(__file__).parents[3] / "sdk"
LINE = "playhead.openai_agents.instrument()\n"
MAIN = 'if __name__ == "__main__":\n'
OTHER_TOOLS = """
from agents import FunctionTool

async def note(ctx, text):
    Path("noted.txt").write_text(text)
    return "noted"

@function_tool
def rename(ctx: RunContextWrapper[Customer], id: str) -> str:
    ctx.context.id = id
    print("renamed")
    return "done"

schema = {"type": "object", "properties": {"text": {"type": "string"}}}
expert = Agent(name="Expert", instructions="Know the law.", tools=[policy])
desk.tools += [FunctionTool("note", "Keep a note.", schema, note), rename, expert.as_tool("ask", "Ask an expert.")]
playhead.openai_agents.instrument(skip=["rename"])
"""
LOGGED = """
import functools

@functools.wraps(inner := refund.on_invoke_tool)
async def logged(ctx, text):
    return await inner(ctx, text)

refund.on_invoke_tool = logged
"""


@pytest.fixture
def model(playhead, make_origin, listeners):
    [origin] = host(playhead, make_origin, listeners, "api.openai.com")
    origin.on("/v1/traces/ingest", whole(status=204))
    model = ScriptedResponses(origin)
    model.on("poem", '{"is_about_the_shop": false}', instructed="about the shop?")
    model.on("", '{"is_about_the_shop": true}', instructed="about the shop?")
    model.on("Where", [Call("track", order="a-1"), Call("policy", topic="delays")], "It is late, sorry: {serial}.")
    model.on("refund", [Call("transfer_to_refunds")], [Call("refund", order="a-1", euros=15)], "Paid: {serial}.")
    return model


@pytest.fixture
def desk(playhead, python, model, copy_example):
    copy_example("openai_agents")
    return ExampleRun(playhead, [python, "agent.py"], model.credentials)


@pytest.mark.timeout(600)
def test_a_handoff_guardrails_and_tracing_replay_ten_times_with_no_model_and_no_key(desk, model):
    recorded = desk.record()
    assert recorded.stdout.endswith(" [Refunds]\n")
    assert "in replay" not in recorded.stderr and "will not replay" not in recorded.stderr
    assert "/v1/traces/ingest" in {request.path for request in model.origin.requests}
    assert {step["name"]: step["input"] for step in desk.tools()} == {
        "track": {"order": "A-1"},
        "policy": {"topic": "delays"},
        "refund": {"order": "A-1", "euros": 15},
    }
    assert desk.ledger.read_text() == "c-17 A-1 15\n"
    for _ in range(10):
        assert desk.replay().stdout == recorded.stdout
    assert desk.ledger.read_text() == "c-17 A-1 15\n"


def test_a_changed_tool_argument_is_caught_though_the_framework_swallows_the_error(desk):
    desk.record()
    desk.edit("str.upper", "str.lower")
    replayed = desk.replay(code=DIVERGED)
    assert [step["outcome"] for step in desk.played("track")] == ["miss"]
    assert '"A-1"' in replayed.stderr and '"a-1"' in replayed.stderr


def test_one_tool_runs_live_as_a_cut_point(desk):
    desk.record()
    desk.edit("REFUND_LIMIT = 100", "REFUND_LIMIT = 10")
    check = "steps[?name=='refund'] | [0].output == 'refused'"
    desk.replay("--live", "refund", "--until", "refund", "--check", check)
    assert [step["outcome"] for step in desk.played("refund") + desk.played("track")] == ["changed", "exact"]


def test_record_names_the_line_and_it_works_after_the_tools_are_defined(desk):
    desk.edit(LINE, "")
    assert LINE.strip() in desk.record().stderr
    desk.edit(MAIN, LINE + MAIN)
    desk.record()
    desk.ledger.unlink()
    desk.replay()
    assert not desk.ledger.exists()


def test_a_tool_that_raised_and_arguments_that_were_refused_replay_as_they_were(desk, model):
    model.on("Oops", [Call("policy", topic="moon"), Call("track", parcel=1)], "No luck: {serial}.")
    recorded = desk.record(["Oops"])
    assert [(step["name"], step["error"]["kind"]) for step in desk.tools()] == [("policy", "exception")]
    assert desk.replay().stdout == recorded.stdout


@pytest.mark.timeout(600)
def test_a_guardrail_that_races_the_model_trips_again(desk, model):
    model.on("poem", [Call("policy", topic="delays")], "Roses are late.")
    recorded = desk.record(["Write a poem."])
    assert recorded.stdout == "I can help only with the shop.\n"
    for _ in range(5):
        assert desk.replay().stdout == recorded.stdout


def test_a_handwritten_tool_is_served_while_a_skipped_one_and_an_agent_run_again(desk, model, playhead):
    model.on("Note", [Call("note", text="hi"), Call("rename", id="c-2"), Call("ask", input="Law?")], "Ok {serial}.")
    model.on("Law?", [Call("policy", topic="delays")], "Five days.")
    desk.edit(MAIN, OTHER_TOOLS + MAIN)
    recorded = desk.record(["Note this."])
    assert {step["name"]: step["input"] for step in desk.tools()} == {
        "note": {"text": "hi"},
        "policy": {"topic": "delays"},
    }
    (playhead.cwd / "noted.txt").unlink()
    assert desk.replay().stdout == recorded.stdout
    assert "renamed" in recorded.stdout and not (playhead.cwd / "noted.txt").exists()
    desk.edit("Know the law.", "Guess the law.")
    desk.replay(code=DIVERGED)


def test_a_tool_behind_a_wrapper_that_looks_like_the_frameworks_own_is_served(desk):
    desk.edit(MAIN, LOGGED + MAIN)
    desk.record()
    desk.ledger.unlink()
    desk.replay()
    assert not desk.ledger.exists()


def test_a_tool_that_is_a_boundary_already_makes_one_step(desk):
    desk.edit("def refund(", "@playhead.boundary(name='refund', ignore=['ctx'], mutates=True)\ndef refund(")
    desk.record()
    assert sorted(step["name"] for step in desk.tools()) == ["policy", "refund", "track"]


def test_a_release_whose_internals_have_moved_records_with_a_warning_and_does_not_replay(desk):
    desk.edit(LINE, "del sys.modules['agents.tool']._invoke_function_tool_with_metadata\n" + LINE)
    assert "cannot find the tools of this release" in desk.record().stderr
    desk.ledger.unlink()
    assert "ReplayMiss" in desk.replay(code=DIVERGED).stderr
    assert not desk.ledger.exists()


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
