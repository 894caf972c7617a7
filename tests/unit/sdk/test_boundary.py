"""Functions, methods and coroutines, recorded and replayed."""

import asyncio
import functools
import inspect
import pickle
import threading
import time
from decimal import Decimal

import pytest

import playhead
from playhead._boundary import decorator, served


@playhead.boundary
def echo(value, /, times: int = 1, *rest, loud=False, **extra) -> object:
    """Gives it back."""
    return value


class Shelf:
    def __init__(self, collection):
        self.collection = collection

    @playhead.boundary(kind="retrieval", name="{self.collection}.search")
    def search(self, query):
        return [self.collection, query]

    @playhead.boundary
    @classmethod
    def make(cls, size):
        return [cls.__name__, size]

    @staticmethod
    @playhead.boundary(mutates=True)
    def drop(name):
        return name


def test_a_boundary_looks_like_its_function():
    async def coroutine(): ...
    def generator():
        yield

    async def stream():
        yield

    assert (echo.__name__, echo.__doc__) == ("echo", "Gives it back.")
    assert str(inspect.signature(echo)) == "(value, /, times: int = 1, *rest, loud=False, **extra) -> object"
    assert pickle.loads(pickle.dumps(echo)) is echo
    tests = [inspect.isfunction, inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction]
    for function in (coroutine, generator, stream, lambda: 0):
        assert [test(playhead.boundary(function)) for test in tests] == [test(function) for test in tests]


def test_the_caller_gets_the_very_object_that_was_returned_or_raised(sidecar):
    value, error = object(), ValueError("x")

    @playhead.boundary
    def fail():
        raise error

    with sidecar.recording():
        assert echo(value) is value
        with pytest.raises(ValueError) as caught:
            fail()
    assert caught.value is error


def test_arguments_are_stored_by_name_as_they_were_at_the_call(sidecar):
    @playhead.boundary(ignore=["db", "trace"])
    def add(items, db, missing=object(), **extra):  # noqa: B008
        items.append(2)

    with sidecar.recording():
        echo(1, 2, 3, value=4)
        add([1], threading.Lock(), trace=threading.Lock(), note="n")
    assert [step["arguments"] for step in sidecar.steps] == [
        {"value": 1, "times": 2, "rest": [3], "loud": False, "extra": {"value": 4}},
        {"items": [1], "extra": {"note": "n"}},
    ]
    assert not any("lost" in step for step in sidecar.steps)


def test_methods_are_named_after_their_class_or_instance_and_stored_with_its_state(sidecar):
    with sidecar.recording():
        results = Shelf("faq").search("q"), Shelf("law").search("q"), Shelf.make(1), Shelf("").drop("a")
    assert results == (["faq", "q"], ["law", "q"], ["Shelf", 1], "a")
    for step in sidecar.steps[:3]:
        del step["arguments"]["$objects"]
    assert [(step["name"], step["kind"], step["arguments"], step["mutates"]) for step in sidecar.steps] == [
        ("faq.search", "retrieval", {"query": "q", "$self": {"$type": "Shelf", "collection": "faq"}}, False),
        ("law.search", "retrieval", {"query": "q", "$self": {"$type": "Shelf", "collection": "law"}}, False),
        ("Shelf.make", "tool", {"size": 1, "$self": {"$type": "Shelf"}}, False),
        ("Shelf.drop", "tool", {"name": "a"}, True),
    ]
    assert Shelf.search in decorator.find_boundaries("law.search")
    assert decorator.find_boundaries("Shelf.drop") == [Shelf.drop]


def test_wrong_arguments_raise_the_functions_own_error_and_make_no_step(sidecar):
    with sidecar.replaying(), pytest.raises(TypeError, match=r"echo\(\) missing 1 required positional argument"):
        echo()
    assert sidecar.asked == []


def test_a_decorator_that_supplies_arguments_gives_no_way_round_a_replay(sidecar):
    def pay(db, amount):
        pytest.fail("the body ran")

    supplied = playhead.boundary(functools.wraps(pay)(lambda amount: pay("db", amount)))
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss):
        supplied(5)


