"""`playhead purge`: the value goes from every place and spelling, and nothing else changes."""

import re
from dataclasses import replace

import pytest

from playhead_proxy.model import (
    Note,
    Recording,
    Run,
    Status,
)
from playhead_proxy.redact import PLACEHOLDER, neutral
from playhead_proxy.remote.shipped import ShippedRuns
from playhead_proxy.store import Store, StoreError, Writer, rebuild, verify
from tests.unit.cli.leaks import SECRET, everywhere, loaded, put, remains
from tests.unit.store.samples import DONE, conversation, step


def test_it_goes_from_every_place_and_all_else_stays(playhead):
    other = Recording(Run("other", "talk", 1.0, Status.COMPLETE, step_count=30), list(conversation(30)))
    put(playhead.store, everywhere(SECRET), other)
    with Store.open(playhead.store) as store:
        ShippedRuns(store, "s3://runs").add(store.run(DONE.id))
    result = playhead.cli("purge", "--env", "LEAKED", env={"LEAKED": SECRET})

    assert SECRET.encode() not in remains(playhead.store)
    purged = loaded(playhead.store, DONE.id)
    assert neutral(purged.run.name) == PLACEHOLDER
    assert purged == everywhere(purged.run.name)
    assert loaded(playhead.store, "last") == other
    assert verify(playhead.store).is_sound
    with Store.open(playhead.store) as store:
        assert ShippedRuns(store, "s3://runs").unshipped() == ["other"]
    assert "its name, labels, pins, notes, 4 steps (1, 2, 3, 4)" in result.stderr
    assert "in 1 of 2 runs" in result.stderr and "exported, pushed" in result.stderr
    assert SECRET not in result.stdout + result.stderr


def test_an_id_that_was_noted_as_a_part_of_it_goes_too_unless_a_step_holds_that_alone(playhead):
    tenant, random_part = "0a1b2c3d4e5f", "5d41402abc4b2a76b9719d911017c592"
    secret = f"acme.{tenant}.{random_part}"
    steps = [step(1, secret.encode()), step(2, tenant.encode())]
    put(playhead.store, Recording(DONE, steps, [Note("given", {"values": [tenant, random_part]})]))
    playhead.cli("purge", secret)

    assert random_part.encode() not in remains(playhead.store)
    assert [note.data for note in loaded(playhead.store, DONE.id).notes] == [{"values": [tenant]}]


def test_what_no_run_names_any_more_is_erased_too(playhead):
    with Store.open(playhead.store, create=True) as store, Writer(store) as writer:
        writer.put_recording(Recording(Run("removed", SECRET, 1.0), [])).result()
        writer.remove("removed").result()
        writer.put_run(replace(DONE, status=Status.RECORDING))
        writer.put_step(DONE.id, step(1, SECRET.encode(), reply=None)).result()
        writer.put_step(DONE.id, step(1, b"written again")).result()
    (playhead.store / "data.mdb.new").write_text(SECRET)
    result = playhead.cli("purge", SECRET)
    assert SECRET.encode() not in remains(playhead.store)
    assert "in 0 of 1 run" in result.stderr and "history" in result.stderr
    assert loaded(playhead.store, "last").run.status is Status.INTERRUPTED


def test_a_damaged_store_is_left_for_salvage(tmp_path):
    path = tmp_path / "store"
    put(path, Recording(DONE, [step(1, reply=b"a reply")]))
    file = path / "data.mdb"
    file.write_bytes(damaged := file.read_bytes().replace(b"trade", b"tirad"))
    with pytest.raises(StoreError, match="is damaged"):
        rebuild(path, lambda recording: recording)
    assert file.read_bytes() == damaged


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["hunter2"], "under 8 bytes"),
        ([f"--{SECRET}"], "starts with a dash"),
        (["two", SECRET], "Quote a value"),
        (["--env", SECRET], "is not set"),
        ([DONE.id], "id of a run"),
        ([SECRET, "--store", "elsewhere"], "no store"),
    ],
)
def test_bad_input_is_refused_without_being_repeated(playhead, words, cause):
    put(playhead.store, everywhere(SECRET))
    complaint = playhead.cli("purge", *words, code=2).stderr
    assert cause in complaint and not re.search(f"{SECRET}|hunter2", complaint)
    assert loaded(playhead.store, "last") == everywhere(SECRET)
