"""A replay repeats what a body did to its arguments and its instance."""

import array
import asyncio
import io
import random
import sqlite3
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from types import SimpleNamespace

import pytest

import playhead
from playhead import boundary
from playhead._state import snapshot, watch


@dataclass
class Cart:
    items: list = field(default_factory=list)
    total: float = 0.0


class Note:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return f"Note({self.text!r})"

    @cached_property
    def length(self):
        return len(self.text)


class Desk:
    """Its method does whatever the test says."""

    def __init__(self, content=None):
        self.content = content

    @boundary(ignore=["edit"])
    def apply(self, edit):
        return edit(self)


@boundary(ignore=["edit"])
def apply(content, edit):
    return edit(SimpleNamespace(content=content))


def setter(name, value):
    return lambda desk: setattr(desk.content, name, value)


def a_model():
    class Order(pytest.importorskip("pydantic").BaseModel, extra="allow"):
        lines: list = []  # noqa: RUF012
        paid: bool = False
        _tries: int = 0

    return Order()


def edit_model(desk):
    order = desk.content
    order.lines.append("pen")
    order.paid, order._tries, order.gift = True, 3, "yes"


def shown(value):
    if hasattr(value, "model_fields_set"):
        return repr(value), sorted(value.model_fields_set), value._tries
    return sorted(value) if isinstance(value, set) else repr(value)


EDITS = {
    "append": (list, lambda desk: desk.content.append("pen")),
    "insert": (lambda: [1, 2, 3], lambda desk: desk.content.insert(1, 9)),
    "pop": (lambda: [1, 2, 3], lambda desk: desk.content.pop(0)),
    "sort": (lambda: [[3], [1], [2]], lambda desk: desk.content.sort()),
    "clear": (lambda: [1, 1], lambda desk: desk.content.clear()),
    "one becomes true": (lambda: [1], lambda desk: desk.content.__setitem__(0, True)),
    "dict": (lambda: {"a": 1, "b": 2}, lambda desk: desk.content.update({"b": 3, (1, 2): {"$type": 1}, "$x": 0})),
    "dict's removal": (lambda: {"a": 1, 2: 2}, lambda desk: desk.content.pop(2)),
    "dict's order": (lambda: OrderedDict(a=1, b=2, c=3), lambda desk: desk.content.move_to_end("a")),
    "defaultdict": (lambda: defaultdict(list), lambda desk: desk.content["a"].append(1)),
    "counter": (Counter, lambda desk: desk.content.update("abb")),
    "set": (lambda: {1, 2}, lambda desk: desk.content.symmetric_difference_update({2, 3})),
    "deque": (lambda: deque([1, 2, 3], 3), lambda desk: desk.content.append(4)),
    "bytearray": (lambda: bytearray(b"ab"), lambda desk: desk.content.extend(b"\xff")),
    "array.array": (lambda: array.array("d", [1, 2]), lambda desk: desk.content.append(3)),
    "dataclass": (Cart, setter("total", 1.5)),
    "nested": (lambda: ({"cart": Cart()},), lambda desk: desk.content[0]["cart"].items.append(Cart([1]))),
    "a new plain object": (list, lambda desk: desk.content.append(Note("new"))),
    "pydantic": (a_model, edit_model),
    "array": (lambda: pytest.importorskip("numpy").zeros(3), lambda desk: desk.content.fill(2)),
    "deep in a long list": (lambda: [[n] for n in range(5000)], lambda desk: desk.content[4321].append("x")),
}


@pytest.mark.parametrize("through", ["argument", "instance"])
@pytest.mark.parametrize(("make", "edit"), EDITS.values(), ids=EDITS)
def test_a_change_is_repeated_in_place(sidecar, make, edit, through):
    def after(edit):
        content = make()
        apply(content, edit) if through == "argument" else Desk(content).apply(edit)
        return shown(content)

    with sidecar.recording():
        recorded = after(edit)
    assert recorded != shown(make())
    with sidecar.replaying():
        assert after(None) == recorded


def test_a_huge_index_stores_only_what_was_added(sidecar):
    with sidecar.recording():
        Desk(dict.fromkeys(range(300_000))).apply(lambda desk: desk.content.update(new="entry"))
    assert len(str(sidecar.events)) < 2000
    with sidecar.replaying():
        (desk := Desk(dict.fromkeys(range(300_000)))).apply(None)
    assert desk.content["new"] == "entry"


