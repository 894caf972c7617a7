"""The outcome table, without sockets. The run: a model decides, `trade` calls `place_order`, which posts; a summary."""

import asyncio
import json
from dataclasses import replace

import pytest

from playhead_addons import protocol
from playhead_proxy.config import rules as rulebook
from playhead_proxy.engine.replay import checks
from playhead_proxy.engine.sdk_steps import redacted_call
from playhead_proxy.engine.steps import http_step
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Selector
from playhead_proxy.model import Call, Chunk, Item, Kind, Outcome, Pins, Recording, Response, Run, Step, Value, new_id
from playhead_proxy.redact import Redactor
from tests.harness import offline
from tests.unit.insight.runs import said
from tests.unit.match.scene import call, chat

DECIDE, SUMMARISE = chat("Sell").request, chat("Done?").request
QUOTE, ORDER = call("https://api.test/quote").request, call("https://api.test/orders", {"qty": 1000}).request
MODEL = "POST llm.test/v1/chat/completions"


def http(request, start, reply, parent=None):
    response = Response(200, (), (Chunk(0.001, json.dumps(reply).encode()),))
    return replace(http_step(request, start, Redactor({}), parent), outcome=Outcome(start + 0.5, response))


def boundary(name, start, end, arguments, value, parent=None, kind=Kind.TOOL):
    return Step(name, kind, name, start, Call(arguments), Outcome(end, value), parent, mutates=kind is Kind.STATE)


RUN = Recording(
    Run("r", "incident", 100.0),
    [
        boundary("search", 101, 102, {"q": "ACME"}, Value(None, (Item(0, "a"), Item(0, "b"))), kind=Kind.RETRIEVAL),
        http(DECIDE, 103, said("sell 1000")),
        boundary("trade", 104, 109, {"qty": 1000}, Value("sold")),
        http(QUOTE, 105, {"price": 190}, "trade"),
        boundary("Broker.place_order", 106, 108, {"qty": 1000}, Value({"$type": "m:Fill", "qty": 1000}), "trade"),
        http(ORDER, 107, {"filled": 1000}, "Broker.place_order"),
        boundary("plan", 110, 110, {"value": {"done": True}}, Value(), kind=Kind.STATE),
        http(SUMMARISE, 111, said("Sold.")),
    ],
)


class Agent:
    def __init__(self, rules=None, **cuts):
        self.said = []
        self.replays = offline.coordinator(RUN, self.said.append, rules=rulebook.parse(rules or {}), **cuts)
        self._handler = offline.handler_of(self.replays)
        self._sdk = offline.Sdk(self._handler)

    def ask(self, name, arguments, parent=None, kind=Kind.TOOL):
        event = offline.begin(name, arguments, kind, parent=parent)
        self.last = event["id"]
        return self._sdk.ask(event)

    def end(self, step_id, returned):
        self._sdk.send(offline.end(step_id, returned))

    def send(self, request, parent=None, live_reply=None):
        match asyncio.run(self._handler.exchange(offline.raw(request, parent))):
            case protocol.Forward(observer):
                asyncio.run(offline.answer(observer, offline.says(live_reply)))
            case protocol.Play(play):
                asyncio.run(play(offline.Client()))

    def start(self):
        self.ask("search", {"q": "ACME"}, kind=Kind.RETRIEVAL)
        self.send(DECIDE)
        return self

    def finish(self):
        self.ask("plan", {"value": {"done": True}}, kind=Kind.STATE)
        self.send(SUMMARISE)

    @property
    def outcomes(self):
        return [entry.outcome.value for entry in self.replays.report().entries]

    @property
    def diverged(self):
        return self.replays.report().diverged


def test_serving_a_boundary_consumes_its_descendants():
    agent = Agent().start()
    assert agent.ask("trade", {"qty": 1000})["returned"] == "sold"
    agent.finish()
    assert (agent.outcomes, agent.replays.report().unplayed) == (["exact"] * 5, ())


def test_a_live_boundarys_inner_calls_are_served_and_the_same_result_is_no_change():
    agent = Agent(live=["trade"]).start()
    assert agent.ask("trade", {"qty": 1000}) == {"verdict": "run"}
    trade = agent.last
    agent.send(QUOTE, trade)
    assert agent.ask("Broker.place_order", {"qty": 1000}, trade)["verdict"] == "serve"
    agent.end(trade, "sold")
    agent.finish()
    assert (agent.outcomes[2:5], agent.diverged) == (["live", "exact", "exact"], False)


@pytest.mark.parametrize(("result", "outcome", "diverged"), [("refused", "changed", False), ("sold", "live", True)])
def test_only_a_changed_result_excuses_what_is_inside_it_and_after_it(result, outcome, diverged):
    agent = Agent(live=["trade"]).start()
    agent.ask("trade", {"qty": 1000})
    agent.end(agent.last, result)
    assert (agent.outcomes[-1], agent.diverged) == (outcome, diverged)
    assert [step.position + 1 for step in agent.replays.report().unplayed] == [4, 5, 6, 7, 8]


