import json
import threading
from contextlib import suppress
from datetime import datetime
from typing import Generic, TypeVar

import pytest

from playhead._values import Undecodable, decode, encode
from tests.unit.sdk.values.mutation import mutants
from tests.unit.sdk.values.samples import Side, replayed, reraised

pydantic = pytest.importorskip("pydantic")
version_2 = pytest.mark.skipif(pydantic.VERSION < "2", reason="needs pydantic 2")
T = TypeVar("T")


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]
    link: pydantic.HttpUrl = pydantic.Field("https://shop.test/a", validate_default=True)


@pytest.fixture(params=["pydantic", "pydantic.v1"])
def library(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def trade(library):
    class Trade(library.BaseModel, extra="allow"):
        side: Side
        lots: int = library.Field(alias="Lots")
        at: datetime = None
        tags: list = library.Field(default_factory=list)
        key: library.SecretStr = None
        _seen: int = library.PrivateAttr(0)
        _lock: object = library.PrivateAttr(default_factory=threading.Lock)

    Trade.__qualname__ = f"Trade{id(Trade)}"
    return Trade(side="buy", Lots=2, at="2026-01-01T00:00:00Z", venue=("x",), **{"$schema": 1})


def test_a_model_keeps_its_fields_extras_private_state_and_what_was_set(trade):
    trade._seen = 4
    back = replayed(trade)
    dump = "model_dump" if hasattr(trade, "model_dump") else "dict"
    assert (type(back), back._seen, back.side) == (type(trade), 4, Side.BUY)
    for options in ({}, {"exclude_unset": True, "by_alias": True}):
        assert getattr(back, dump)(**options) == getattr(trade, dump)(**options)


def test_nothing_is_validated_again(trade):
    trade.lots = "not a number"
    assert replayed(trade).lots == "not a number"


def test_a_secret_is_not_stored(library, trade):
    trade.key = library.SecretStr("hunter2")
    assert "hunter2" not in json.dumps(encode(trade))
    assert replayed(trade).key == library.SecretStr("**********")


def test_a_model_may_gain_a_field_with_a_default_but_no_other(trade):
    data = encode(trade)
    del data["tags"]
    assert decode(data).tags == []
    del data["lots"]
    with pytest.raises(Undecodable, match="lots was not recorded"):
        decode(data)


@pytest.mark.parametrize("more", [{"__class__": 1}, {"$private": {"copy": 1}}, {"$private": {"_iter": 1}}])
def test_a_model_takes_no_attribute_that_hides_a_method(trade, more):
    with pytest.raises(Undecodable):
        decode({**encode(trade), **more})


def test_a_damaged_model_raises_nothing_but_undecodable(trade):
    built = []
    for data in mutants([encode(trade)], 0, 200):
        with suppress(Undecodable):
            built.append(decode(data))
    assert 0 < len(built) < 200


@version_2
def test_root_and_generic_models_and_urls_come_back():
    for value in (pydantic.RootModel[list[int]]([1]), Page[int](items=[1]), Page[Page[int]](items=[{"items": []}])):
        assert (type(replayed(value)), replayed(value)) == (type(value), value)
    data = encode(Page[int](items=[]))
    assert type(decode({**data, "$type": data["$type"].replace("[int]", "[bytes]")})) is Page


@version_2
@pytest.mark.parametrize("hide", [False, True])
@pytest.mark.parametrize("given", [{"size": 0, "name": "x", "rows": 1}, '{"rows": 1, "name": "custom"}', "{"])
def test_a_validation_error_reads_the_same(given, hide):
    from pydantic_core import PydanticCustomError

    class Form(pydantic.BaseModel, hide_input_in_errors=hide):
        size: int = pydantic.Field(gt=0)
        name: str
        rows: list

        @pydantic.field_validator("name")
        @classmethod
        def refuse(cls, name):
            raise PydanticCustomError("taken", "{n} is taken", {"n": 1}) if name == "custom" else ValueError("no")

    with pytest.raises(pydantic.ValidationError) as caught:
        Form.model_validate_json(given) if isinstance(given, str) else Form.model_validate(given)
    back = reraised(caught.value)
    assert (type(back), str(back)) == (pydantic.ValidationError, str(caught.value))
