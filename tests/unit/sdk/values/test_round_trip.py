import os
import random
import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timezone
from decimal import Decimal
from functools import cached_property

import pytest

from playhead._values import Undecodable, Unencodable, decode, encode, register_codec
from tests.unit.sdk.values.samples import VALUES, Box, Money, Order, Point, Side, UserId, random_value, replayed


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_itself(value):
    back = replayed(value)
    assert type(back) is type(value)
    assert repr(back) == repr(value)


@pytest.mark.parametrize("seed", range(5))
def test_any_nesting_of_values_comes_back_and_is_not_changed(seed):
    chance = random.Random(seed)
    for _ in range(100):
        value = random_value(chance)
        before = repr(value)
        assert repr(replayed(value)) == before == repr(value)


def test_plain_json_is_an_independent_copy():
    value = {"rows": [{"a": 1}]}
    encoded = encode(value)
    value["rows"][0]["a"] = 2
    assert encoded == {"rows": [{"a": 1}]}


def test_text_times_and_names_stay_where_redaction_and_matching_look():
    assert encode(b"key") == {"$type": "bytes", "$value": "key"}
    assert encode(datetime(2026, 1, 2, tzinfo=timezone.utc))["$value"] == "2026-01-02T00:00:00+00:00"
    assert encode({1: 2, "password": "x"})["$value"] == [[1, 2], {"password": "x"}]
    assert encode(Point(1, 2)) == {"$type": "tests.unit.sdk.values.samples:Point", "x": 1, "y": 2}
    assert encode(OrderedDict(a=1, b=2)) != encode(OrderedDict(b=2, a=1))


def test_an_unsupported_value_is_named_with_its_place_and_the_remedy():
    with pytest.raises(Unencodable, match=r"_thread:lock at value\['a'\]\[1\]\.content:.*register_codec.*ignore="):
        encode({"a": [0, Box(threading.Lock())]})


def test_an_iterator_is_refused_and_not_consumed():
    items = iter([1, 2])
    with pytest.raises(Unencodable):
        encode(items)
    assert list(items) == [1, 2]


@pytest.mark.parametrize("value", [len, int, defaultdict(lambda: 1), os.stat("."), Decimal("1e999999"), range(2**40)])
def test_what_would_not_come_back_is_refused(value):
    with pytest.raises(Unencodable):
        encode(value)


@pytest.mark.parametrize("value", [UserId("u"), Box(1)])
def test_state_outside_the_declared_fields_is_not_silently_lost(value):
    value.note = "kept nowhere"
    with pytest.raises(Unencodable, match="note is not a declared field"):
        encode(value)


def test_a_cycle_is_refused():
    items, box = [], Box(None)
    items += [items, items]
    box.content = box
    for value in (items, box):
        with pytest.raises(Unencodable, match="contains itself"):
            encode(value)


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {1: inner}, lambda inner: (inner,), Box])
def test_a_hundred_levels_come_back_and_one_more_is_refused(wrap):
    value = 0
    for _ in range(100):
        value = wrap(value)
    assert replayed(value) == value
    with pytest.raises(Unencodable, match="over 100 deep"):
        encode(wrap(value))


@dataclass
class Report:
    title: str
    pages: int = 1
    tags: list = field(default_factory=list)
    late: int = field(init=False, compare=False)

    @cached_property
    def loud(self):
        return self.title.upper()


def test_an_unset_field_stays_unset_and_a_cached_property_is_computed_again():
    report = Report("a")
    assert report.loud == "A"
    back = replayed(report)
    assert (back, back.loud, hasattr(back, "late")) == (report, "A", False)


def test_fields_that_init_does_not_take_keep_their_recorded_values():
    order = Order("a", 3)
    order.total = 99
    assert (replayed(order).total, replayed(order).status) == (99, "open")


def test_a_class_may_gain_a_field_with_a_default():
    old = {key: item for key, item in encode(Report("a")).items() if key not in ("pages", "tags")}
    assert decode(old) == Report("a")
    assert decode({"$type": "old:Point", "x": 1}) == Point(1, 0)


def test_any_other_change_of_fields_is_named():
    with pytest.raises(Undecodable, match="fields changed: amount was not recorded"):
        decode({"$type": encode(Money(1))["$type"]})
    with pytest.raises(Undecodable, match="fields changed: the class has no colour"):
        decode({**encode(Money(1)), "colour": 1})
    with pytest.raises(Undecodable, match="members changed: it has no HOLD"):
        decode({**encode(Side.BUY), "$name": "HOLD"})


class Handle:
    def __init__(self, number):
        self.number = number


def test_a_codec_serves_its_class_and_its_subclasses():
    class Special(Handle): ...

    register_codec(Handle, lambda handle: (handle.number,), lambda numbers: Handle(*numbers))
    assert replayed(Box(Special(Decimal(4)))).content.number == Decimal(4)
    assert decode({**encode(Handle(1)), "$type": "elsewhere:Handle"}).number == 1
    with pytest.raises(Undecodable, match="its codec raised TypeError"):
        decode({**encode(Handle(1)), "$value": 5})
    with pytest.raises(Undecodable, match="codec is not registered"):
        decode({**encode(Handle(1)), "$type": "unknown"})


def test_a_codec_comes_before_the_built_in_form_and_owns_its_name():
    @dataclass
    class Celsius:
        degrees: int

    assert "degrees" in encode(Celsius(1))
    register_codec(Celsius, lambda value: value.degrees, Celsius, name="celsius")
    assert encode(Celsius(1)) == {"$type": "celsius", "$value": 1, "$codec": True}
    with pytest.raises(ValueError, match="is taken"):
        register_codec(Box, str, Box, name="celsius")
    with pytest.raises(ValueError, match="plain JSON"):
        register_codec(str, str, str)
