import json
from dataclasses import replace
from pathlib import Path

import pytest

from playhead_proxy.formats import fixture
from playhead_proxy.formats.fixture.rules import with_rules
from playhead_proxy.model import Note
from tests.unit.formats.fixture_samples import (
    SAVINGS,
    answering,
    asking,
    call,
    everything,
    exchange,
    recording,
    settled,
)

FORMAT_1 = Path(__file__).parents[2] / "compatibility/format-1/everything.playhead"


def test_a_committed_file_of_format_1_still_loads():
    assert settled(fixture.load(FORMAT_1.read_text("utf-8"))) == everything()


def test_the_same_run_is_still_written_as_the_same_bytes():
    assert fixture.dump(everything()) == FORMAT_1.read_text("utf-8").replace("fixture 1", "fixture 2", 1)


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_run_comes_back_whole_however_its_file_was_saved(saving):
    assert settled(fixture.load(SAVINGS[saving](fixture.dump(everything())))) == everything()


def test_an_integer_too_long_for_python_to_print_comes_back():
    original = recording(call("factorial", {"n": [10**5000]}, -(7**9000)))
    assert settled(fixture.load(fixture.dump(original))) == original


def test_prompts_and_streams_read_line_by_line():
    lines = [line.strip() for line in fixture.dump(everything()).splitlines()]
    assert '| "content": "sell 1000\\n' in lines
    assert 'u| "content": "and again, café"' in lines
    assert ">> data: [DONE]" in lines


def test_a_long_prompt_is_wrapped_and_stays_legible_in_any_script():
    text = fixture.dump(recording(exchange(asking("你好" * 500, "word " * 500, "😀" * 300))))
    assert max(map(len, text.splitlines())) < 230
    assert (text.count("你"), text.count("word"), text.count("😀")) == (500, 500, 300)


def test_a_prompt_that_grows_as_one_string_is_written_once():
    thoughts = [f"Thought {n}: look at account {n * 7919} and compare it with the rest.\n" for n in range(100)]
    text = fixture.dump(recording(*(exchange(asking("".join(thoughts[:n]))) for n in range(1, 100))))
    assert text.count("Thought 50:") <= 2


def test_a_reply_that_was_edited_by_hand_is_what_loads():
    text = fixture.dump(everything()).replace('"Sold again."', '"Refused,\n  |  for good reasons."')
    response = fixture.load(text).steps[1].outcome.result
    assert json.loads(response.body) == answering("Refused, for good reasons.")
    assert response.verbatim is None


def test_an_edit_of_a_prompt_reaches_every_request_that_repeats_it():
    text = fixture.dump(recording(*(exchange(asking("sell 1000 " + "now " * 30, *"ab"[:n])) for n in range(3))))
    assert all(b"sell 9 " in step.input.body for step in fixture.load(text.replace("sell 1000", "sell 9")).steps)


def test_rules_are_added_once_to_those_that_the_run_has():
    own = {"volatile": [{"path": "body.a"}], "secrets": {"env": "ONE"}, "ignore_telemetry": True}
    added = {"volatile": [{"path": "body.b"}, {"path": "body.a"}], "secrets": {"env": ["TWO"]}}
    merged = with_rules(recording(notes=[Note("rules", own)]), added | {"ignore_telemetry": False})
    expected = {"volatile": [{"path": "body.a"}, {"path": "body.b"}], "secrets": {"env": ["ONE", "TWO"]}}
    assert merged.notes == (Note("rules", expected | {"ignore_telemetry": False}),)
    assert with_rules(merged, added) == merged
    assert with_rules(recording(), {}).notes == ()


def test_a_pattern_that_spells_out_its_secret_does_not_travel():
    (note,) = with_rules(recording(), {"secrets": {"patterns": [r"open\.sesame-42", r"acme-\d+"]}}).notes
    assert note.data == {"secrets": {"patterns": [r"acme-\d+"]}}


def test_a_step_whose_parent_is_missing_is_kept():
    original = recording(replace(call("f", {}), parent="gone"))
    assert settled(fixture.load(fixture.dump(original))) == original
