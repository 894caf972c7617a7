from dataclasses import replace

from playhead_proxy.formats import fixture, safe
from playhead_proxy.model import Failure, FailureKind, Item, Kind, Note, Outcome, Pins, Value
from playhead_proxy.redact import PLACEHOLDER, Redactor
from tests.unit.formats.fixture_samples import SSE, asking, call, everything, exchange, recording, settled, streaming

CANARY = "Zq8vK3nT7wXp2Lm9"


def test_a_run_with_no_secret_stays_as_it_is():
    original = everything()
    pins = {"credentials": {"OPENAI_API_KEY": "sk-proj-" + PLACEHOLDER}, "command": ["python", "agent.py"]}
    rules = Note("rules", {"secrets": {"env": ["MY_PASSWORD"], "fields": ["pin"]}})
    original = replace(original, run=replace(original.run, pins=Pins.from_stored(pins)), notes=(rules,))
    assert settled(safe.cleaned(original, Redactor({}))) == original


def test_a_secret_is_removed_from_every_part_of_a_run():
    original = recording(
        exchange(asking(CANARY), streaming("it is ", CANARY[:7], CANARY[7:]), reply_headers=SSE),
        exchange(target=f"/{CANARY}?q={CANARY}", headers=(("X-Note", CANARY),)),
        call(CANARY, {CANARY: [CANARY]}, CANARY),
        call("fails", {}, failure=Failure(FailureKind.EXCEPTION, CANARY, [CANARY])),
        replace(call("yields", {}), outcome=Outcome(1, Value(None, (Item(0, CANARY),)))),
        notes=[Note("gap", {"cause": CANARY})],
        name=CANARY,
        labels={CANARY: CANARY},
        pins=Pins.from_stored(
            {"command": ["run", CANARY], "own": {"a": CANARY}, "credentials": {"OTHER_KEY": "a real one"}}
        ),
    )
    text = fixture.dump(safe.cleaned(original, Redactor({"SERVICE_API_KEY": CANARY})))
    assert CANARY[:7] not in text and CANARY[7:] not in text and "a real one" not in text


def test_a_secret_that_a_later_step_gives_away_is_removed_from_an_earlier_one():
    original = recording(
        exchange(reply={"welcome": CANARY}, target="/hello"),
        exchange(target="/orders", headers=(("Authorization", f"Bearer {CANARY}"),)),
    )
    redactor = Redactor({})
    safe.teach(redactor, original)
    assert CANARY not in fixture.dump(safe.cleaned(original, redactor))


def test_a_model_call_from_another_tools_file_gets_its_kind():
    original = recording(replace(exchange(asking("hello")), kind=Kind.HTTP), exchange(target="/orders"))
    assert [step.kind for step in safe.cleaned(original, Redactor({})).steps] == [Kind.LLM, Kind.HTTP]
