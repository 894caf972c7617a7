"""Classes and values of every supported kind that needs no third-party package."""

import builtins
import enum
import json
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import InitVar, dataclass, field
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

from playhead._values import decode, decode_error, encode, encode_error

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Money:
    amount: Decimal
    currency: str = "EUR"


@dataclass
class Box(Generic[T]):
    content: T


@dataclass
class Order(Box[str]):
    limit: ClassVar[int] = 5
    price: InitVar[int] = 0
    total: int = field(init=False)
    status: str = field(init=False, default="open")

    def __post_init__(self, price: int) -> None:
        self.total = price * 2


class Point(NamedTuple):
    x: object
    y: object = 0


class Side(str, enum.Enum):
    BUY = "buy"
    SELL = "sell"


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    RUN = 4


class Mode(enum.IntFlag):
    FAST = 1


class UserId(str):
    def __str__(self) -> str:
        return "hidden"


class Cents(int): ...


class Rows(list): ...


class Row(dict): ...


class Declined(Exception):
    def __init__(self, order: str, *, code: int) -> None:
        super().__init__(f"{order} was declined")
        self.code = code


HASHABLE = [
    *(None, True, 0, -7, 2**70, 2**3000, 1.5, -0.0, float("inf"), float("-inf"), complex(1, -0.0)),
    *("", "text", "é😀", "$type", "$value", "$ref", "a\ud800b\udfff", "\ud83d\ude00", b"", b"caf\xc3\xa9", b"\xff\x00"),
    *(Decimal("1.50"), Decimal("-1E+30"), Fraction(-1, 3), UUID(int=5), range(1, 10, 3), (), (1, "a"), frozenset({1})),
    *(date(2026, 3, 1), time(1, 2, 3, 4), time(1, tzinfo=timezone.utc), datetime(2026, 3, 1, 12, 30, 0, 5)),
    datetime(2026, 3, 1, tzinfo=timezone(timedelta(hours=-5), "EST")),
    *(datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=fold) for fold in (0, 1)),
    *(timedelta(0), timedelta(microseconds=-1), timedelta.max, timedelta.min),
    *(Path("a/b"), Path("\udcff"), PurePosixPath("/a"), PureWindowsPath("C:/a")),
    *(Money(Decimal(3)), Point(1, (2,)), Side.BUY, Access.READ | Access.RUN, Access(0), Mode(9), UserId("u"), Cents(5)),
]
VALUES = [
    *HASHABLE,
    *(float("nan"), Decimal("NaN"), bytearray(b"a"), {1, 2}, {1: "a", "b": 2, (1, 2): None}, {"$ref": "#/a"}),
    *(
        {"$type": "decimal", "$value": "1"},
        {"\ud800": 1},
        OrderedDict(b=1, a=2),
        Counter("aab"),
        deque([1], 3),
        deque(),
    ),
    *(defaultdict(list, a=[1]), defaultdict(None), SimpleNamespace(a=(1,)), Box[int](1), Order("a", 3)),
    *(Rows([1, (2,)]), Row(a=1), [ValueError("as a value")]),
]


def errors() -> list[BaseException]:
    found = [
        *(ValueError(), ValueError("x", 2), KeyError("k"), SystemExit(3), StopIteration(5), Declined("o-1", code=402)),
        *(OSError(2, "No such file", "a", None, "b"), OSError("plain"), TimeoutError(), ValueError("\ud800")),
        *(UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), UnicodeEncodeError("ascii", "é", 0, 1, "bad")),
        *(json.JSONDecodeError("Expecting value", "{x", 1), SyntaxError("bad", ("f.py", 1, 2, "x ="))),
        ImportError("no", name="module"),
    ]
    if sys.version_info >= (3, 11):
        found.append(builtins.ExceptionGroup("two", [KeyError(1), Declined("o-2", code=1)]))
    return found


def random_value(chance: random.Random, depth: int = 4) -> object:
    if not depth or chance.random() < 0.2:
        return chance.choice(
            [chance.choice(VALUES), chance.randbytes(3), chance.random(), chr(chance.randrange(2**16))]
        )
    items = [random_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    pairs = [(chance.choice(HASHABLE), item) for item in items]
    return chance.choice([items, tuple(items), deque(items), dict(pairs), OrderedDict(pairs), Box(items), Point(items)])


def wire(data: object) -> Any:
    return json.loads(json.dumps(data, allow_nan=False, ensure_ascii=False).encode())


def replayed(value: object) -> Any:
    return decode(wire(encode(value)))


def reraised(error: BaseException) -> Any:
    return decode_error(wire(encode_error(error)))