def test_a_change_excuses_nothing_before_it_and_no_miss_after_it():
    early = Agent(live=["trade"])
    early.ask("trade", {"qty": 1000})
    early.end(early.last, "refused")
    late = Agent(live=["trade"]).start()
    late.ask("trade", {"qty": 1000})
    late.end(late.last, "refused")
    late.send(chat("Refused?").request)
    assert (early.diverged, late.diverged) == (True, True)
    assert "This follows trade, which ran live and gave another result" in late.said[-1]
    assert "[[" not in late.said[-1]


@pytest.mark.parametrize(("result", "is_offered"), [("sold", True), ("refused", False)])
def test_tolerating_a_difference_is_offered_unless_a_changed_step_came_before(result, is_offered):
    agent = Agent(live=["trade"]).start()
    agent.ask("trade", {"qty": 1000})
    agent.end(agent.last, result)
    agent.send(chat("Done?", model="another").request)
    assert ("--tolerate model would accept this" in agent.said[-1]) == is_offered


def test_a_live_model_call_takes_its_counterpart_whatever_its_prompt():
    agent = Agent(live=["kind:llm"])
    agent.send(chat("Sell, please").request, live_reply=said("sell 1000", id="another"))
    agent.send(SUMMARISE, live_reply=said("Sold out."))
    agent.send(chat("One more").request, live_reply=said("?"))
    assert agent.outcomes == ["live", "changed", "live"]


def test_a_number_picks_one_call():
    agent = Agent(live=[f"{MODEL}#2"]).start()
    agent.send(SUMMARISE, live_reply=said("Sold."))
    agent.send(chat("One more").request)
    assert agent.outcomes == ["exact", "exact", "live", "miss"]


@pytest.mark.parametrize("selector", ["from:1", "host:*"])
def test_a_broad_selector_makes_no_tool_and_no_mutating_request_live(selector):
    agent = Agent(live=[selector, "kind:retrieval"])
    assert agent.ask("trade", {"qty": 1000})["verdict"] == "serve"
    assert agent.ask("trade", {"qty": 5})["verdict"] == "miss"
    agent.send(call("https://api.test/orders", {"qty": 5}).request)
    assert agent.outcomes == ["exact", "miss", "miss"]


def test_a_rule_that_declares_it_read_only_lets_a_broad_selector_run_it():
    agent = Agent({"read_only": [{"step": "trade"}]}, live=["kind:tool"])
    assert agent.ask("trade", {"qty": 1000}) == {"verdict": "run"}


@pytest.mark.parametrize(
    ("cuts", "complaint"),
    [
        ({"live": ["plase_order"]}, "selects no step. The run has: search, "),
        ({"live": ["trade#2"]}, "selects no step"),
        ({"live": ["place_order"]}, "selects only steps inside trade, which is served. Add --live 'trade'"),
        ({"until": "GET api.test/quote"}, "inside trade"),
        ({"live": ["kind:tool"]}, "To run one, name it: --live 'trade'"),
        ({"fault": ["trade=503"]}, "a status is for requests"),
        ({"fault": ["trade=explode"]}, "is not a fault"),
        ({"fault": ["trade"]}, "--fault takes SELECTOR=FAULT"),
        ({"stub": ["trade"]}, "it takes SELECTOR=FILE"),
        ({"stub": ["trade=nowhere.json"]}, "cannot read the stub nowhere.json"),
        ({"live": ["from:0"]}, "counted from 1"),
        ({"live": ["plan"]}, "selects only snapshots"),
    ],
)
def test_a_cut_that_could_have_no_effect_is_an_error(cuts, complaint):
    with pytest.raises(PlayheadError) as raised:
        Agent(**cuts)
    assert complaint in str(raised.value)


@pytest.mark.parametrize(
    ("name", "is_function"),
    [("refund", True), ("Shop.refund", True), ("trade#2", False), ("GET shop.test/", False), ("host:shop.test", False)],
)
def test_a_function_that_is_no_step_is_told_how_to_become_one(name, is_function):
    with pytest.raises(PlayheadError, match="selects no step") as raised:
        Agent(live=[name])
    assert ("--boundary MODULE:FUNCTION" in str(raised.value)) == is_function


def test_a_stub_answers_whatever_the_input_in_the_recorded_type(tmp_path):
    (tmp_path / "fill.json").write_text('{"qty": 5}', encoding="utf-16")
    agent = Agent(live=["trade"], stub=[f"place_order={tmp_path / 'fill.json'}"]).start()
    agent.ask("trade", {"qty": 1000})
    trade = agent.last
    agent.send(QUOTE, trade)
    assert agent.ask("Broker.place_order", {"qty": 7}, trade)["returned"] == {"$type": "m:Fill", "qty": 5}
    assert (agent.outcomes[-1], agent.diverged) == ("injected", False)


