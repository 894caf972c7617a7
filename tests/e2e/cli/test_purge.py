"""`playhead purge`: the value goes from every place and spelling, and nothing else changes."""

import base64
import json
import os
import pty
import re
import subprocess
import sys
from dataclasses import replace

import httpx
import lmdb
import pytest

from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Item,
    Kind,
    Message,
    Note,
    Outcome,
    Pins,
    Recording,
    Request,
    Response,
    Run,
    Status,
    Step,
    Value,
)
from playhead_proxy.redact import PLACEHOLDER, neutral
from playhead_proxy.redact.purge import Purger
from playhead_proxy.remote.shipped import ShippedRuns
from playhead_proxy.store import Store, StoreError, Writer, rebuild, table, verify
from playhead_proxy.wire import streams
from tests.e2e.store.conftest import spawn  # noqa: F401
from tests.harness.origin import whole
from tests.unit.store.samples import DONE, conversation, step

SECRET = "plum-harbour-4471"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store"


def replied(number, **response):
    return replace(step(number), outcome=Outcome(1.0, Response(200, **response)))


def everywhere(text):
    """A run that has `text` in every place that can hold it whole."""
    data = text.encode()
    request = Request("GET", "https", f"{text}.test", 443, f"/{text}?q={text}", ((text, text),), data)
    socket = {
        "messages": (Message(0, True, True, data), Message(0, False, False, data)),
        "close": Close(0, True, 1, text),
    }
    frame = streams.build_aws_frame({"note": text}, json.dumps({"bytes": base64.b64encode(data).decode()}).encode())
    failure = Failure(FailureKind.EXCEPTION, text, {"args": [text]})
    result = Value([text], (Item(0, {"a": text}),), {"changes": [text]})
    steps = [
        Step(text, Kind.HTTP, text, 1.0, request),
        Step(
            "call",
            Kind.TOOL,
            text,
            2.0,
            Call({text: {"password": "left as it is", "b": text}}),
            Outcome(3, result, failure),
            text,
        ),
        replied(3, headers=(("a", text),), trailers=(("b", text),), reason=text, **socket),
        replied(4, chunks=(Chunk(0, frame),)),
    ]
    run = replace(
        DONE,
        name=text,
        labels={text: text, "keep": "true"},
        pins=Pins.from_stored({"command": ["agent", text]}),
        step_count=4,
    )
    return Recording(run, steps, (Note("rules", {"pattern": text}), Note(text, {})))


def put(path, *recordings):
    with Store.open(path, create=True) as store, Writer(store) as writer:
        for each in recordings:
            writer.put_recording(each).result()


def loaded(path, reference):
    with Store.open(path) as store:
        recording = store.load(store.find(reference).id)
        return replace(recording, steps=list(recording.steps))


def remains(path):
    """Every file, and every record decompressed, whether or not a run names it."""
    with lmdb.open(str(path), readonly=True, lock=False) as environment, environment.begin() as transaction:
        records = [table.encode(table.unseal(key, record)) for key, record in transaction.cursor()]
    return b"".join([*records, *(file.read_bytes() for file in path.rglob("*") if file.is_file())])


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


def test_a_crash_before_the_new_file_is_in_place_changes_nothing(path, spawn):  # noqa: F811
    put(path, everywhere(SECRET))
    crashing = """
        from playhead_proxy.store import directory, rebuild
        directory.install = lambda *_, **__: os._exit(9)
        rebuild(path, lambda recording: replace(recording, notes=()))
    """
    assert spawn(crashing).wait() == 9
    assert loaded(path, "last") == everywhere(SECRET)
    rebuild(path, lambda recording: Purger(SECRET).purged(replace(recording, steps=list(recording.steps))))
    assert SECRET.encode() not in remains(path)


def test_a_damaged_store_is_left_for_salvage(path):
    put(path, Recording(DONE, [step(1, reply=b"a reply")]))
    file = path / "data.mdb"
    file.write_bytes(damaged := file.read_bytes().replace(b"trade", b"tirad"))
    with pytest.raises(StoreError, match="is damaged"):
        rebuild(path, lambda recording: recording)
    assert file.read_bytes() == damaged


def test_beside_a_writer_it_refuses_and_a_dry_run_only_reports(playhead):
    put(playhead.store, everywhere(SECRET))
    with Store.open(playhead.store) as store, Writer(store):
        assert "open in another process" in playhead.cli("purge", SECRET, code=2).stderr
        assert "the value is in 1 of 1 run" in playhead.cli("purge", SECRET, "--dry-run").stderr
    assert loaded(playhead.store, "last") == everywhere(SECRET)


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


def test_it_is_read_from_a_pipe_or_unseen_from_a_terminal(path):
    words = [sys.executable, "-m", "playhead_proxy", "purge", "--store", str(path)]
    put(path, everywhere(SECRET), Recording(Run("b", "second-secret", 1.0), []))
    subprocess.run(words, input=b"second-secret\n", check=True, capture_output=True)
    master, terminal = pty.openpty()
    with subprocess.Popen(words, stdin=terminal, stderr=terminal, start_new_session=True) as child:
        shown = b""
        while b"not shown" not in shown:
            shown += os.read(master, 1000)
        os.write(master, SECRET.encode() + b"\n")
        while b"revoke" not in shown:
            shown += os.read(master, 1000)
    os.close(master)
    os.close(terminal)
    assert child.returncode == 0
    assert not re.search(rb"second-secret|" + SECRET.encode(), shown + remains(path))


def agent(url):
    told = httpx.get(f"{url}/code").text
    print(httpx.post(f"{url}/door", json={"say": told, "from": os.environ["OFFICE"]}).text)


def test_a_purged_run_replays(playhead, origin):
    origin.on("/code", whole(SECRET.encode()))
    origin.on("/door", whole(b"open"))
    env = {"OFFICE": "fig-lantern-9902"}
    playhead.record(agent, origin.url, env=env)
    playhead.cli("purge", SECRET)
    assert playhead.replay(agent, origin.url, env=env).stdout == "open\n"
    playhead.cli("purge", "--env", "OFFICE", env=env)
    (playhead.cwd / "playhead.toml").write_text('[secrets]\nenv = ["OFFICE"]\n')
    assert playhead.replay(agent, origin.url, env=env, options=["--exact"]).stdout == "open\n"
    assert not re.search(rb"fig-lantern|" + SECRET.encode(), playhead.everything_stored())