@pytest.mark.parametrize(
    ("declare", "complaint"),
    [
        (lambda: playhead.boundary(len, kind="tools"), "one of llm, tool"),
        (lambda: playhead.boundary(lambda db: 0, ignore="bd"), "names bd, but the parameters are db"),
        (lambda: playhead.boundary("search"), "by keyword"),
        (lambda: playhead.boundary(Shelf), "not a class"),
    ],
)
def test_a_mistaken_declaration_is_refused_at_once(declare, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        declare()


def test_a_replay_gives_values_and_exceptions_without_running_the_body(sidecar):
    ran = []

    @playhead.boundary
    def price(item):
        ran.append(item)
        return {"tea": (Decimal("1.50"), b"\xff")}[item]

    for mode in (sidecar.recording, sidecar.replaying):
        with mode():
            assert playhead.replaying() == (mode == sidecar.replaying)
            assert price("tea") == (Decimal("1.50"), b"\xff")
            with pytest.raises(KeyError, match="gin"):
                price("gin")
    assert ran == ["tea", "gin"]


def test_a_live_step_has_sent_its_end_before_it_returns(sidecar):
    sidecar.verdicts["echo"] = {"verdict": "run"}
    with sidecar.replaying():
        assert echo(7) == 7
        assert [(end["id"], end["returned"]) for end in sidecar.of_kind("end")] == [(sidecar.asked[0]["id"], 7)]


def test_a_stop_verdict_ends_an_attached_replay(sidecar):
    sidecar.verdicts["echo"] = {"verdict": "stop"}
    with sidecar.replaying(), pytest.raises(playhead.ReplayEnded):
        echo(1)


@pytest.mark.parametrize(
    "verdict", [{"verdict": "serve", "returned": {"$type": "nowhere:Thing", "a": 1}}, {"verdict": "improvise"}]
)
def test_a_verdict_that_cannot_be_carried_out_is_reported_as_a_miss(sidecar, verdict):
    sidecar.verdicts["echo"] = verdict
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss) as caught:
        echo(1)
    assert [miss["message"] for miss in sidecar.of_kind("miss")] == [str(caught.value)]


@pytest.mark.parametrize(("make", "reason"), [(threading.Lock, "lock"), (lambda: iter([1]), "an iterator")])
def test_a_result_that_cannot_be_encoded_warns_once_and_refuses_to_replay(sidecar, caplog, make, reason):
    opaque = playhead.boundary(lambda: make(), name="opaque")
    with sidecar.recording():
        assert opaque() and opaque()
    assert len(caplog.messages) == 1 and reason in caplog.text
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss, match=reason):
        opaque()


def test_coroutines_ask_at_the_same_time_and_leave_the_loop_free(sidecar):
    everyone = threading.Barrier(40, timeout=20)

    @playhead.boundary
    async def wait(number): ...

    def once_all_have_asked(begin):
        everyone.wait()
        return {"verdict": "serve", "returned": begin["arguments"]["number"]}

    async def main():
        return await asyncio.gather(*map(wait, range(40)))

    sidecar.verdicts["wait"] = once_all_have_asked
    with sidecar.replaying():
        assert asyncio.run(main()) == list(range(40))


def test_a_call_that_timed_out_times_out_again_and_misses_if_nobody_gives_up(sidecar, monkeypatch):
    @playhead.boundary
    async def stall():
        await asyncio.Event().wait()

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(stall(), 0.05)

    for mode in (sidecar.recording, sidecar.replaying):
        with mode():
            asyncio.run(main())
    assert sidecar.steps[0]["error"]["kind"] == "abandoned"
    monkeypatch.setattr(served, "CANCEL_TIMEOUT_S", 0)
    with sidecar.replaying(), pytest.raises(playhead.ReplayMiss, match="cancelled"):
        asyncio.run(stall())


def test_a_frozen_clock_does_not_move_a_steps_time(sidecar, monkeypatch):
    before = time.time()
    with sidecar.recording(), monkeypatch.context() as frozen:
        frozen.setattr(time, "time", lambda: 0.0)
        echo(1)
    assert sidecar.steps[0]["time"] >= before