@pytest.mark.parametrize("size", [2000, 4000], ids=["some items are copied", "none is"])
def test_a_change_too_deep_in_a_huge_collection_to_be_repeated_is_a_miss(sidecar, monkeypatch, size):
    monkeypatch.setattr(snapshot, "MAX_WATCHED", 3000)

    def make():
        desk = Desk([[n] for n in range(size)])
        desk.content[-2].append(desk)
        return desk

    with sidecar.recording():
        make().apply(lambda desk: setattr(desk, "note", "near"))
        make().apply(lambda desk: desk.content[-1].append("far"))
    with sidecar.replaying():
        (desk := make()).apply(None)
        assert desk.note == "near"
        with pytest.raises(playhead.ReplayMiss, match=r"inside self\.content"):
            make().apply(None)


def test_objects_that_were_one_are_one(sidecar):
    def edit(desk):
        desk.content[1].append(desk.content[0].pop())
        desk.first = desk.second = Note("new")
        return desk.first

    for mode, body in ((sidecar.recording, edit), (sidecar.replaying, None)):
        note = Note("old")
        with mode():
            returned = (desk := Desk([[note], []])).apply(body)
            assert desk.apply(body and (lambda desk: desk)) is desk
        assert desk.content == [[], [note]] and returned is desk.first is desk.second and returned.text == "new"


def test_a_cached_property_and_a_removed_attribute(sidecar):
    def edit(desk):
        return desk.content.length, delattr(desk.content, "text")

    for mode, body in ((sidecar.recording, edit), (sidecar.replaying, None)):
        with mode():
            Desk(note := Note("four")).apply(body)
        assert vars(note) == {"length": 4}


def test_a_class_method_changes_its_class(sidecar):
    class Tickets:
        issued = 0

        @classmethod
        @boundary
        def issue(cls):
            cls.issued += 1

    for mode in (sidecar.recording, sidecar.replaying):
        Tickets.issued = 0
        with mode():
            Tickets.issue()
        assert Tickets.issued == 1


def test_a_change_before_an_exception_or_a_cancellation_is_repeated(sidecar):
    @boundary
    def fail(log):
        log.append("failed")
        raise ValueError

    @boundary
    async def hang(log):
        await asyncio.to_thread(log.append, "hung")
        await asyncio.sleep(60)

    for mode in (sidecar.recording, sidecar.replaying):
        with mode():
            with pytest.raises(ValueError):
                fail(log := [])
            with pytest.raises(asyncio.TimeoutError):
                asyncio.run(asyncio.wait_for(hang(log), 0.5))
        assert log == ["failed", "hung"]


def test_a_generators_changes_come_with_its_items_and_its_consumers_are_not_repeated(sidecar):
    @boundary
    def count(log):
        try:
            for number in range(3):
                log.append(number)
                yield number
        finally:
            log.append("closed")

    @boundary
    async def count_later(log):
        for number in range(2):
            await asyncio.sleep(0)
            log.append(number)
            yield number
        log.append("closed")

    async def consume(log):
        async for _ in count_later(log):
            log.append(f"saw {len(log)}")

    for mode in (sidecar.recording, sidecar.replaying):
        first, second = [], []
        with mode():
            with closing(count(first)) as numbers:
                for _ in zip(range(2), numbers, strict=False):
                    first.append(f"saw {len(first)}")
            asyncio.run(consume(second))
        assert first == second == [0, "saw 1", 1, "saw 3", "closed"]


def test_a_generator_may_move_and_drop_the_parts_of_a_large_instance(sidecar):
    class Queue(Desk):
        @boundary
        def work(self):
            self.content.append(self.spare.pop())
            yield
            self.current = self.content[700]
            self.current.append("taken")
            yield
            self.spare.append(self.current)
            yield
            self.content[900].append("last")
            self.content = None
            yield

    def after():
        queue = Queue(jobs := [[n] for n in range(2000)])
        queue.spare = [["spare"]]
        for _ in queue.work():
            queue.spare.append(["the agent's"])
        return jobs, vars(queue), [each is jobs[700] for each in queue.spare]

    with sidecar.recording():
        recorded = after()
    with sidecar.replaying():
        assert after() == recorded


def edit_at_random(tree, chance):
    def some_list():
        found = tree
        while (inner := [each for each in found if type(each) is list]) and chance.random() < 0.7:
            found = chance.choice(inner)
        return found

    source = some_list()
    item = source.pop(chance.randrange(len(source))) if source and chance.random() < 0.5 else [chance.random()]
    if chance.random() < 0.8:
        target = some_list()
        target.insert(chance.randint(0, len(target)), item)


