import errno
import json
from dataclasses import replace

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Note, Pins
from playhead_proxy.remote import objects
from playhead_proxy.store import records
from playhead_proxy.wire.codings import zstd
from tests.harness.provider import OPENAI_KEY
from tests.unit.remote.runs import DAY, NOON, contents, conversation, keep


@pytest.fixture
def laptop(tmp_path):
    return tmp_path / ".playhead"


@pytest.fixture
def pull(cli, bucket):
    return lambda reference: cli("pull", reference, "--remote", bucket.url)


def test_push_sends_only_what_is_new_unless_runs_are_named(cli, bucket, laptop):
    keep(laptop, conversation("one"), conversation("two", started=NOON + 1))
    assert cli("push", "one", "--remote", bucket.url).stdout.split() == ["one"]
    assert cli("push", "--remote", bucket.url).stdout.split() == ["two"]
    assert cli("push", "--remote", bucket.url).stdout.split() == []
    assert cli("push", "last", "--remote", bucket.url).stdout.split() == ["two"]
    with pytest.raises(PlayheadError, match="no remote is named"):
        cli("push")


def test_a_run_is_pulled_by_id_prefix_name_or_last(pull, bucket):
    objects.send(bucket, conversation("abc111", name="old", started=NOON - DAY))
    objects.send(bucket, conversation("abc222"))
    objects.send(bucket, conversation("../x", started=NOON + 0.5))
    objects.send(bucket, conversation("replay", started=NOON + DAY, source="abc222"))
    meant = {"abc111": "abc111", "abc2": "abc222", "r": "replay", "old": "abc111", "support": "../x", "last": "../x"}
    assert {reference: pull(reference).stdout.strip() for reference in meant} == meant
    with pytest.raises(PlayheadError, match=r"abc111, abc222\. Give more of the id"):
        pull("ab")
    with pytest.raises(PlayheadError, match="has no run 'né'"):
        pull("né")


def test_a_pulled_run_is_the_one_that_was_pushed_and_pulling_again_changes_nothing(cli, pull, bucket, laptop, tmp_path):
    run = conversation("one", "Hi.", "Bye.", labels={"a": "b"}, pins=Pins(commit="f00"), exit_code=3)
    keep(tmp_path / "pod", replace(run, notes=[Note("gap", {"cause": "a full disk"})]))
    cli("push", "--store", tmp_path / "pod", "--remote", bucket.url)
    pull("one")
    assert "in the store already" in pull("one").stderr
    assert contents(laptop) == contents(tmp_path / "pod")
    assert cli("push", "--remote", bucket.url).stdout == ""


def test_pulling_again_brings_the_steps_gained_since_whichever_edition_arrived_last(pull, bucket, laptop):
    objects.send(bucket, conversation("one", "Hi."))
    pull("one")
    objects.send(bucket, longer := conversation("one", "Hi.", "Bye."))
    objects.send(bucket, conversation("one", "Hi."))
    pull("one")
    assert contents(laptop)["one"][1] == longer.steps


def test_a_pull_that_fails_half_way_leaves_the_earlier_copy_as_it_was(pull, bucket, laptop, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    borrowing = conversation("one", "Hi.", "Shared.")
    notes = [Note("borrowed", {"steps": ["step-1"], "own": [], "seen": 2})]
    keep(laptop, replace(borrowing, notes=notes))
    before = contents(laptop)
    objects.send(bucket, replace(conversation("one", "Hi.", "Shared.", "More."), notes=notes))
    monkeypatch.setattr(records, "put_step", full_disk)
    with pytest.raises(PlayheadError, match="its disk is full"):
        pull("one")
    assert contents(laptop) == before


def test_a_pull_never_rewrites_what_the_store_has(pull, bucket, laptop):
    keep(laptop, own := conversation("one", "Mine."), conversation("two"))
    objects.send(bucket, conversation("one", "Theirs.", "More."))
    objects.send(bucket, conversation("two", started=NOON + 5))
    pull("one")
    assert contents(laptop)["one"][1][0] == own.steps[0]
    with pytest.raises(PlayheadError, match="has a different run with the id two"):
        pull("two")


def test_neighbours_come_along_where_they_exist_and_the_named_run_is_last(cli, pull, bucket, laptop):
    objects.send(bucket, conversation("before", started=NOON - 60, pins=Pins.from_stored({"neighbours": ["further"]})))
    objects.send(bucket, conversation("further", started=NOON - 120))
    objects.send(bucket, conversation("after", started=NOON + 60))
    objects.send(
        bucket,
        conversation(
            "named", pins=Pins.from_stored({"neighbours": ["before", "after", "gone", "named", 7, "../..", ""]})
        ),
    )
    assert "also pulled 2 neighbouring runs" in pull("named").stderr
    assert contents(laptop).keys() == {"before", "named", "after"}
    assert json.loads(cli("show", "last", "--json").stdout)["id"] == "named"


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[:-9],
    "a flipped bit": lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "edited": lambda data: zstd.compress(zstd.decompress(data).replace(b"Hello", b"Jello")),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_run_is_refused_and_no_store_is_made(pull, bucket, folder, laptop, damage):
    objects.send(bucket, conversation("one", pins=Pins.from_stored({"neighbours": ["two"]})))
    objects.send(bucket, conversation("two"))
    (file,) = folder.glob("v1/runs/one/*")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(PlayheadError, match="is damaged"):
        pull("one")
    assert not laptop.exists()


def test_an_object_with_a_true_digest_is_still_checked_as_a_fixture(pull, bucket, laptop):
    data = b"playhead fixture 1\nrun 7\nend of fixture\n"
    bucket.put(objects.Edition("one", 1, objects.digest(data)).run_key, zstd.compress(data))
    with pytest.raises(PlayheadError, match="is damaged: line 2"):
        pull("one")
    assert not laptop.exists()


def test_what_is_pulled_is_redacted(pull, bucket, laptop):
    objects.send(bucket, conversation("one", f"My key is {OPENAI_KEY}"))
    pull("one")
    body = contents(laptop)["one"][1][0].input.body
    assert b"My key is" in body
    assert OPENAI_KEY.encode() not in body
