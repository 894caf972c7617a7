import enum
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

import pytest

from playhead._values import Undecodable, decode, decode_error, encode, encode_error
from tests.unit.sdk.values.mutation import mutants
from tests.unit.sdk.values.samples import VALUES, errors

calls = []


def trap(name):
    return lambda *arguments, **keywords: calls.append(name)


def planted(cls):
    for hook in (
        "__new__",
        "__init__",
        "__post_init__",
        "__setattr__",
        "__getattribute__",
        "__setstate__",
        "__reduce__",
    ):
        type.__setattr__(cls, hook, trap(hook))
    return cls


class Watching(type):
    __call__ = trap("metaclass __call__")
    __getattr__ = trap("metaclass __getattr__")


@planted
@dataclass
class Record:
    name: str

    def method(self): ...


@planted
class Pair(NamedTuple("Pair", [("left", int)])): ...


@planted
class Text(str, metaclass=Watching): ...


@planted
class Table(dict):
    __setitem__ = update = trap("__setitem__")


@planted
class Failure(Exception, metaclass=Watching):
    guarded = property(trap("getter"), trap("setter"))

    def retry(self): ...


@planted
class Ordinary(metaclass=Watching): ...


@dataclass
class Made:
    item: object = field(default_factory=trap("factory"))


@dataclass
class Temporary:
    __del__ = trap("__del__")


class Dying(Exception):
    __del__ = trap("__del__")


class Colour(enum.Enum):
    RED = 1
    _missing_ = classmethod(trap("_missing_"))


class Bits(enum.Flag):
    ONE = 1
    TWO = 2
    _missing_ = classmethod(trap("_missing_"))


class Lazy(ModuleType):
    __getattribute__ = trap("module __getattribute__")


def tagged(class_name, **fields):
    return {"$type": f"{__name__}:{class_name}", **fields}


def valued(tag, value, **more):
    return {"$type": tag, "$value": value, **{f"${key}": item for key, item in more.items()}}


def raised(name, **attributes):
    return valued("exception", {"type": name, "attributes": attributes})


ACCEPTED = [
    *(tagged("Record", name="a"), tagged("Pair", left=1), raised("Failure", code=1)),
    *(valued(f"{__name__}:{name}", value) for name, value in [("Text", "a"), ("Table", {"a": 1}), ("Bits", 3)]),
]
REFUSED = [
    *(tagged("Record", name="a", **{name: 1}) for name in ("method", "__class__", "__dict__", "other")),
    *(tagged(name) for name in ("Ordinary", "Made", "Temporary", "trap", "Ordinary.missing", "sys.modules")),
    *(raised("Failure", **{name: 1}) for name in ("retry", "guarded", "with_traceback", "__class__", "__reduce__")),
    *(raised("Dying"), raised("lazy.Error"), raised("lazy:Error"), raised("this.Error")),
    *(raised("UnicodeDecodeError", object=5), raised("UnicodeDecodeError", object=encode(b"a"), start=-99, end=-98)),
    *(valued(tag, "x") for tag in ("os:system", "builtins:eval", "builtins:type", "this:s", "lazy:Thing", "pickle")),
    *(valued(f"{__name__}:Colour", 2), valued(f"{__name__}:Pair", encode((1, 2, 3)))),
    *(valued("defaultdict", {}, factory="exit"), valued("namespace", {"__deepcopy__": 1})),
    *(valued("decimal", "1e999999999"), valued("fraction", "1e999999999"), valued("range", [0, 10**30, 1])),
    *(valued("bytes", 10**12), valued("bytearray", 10**12), valued("bytes", "!!", encoding="base64")),
    valued("datetime", "2026-01-01T00:00:00", zone="../../etc/passwd"),
    valued("set", [number * sys.hash_info.modulus for number in range(2000)]),
]


@pytest.fixture(autouse=True)
def no_calls_yet():
    calls.clear()


@pytest.mark.parametrize("data", ACCEPTED, ids=lambda data: data["$type"])
def test_an_instance_is_built_without_any_of_its_code(data):
    built = type(decode(data))
    assert calls == []
    assert built in (Record, Pair, Failure, Text, Table, Bits)


@pytest.mark.parametrize("data", REFUSED, ids=lambda data: data["$type"])
def test_hostile_data_is_refused_before_anything_runs(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "lazy", Lazy("lazy"))
    with pytest.raises(Undecodable):
        decode(data)
    assert calls == []
    assert "this" not in sys.modules


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: valued("tuple", [inner])])
def test_endless_nesting_is_refused(wrap):
    data = 0
    for _ in range(5000):
        data = wrap(data)
    with pytest.raises(Undecodable, match="deep"):
        decode(data)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_data_raises_nothing_but_undecodable_and_builds_nothing_through_its_class(seed):
    originals = [*(encode(value) for value in VALUES), *ACCEPTED]
    refused = 0
    for data in mutants(originals, seed, 1500):
        try:
            decode(data)
        except Undecodable:
            refused += 1
    for data in mutants([encode_error(error) for error in errors()], seed, 300):
        with suppress(Undecodable):
            assert issubclass(type(decode_error(data)), BaseException)
    assert 300 < refused < 1400
    assert calls == []
