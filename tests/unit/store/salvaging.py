"""A small store with a history, and the means to damage and salvage it."""

import os
import random
from dataclasses import replace

import pytest

from playhead_proxy.model import Note, Recording, Run, Status
from playhead_proxy.store import Store, Writer, verify
from tests.unit.store.samples import step

PAGE = os.sysconf("SC_PAGE_SIZE")


def noise(*seed: object) -> bytes:
    """It does not compress, so it can be found in the file."""
    return random.Random(str(seed)).randbytes(700)


def recording(name: str) -> Recording:
    steps = [step(number, noise(name, number, "asked"), noise(name, number, "told")) for number in range(8)]
    return Recording(Run(name, f"the {name}", 1.0, Status.COMPLETE, step_count=8), steps, (Note("n", {"of": name}),))


RECORDINGS = {name: recording(name) for name in ("first", "second", "third")}


@pytest.fixture(scope="module")
def data(tmp_path_factory) -> bytes:
    path = tmp_path_factory.mktemp("sound")
    with Store.open(path, create=True) as store, Writer(store) as writer:
        for each in (*RECORDINGS.values(), recording("removed")):
            writer.put_run(replace(each.run, status=Status.RECORDING)).result()
            for one in each.steps:
                writer.put_step(each.run.id, replace(one, outcome=None)).result()
                writer.put_step(each.run.id, one).result()
            writer.put_note(each.run.id, each.notes[0])
            writer.put_run(each.run).result()
        writer.remove("removed").result()
    return (path / "data.mdb").read_bytes()


def salvaged(path, damaged: bytes, into):
    path.mkdir(exist_ok=True)
    (path / "data.mdb").write_bytes(damaged)
    verdict = verify(path, salvage=into)
    assert (path / "data.mdb").read_bytes() == damaged
    assert verify(into).is_sound
    with Store.open(into) as store:
        loaded = [store.load(run.id) for run in store.runs()]
        return verdict, {each.run.id: replace(each, steps=list(each.steps)) for each in loaded}


def zeroed(data: bytes, *numbers: int) -> bytes:
    pages = [data[at : at + PAGE] for at in range(0, len(data), PAGE)]
    return b"".join(bytes(PAGE) if number in numbers else page for number, page in enumerate(pages))


def has_gap(found: Recording) -> bool:
    return any(note.kind == "gap" for note in found.notes)
