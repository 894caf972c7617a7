import json
import random
from dataclasses import replace

import pytest
from click.testing import CliRunner

from playhead_proxy.cli.drift import drift
from playhead_proxy.insight.drift import histories
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.model import Pins, Run, Status
from playhead_proxy.store import Store, Writer
from tests.unit.insight.runs import run_of, said
from tests.unit.match.scene import chat

DAY = 86_400


def run(number, *answers, asked="gpt-4o", provider="openai"):
    """Each answer is a served model and a fingerprint."""
    pin = [{"provider": provider, "asked": asked, "served": model, "fingerprint": mark} for model, mark in answers]
    return Run(str(number), "agent", number * DAY, Status.COMPLETE, pins=Pins.from_stored({"models": pin}))


def changes(runs):
    (history,) = histories(runs)
    return [(c.what, "".join(c.old), "".join(c.new), int(c.before.id), int(c.after.id)) for c in history.changes]


def marked(fingerprints):
    return [run(number, ("m", mark)) for number, mark in enumerate(fingerprints)]


def test_a_new_model_is_one_change_though_its_fingerprint_is_new_too():
    runs = [run(3, ("B", "y")), run(0, ("A", "x")), run(1, ("A", "x")), run(2, (None, None))]
    assert changes(runs) == [("model", "A", "B", 1, 3)]


def test_models_that_alternate_are_told_once_each_way():
    (history,) = histories(run(number, ("AB"[number % 2], None)) for number in range(100))
    assert [(each.old, each.new, each.times) for each in history.changes] == [
        (("A",), ("B",), 50),
        (("B",), ("A",), 49),
    ]


def test_names_and_providers_are_not_compared_with_each_other():
    runs = [run(0, ("A", "x")), run(1, ("B", "y"), asked="other"), run(2, ("C", "z"), provider="azure")]
    assert [each.changes for each in histories(runs)] == [()] * 3


@pytest.mark.parametrize(
    ("fingerprints", "expected"),
    [
        ("ab", [("a", "b", 0, 1)]),
        ("aabbc", [("a", "b", 1, 2), ("b", "c", 3, 4)]),
        ("abab", []),
        ("cababbad", []),
        ("ababab" + "cdcdc", [("ab", "cd", 5, 6)]),
    ],
)
def test_a_fingerprint_changed_when_the_old_ones_are_gone(fingerprints, expected):
    assert changes(marked(fingerprints)) == [("fingerprint", *each) for each in expected]


def test_a_steady_rotation_is_rarely_taken_for_a_change():
    chance = random.Random(1)
    assert sum(bool(changes(marked(chance.choices("abcde", k=30)))) for _ in range(500)) <= 5


def test_two_fingerprints_in_one_run_are_a_rotation():
    (history,) = histories([run(0, ("m", "a"), ("m", "b"))])
    assert history.rotates and not history.changes


@pytest.mark.parametrize(
    ("provider", "asked", "served", "floats"),
    [
        ("openai", "gpt-4o", "gpt-4o-2024-08-06", True),
        ("openai", "gpt-4", "gpt-4-0613", True),
        ("openai", "gpt-4o-2024-08-06", "gpt-4o-2024-08-06", False),
        ("azure", "production", "gpt-4o-2024-08-06", True),
        ("anthropic", "claude-sonnet-4-5", "claude-sonnet-4-5-20250929", True),
        ("anthropic", "claude-sonnet-4-6", "claude-sonnet-4-6", False),
        ("vertex", "claude-haiku-4-5@20251001", "claude-haiku-4-5-20251001", False),
        ("bedrock", "arn:aws:bedrock:us-east-1:1:provisioned-model/x", "claude-haiku-4-5-20251001", False),
        ("gemini", "gemini-flash-latest", None, True),
        ("gemini", "gemini-2.5-pro", "models/gemini-2.5-pro", False),
        ("ollama", "llama3", "llama3", True),
        ("ollama", "llama3:8b", "llama3:8b", False),
    ],
)
def test_a_name_floats_only_on_evidence(provider, asked, served, floats):
    (history,) = histories([run(0, (served, None), asked=asked, provider=provider)])
    assert bool(history.floating) == floats


@pytest.mark.parametrize("pin", [None, "text", [1, None, {}], {"asked": "m"}])
def test_a_pin_of_another_shape_is_passed_over(pin):
    assert histories([Run("1", "agent", 0, pins=Pins.from_stored({"models": pin}))]) == ()


@pytest.fixture
def command(tmp_path):
    def invoke(*words):
        result = CliRunner().invoke(drift, ["--store", str(tmp_path), *words], standalone_mode=False)
        assert result.exception is None
        return result

    def add(day, model, fingerprint="fp_1", *, imported=None, date=None, **fields):
        recording = with_model_pins(run_of(chat("Hi", reply=said("Hello", model=model, fingerprint=fingerprint))))
        (step,) = recording.steps
        reply = replace(step.outcome.result, headers=(("date", date),) if date else ())
        steps = [replace(step, outcome=replace(step.outcome, result=reply))]
        pins = replace(recording.run.pins, imported=imported)
        moment = 1_767_268_800 + (day - 1) * DAY  # Noon on that day of January 2026.
        own = Run(f"{day:016x}", "agent", moment, Status.COMPLETE, moment, pins=pins, **fields)
        with Store.open(tmp_path, create=True) as store, Writer(store) as writer:
            writer.put_recording(replace(recording, run=own, steps=steps)).result()

    invoke.add = add
    return invoke


def test_the_command_names_the_runs_on_each_side_and_fails_only_if_asked(command):
    command.add(1, "m-2025-01-01")
    command.add(9, "m-2026-01-01\x1b[2J", labels={"env": "prod"})
    shown = command()
    assert "model m-2025-01-01 → m-2026-01-01\\x1b[2J" in shown.stdout
    assert f"last old  {1:016x}" in shown.stdout and f"first new {9:016x}" in shown.stdout
    assert (shown.return_value, command("--check").return_value, command("--check", "--json").return_value) == (0, 1, 1)
    for narrowed in ("--since", "2026-01-05"), ("--until", "2026-01-05"), ("--label", "env=prod"):
        assert command("--check", *narrowed).return_value == 0


def test_fingerprints_can_be_set_aside_and_do_not_flood(command):
    for day in range(1, 13):
        command.add(day, "m", f"fp_{day}")
    assert "8 earlier fingerprint changes" in command().stdout
    assert command("--check", "--no-fingerprints").return_value == 0


def test_only_answers_given_at_a_known_time_count(command):
    command.add(1, "old", imported="vcrpy", date="Thu, 01 Jan 2026 12:00:00 GMT")
    command.add(2, "new", source=f"{1:016x}", labels={"eval": "suite"})
    command.add(3, "old", source=f"{1:016x}")
    command.add(4, "old", imported="vcrpy")
    report = json.loads(command("--json").stdout)
    assert report["left_out"] == {"replays": 1, "undated": 1}
    assert [(each["old"], each["new"]) for each in report["models"][0]["changes"]] == [(["old"], ["new"])]


def test_an_empty_store_says_so(command):
    assert "No run in" in command("--check").stderr
