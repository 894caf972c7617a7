import asyncio
import copy
import pickle
import sqlite3
from dataclasses import dataclass

import pytest

import playhead


class Plain:
    def query(self, text, timeout=None):
        return [text]

    async def add(self, text):
        return len(text)


class Slotted:
    __slots__ = ()
    query, add = Plain.query, Plain.add


@dataclass(frozen=True)
class Frozen(Plain):
    size: int = 1


@pytest.mark.parametrize("cls", [Plain, Slotted, Frozen])
def test_an_objects_methods_become_steps_and_other_instances_are_left_alone(sidecar, cls):
    store = cls()
    for _ in range(2):
        assert playhead.wrap(store, ["query", "add"], name="faq", ignore=["timeout"], mutates=["add"]) is store
    for mode in (sidecar.recording, sidecar.replaying):
        with mode():
            assert (store.query("a", 5), asyncio.run(store.add("bc")), cls().query("d")) == (["a"], 2, ["d"])
    assert [(step["name"], step["kind"], step["arguments"]["text"], step["mutates"]) for step in sidecar.steps] == [
        ("faq.query", "retrieval", "a", False),
        ("faq.add", "retrieval", "bc", True),
    ]
    assert all(step["arguments"].keys() == {"text", "$self", "$objects"} for step in sidecar.steps)
    assert len(sidecar.asked) == 2


class Account:
    def __init__(self, owner):
        self.owner = owner

    def name(self):
        return self.owner


class GuardedAccount(Account):
    def __setattr__(self, name, value):
        super().__setattr__(name, value)


@pytest.mark.parametrize(
    ("cls", "duplicate"),
    [
        *((cls, duplicate) for cls in (Account, GuardedAccount) for duplicate in (copy.copy, copy.deepcopy)),
        (Account, lambda account: pickle.loads(pickle.dumps(account))),
    ],
)
def test_a_copy_has_boundaries_that_call_the_copy(sidecar, cls, duplicate):
    original = playhead.wrap(cls("a"), ["name"])
    other = duplicate(original)
    other.owner = "b"
    with sidecar.recording():
        assert (original.name(), other.name()) == ("a", "b")
    assert [step["arguments"]["$self"]["owner"] for step in sidecar.steps] == ["a", "b"]


def test_an_object_written_in_c_gets_a_stand_in(sidecar):
    with sidecar.recording():
        memory = playhead.wrap({"a": 1}, ["pop", "__getitem__"], kind="memory")
        assert (memory["a"], len(memory), isinstance(memory, dict), memory.pop("a")) == (1, 1, True, 1)
    with sidecar.replaying():
        assert (memory["a"], memory.pop("a")) == (1, 1)
    assert [step["name"] for step in sidecar.steps] == ["dict.__getitem__", "dict.pop"]


def test_a_stand_in_does_not_hand_out_the_bare_object(sidecar):
    connection = playhead.wrap(sqlite3.connect(":memory:"), ["commit"])
    with sidecar.replaying(), connection as same, pytest.raises(playhead.ReplayMiss):
        same.commit()
    connection.close()