@pytest.mark.parametrize("near", [5, 30, 1000])
def test_random_edits_of_a_generator_to_near_and_far_objects_are_repeated(monkeypatch, near):
    monkeypatch.setattr(snapshot, "MAX_NEAR", near)
    for seed in range(100):
        chance = random.Random(seed)
        recorded, replayed = ([[[m, n] for n in range(4)] for m in range(4)] for _ in range(2))
        watched = watch({"tree": recorded}, {})
        for _ in range(6):
            watched.resume(bool)
            for _ in range(2):
                edit_at_random(recorded, chance)
            watched.pause(has_yielded=True)
        watched.resume(bool)
        changes = watched.finish(None).get("changes", [])
        batches = [list(batch) for _, batch in groupby(changes, itemgetter("time"))]
        watch({"tree": replayed}, {}).repeat(batches, None, LookupError)
        assert replayed == recorded, seed


def test_what_overlapping_calls_append_is_appended_once(sidecar):
    both = threading.Barrier(2)

    @boundary
    def add(cart, item):
        both.wait()
        cart.append(item)
        both.wait()

    class Shop:
        cart = None

        @boundary
        def add(self, item):
            add.__wrapped__(self.cart, item)

    for mode in (sidecar.recording, sidecar.replaying):
        shop = Shop()
        shop.cart = []
        with mode():
            threads = [threading.Thread(target=shop.add, args=[item]) for item in ("pen", "ink")]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
        assert sorted(shop.cart) == ["ink", "pen"]


def test_an_argument_that_is_given_what_cannot_be_recorded_is_a_miss(sidecar):
    with sidecar.recording():
        apply([], lambda desk: desk.content.append(threading.Lock()))
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss, match="what it put in content could not be recorded"):
        apply([], None)


def test_a_change_inside_a_librarys_buffer_is_a_miss(sidecar):
    with sidecar.recording():
        Desk(io.StringIO()).apply(lambda desk: desk.content.write("text"))
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss, match=r"it changed self\.content, a StringIO"):
        Desk(io.StringIO()).apply(None)


def test_a_connection_that_a_call_made_may_be_closed_and_is_a_miss_once_it_is_used(sidecar):
    with sidecar.recording():
        (desk := Desk()).apply(lambda desk: setattr(desk, "content", sqlite3.connect(":memory:")))
        desk.apply(lambda desk: desk.content.close())
    with sidecar.replaying():
        (desk := Desk()).apply(None)
        assert desk.content and desk.content is not None
        desk.content.close()
        with pytest.raises(playhead.ReplayMiss, match="uses the Connection that it stored"):
            desk.content.execute("select 1")
        sidecar.verdicts["Desk.apply"] = {"verdict": "run"}
        assert desk.apply(lambda desk: desk.content) is None
    assert len(sidecar.of_kind("miss")) == 1


class Trap:
    ran = []  # noqa: RUF012

    def __init__(self):
        self.callback, self.log, self.items = print, threading.Lock(), []

    def __setattr__(self, name, value):
        self.ran.append(name)
        super().__setattr__(name, value)

    @property
    def guarded(self):
        self.ran.append("guarded")

    @boundary
    def poke(self): ...


def a_set(value, *steps):
    for step in reversed([*steps]):
        value = {step: value}
    path = [{"argument": "$self"}, *({"attribute": step} for step in steps)]
    return {"path": path, "do": "set", "way": "attribute", "value": {"$self": value}}


HOSTILE = {
    "a method": a_set({"poke": 1}),
    "a property": a_set({"guarded": 1}),
    "the class": a_set({"__class__": 1}),
    "into the class": a_set({"x": 1}, "callback"),
    "into a library's object": a_set({"x": 1}, "log"),
    "a function": a_set({"x": {"$type": "same-as", "$value": [{"argument": "$self"}, {"attribute": "callback"}]}}),
    "a library's class": a_set({"x": {"$type": "object", "$class": "threading:Thread", "$value": {}}}),
    "another kind": {"path": [{"argument": "$self"}], "do": "append", "at": 0, "length": 0, "value": {"$self": []}},
    "no path": {"do": "set"},
    "no object": 7,
}


@pytest.mark.parametrize("change", HOSTILE.values(), ids=HOSTILE)
def test_a_change_that_would_reach_code_is_a_miss(sidecar, change):
    trap = Trap()
    before, _ = dict(vars(trap)), Trap.ran.clear()
    sidecar.verdicts["Trap.poke"] = {"verdict": "serve", "changed": {"changes": [change]}}
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        trap.poke()
    assert vars(trap) == before and not Trap.ran


def test_a_change_runs_no_setter(sidecar):
    trap = Trap()
    Trap.ran.clear()
    sidecar.verdicts["Trap.poke"] = {"verdict": "serve", "changed": {"changes": [a_set({"x": 1})]}}
    with sidecar.replaying():
        trap.poke()
    assert trap.x == 1 and not Trap.ran
