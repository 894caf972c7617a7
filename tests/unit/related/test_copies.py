"""What the copy of one user's part of a recording answers, and what it says about itself."""

from dataclasses import replace
from pathlib import Path

import pytest

from playhead_proxy.match.evidence import CONSTANT
from playhead_proxy.model import Note
from playhead_proxy.redact import Redactor, identities
from tests.unit.insight.runs import said
from tests.unit.match.scene import call, chat
from tests.unit.related.scene import Replay, cli
from tests.unit.related.test_shared_steps import ambient, elsewhere, step, stored, told, visit  # noqa: F401

ADA, BEA, ROTATED = (f"{start}9Qm8Lp2Xv7Nt4Rb9Yc1Wd6Hf5Jg0Sa" for start in ("aZ3", "bK7", "cT5"))


def balance(token):
    return call("https://api.test/balance", headers={"authorization": f"Bearer {token}"}).request


@pytest.fixture
def adas_thread():
    steps = [step(0, balance(ADA), 1234567), step(0.5, balance(BEA), 7654321)]
    steps += [
        step(1 + at, chat(f"I have {x}.").request, said("Good."), lasts=9) for at, x in enumerate((1234567, 7654321))
    ]
    stored(ambient(*steps))
    cli("export", "ambient", "--thread", 1, "-o", "ada.playhead")
    return "./ada.playhead"


@pytest.mark.parametrize(("token", "answer"), [(ADA, 1234567), (ROTATED, 1234567), (BEA, None)])
def test_a_user_who_was_left_out_of_a_copy_is_not_taken_for_a_rotated_key(adas_thread, token, answer):
    cli("import", adas_thread, "--store", "laptop")
    cli("export", "last", "--store", "laptop", "-o", "again.playhead")

    for copy in (adas_thread, "./again.playhead"):
        with Replay("nowhere", copy) as replay:
            assert told(replay, balance(token)) == [answer]


def test_a_copy_does_not_hold_the_identity_of_a_user_who_was_left_out(adas_thread):
    ((_, shown),) = [pair for pair in Redactor({}).request(balance(BEA)).headers if pair[0] == "authorization"]
    (identity,) = identities(shown)

    assert identity.lower() not in Path(adas_thread).read_text().lower()


def test_export_says_how_many_calls_it_could_tie_to_nobody():
    untied = step(2, call("https://api.test/stock").request, 5)
    stored(ambient(untied), visit("ada", 1, 4, {"q": "hello"}), visit("bea", 1, 4, {"q": "goodbye"}))

    assert "holds 1 call that may have been made for another user" in cli("export", "ada", "-o", "ada.playhead").stderr


def test_a_copy_keeps_the_note_of_its_own_constant_request_ids_and_of_nobody_elses():
    ids = [f"7d44484{number}-9dc0-41d1-b245-5ffdce74fad{number}" for number in range(4)]
    steps = []
    for at in range(2):
        asked = chat(f"Refund order 8823{at}.", request_id=ids[at]).request
        asked = replace(asked, headers=(*asked.headers, ("X-Request-Id", ids[2 + at])))
        steps.append(step(at, asked, said(f"No {at}."), lasts=9))
    constants = [*ids[:2], *(f"x-request-id: {each}" for each in ids[2:])]
    stored(replace(ambient(*steps), notes=[Note(CONSTANT, {"values": constants})]))
    cli("export", "ambient", "--thread", 1, "-o", "first.playhead")

    with Replay("nowhere", "./first.playhead") as replay:
        assert [note.data["values"] for note in replay.recording.notes if note.kind == CONSTANT] == [constants[::2]]