def test_a_numbered_fault_lets_the_retry_through_and_an_unnumbered_one_does_not():
    once, always = Agent(fault=["trade#1=raise:ValueError:no"]), Agent(fault=["trade=timeout"])
    assert once.ask("trade", {"qty": 1000})["error"]["detail"] == {"type": "ValueError", "args": ["no"]}
    assert once.ask("trade", {"qty": 1000})["returned"] == "sold"
    assert [always.ask("trade", {"qty": 1000})["error"]["detail"]["type"] for _ in range(2)] == ["TimeoutError"] * 2
    assert always.ask("trade", {"qty": 5})["verdict"] == "miss"


def test_a_cut_generator_yields_its_start_and_then_raises():
    verdict = Agent(fault=["search=cut"]).ask("search", {"q": "ACME"}, kind=Kind.RETRIEVAL)
    assert (verdict["items"], verdict["error"]["detail"]["type"]) == ([[0, "a"]], "ConnectionResetError")


def test_until_ends_the_replay_and_excuses_only_what_follows():
    agent, hasty = Agent(until="trade").start(), Agent(until="trade")
    for each in (agent, hasty):
        each.ask("trade", {"qty": 1000})
    assert agent.ask("plan", {"value": {"done": True}}, kind=Kind.STATE) == {"verdict": "stop"}
    assert (agent.diverged, hasty.diverged) == (False, True)


def test_stale_is_announced_and_serves_each_step_once():
    agent = Agent(on_miss="stale")
    assert [agent.ask("trade", {"qty": 5})["verdict"] for _ in range(2)] == ["serve", "miss"]
    assert agent.said[0].startswith("stale: trade has changed")


def test_on_miss_live_forwards_only_plain_model_calls_and_reads():
    agent = Agent(on_miss="live")
    agent.send(chat("Other").request, live_reply=said("no"))
    agent.send(call("https://api.test/other").request, live_reply={})
    agent.send(chat("Other", tools=[{"type": "web_search"}]).request)
    agent.send(call("https://api.test/orders", {"qty": 5}).request)
    agent.ask("search", {"q": "other"}, kind=Kind.RETRIEVAL)
    assert agent.outcomes == ["changed", "live", "miss", "miss", "miss"]


def test_a_snapshot_that_differs_or_has_moved_is_a_miss():
    differing, moved = Agent().start(), Agent()
    differing.ask("trade", {"qty": 1000})
    assert "arguments.value.done" in differing.ask("plan", {"value": {"done": False}}, kind=Kind.STATE)["message"]
    moved.ask("plan", {"value": {"done": True}}, kind=Kind.STATE)
    assert "came after step 7" in moved.ask("trade", {"qty": 1000})["message"]


@pytest.mark.parametrize(
    ("expression", "passes"),
    [("steps[0].ok", True), ("steps[1].ok", False), ("steps[*].ok", False), ("length(steps)", False), ("tpyo", False)],
)
def test_only_true_passes_a_check(expression, passes):
    assert (not list(checks.failures([expression], {"steps": [{"ok": True}, {"ok": False}]}))) is passes


def test_a_broad_selector_sends_no_model_call_with_hosted_tools():
    agent = Agent(live=["kind:llm"])
    agent.send(chat("Sell", tools=[{"type": "web_search"}]).request)
    assert agent.outcomes == ["miss"]
    assert "has tools that the provider would run" in agent.said[0]


def test_stale_does_not_excuse_a_snapshot():
    assert Agent(on_miss="stale").ask("plan", {"value": 1}, kind=Kind.STATE)["verdict"] == "miss"


def test_a_whole_name_wins_over_a_methods_and_an_ambiguous_one_is_refused():
    steps = [boundary(name, 1, 2, {}, Value()) for name in ("delete", "Files.delete", "Mail.delete")]
    assert Selector.parse("delete").positions(steps) == [0]
    with pytest.raises(ValueError, match=r"could be any of Files\.delete, Mail\.delete"):
        Selector.parse("delete").positions(steps[1:])


def test_a_block_that_is_not_in_the_run_neither_takes_it_nor_runs_live():
    recording = Recording(
        Run("r", "ticket-beta", 100.0, pins=Pins(prelude="gone")),
        [boundary("refund", 101, 102, {"to": "beta"}, Value(1))],
    )
    replays = offline.coordinator(recording, live=["refund"])

    def ask(name):
        event = offline.begin("refund", {"to": name}, run={"id": new_id(), "name": f"ticket-{name}"})
        return offline.Sdk(offline.handler_of(replays)).ask(event)["verdict"]

    assert [ask("acme"), ask("beta")] == ["miss", "run"]
    assert replays.report().entries[0].name == "the block ticket-acme"


def test_a_secret_in_bytes_or_in_a_snapshot_of_that_name_is_redacted():
    secret = "Zk3q9XbT7mWp"
    login = boundary("login", 1, 2, {"password": {"$type": "bytes", "$value": secret}}, Value())
    state = boundary("password", 1, 2, {"value": secret}, Value(), kind=Kind.STATE)
    assert not any(secret in repr(redacted_call(step, Redactor({}))) for step in (login, state))
