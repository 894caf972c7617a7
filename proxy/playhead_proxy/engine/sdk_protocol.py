"""The events that the SDK sends, declared as they are on the wire. The manual's page on the protocol describes them."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from playhead_proxy.engine.steps import Block, Id
from playhead_proxy.model import Call, Failure, FailureKind, Item, Kind, Outcome, Step, Value

_YEAR_9000 = 2e11

Seconds = Annotated[float, Meta(gt=-_YEAR_9000, lt=_YEAR_9000)]


class BadEvent(ValueError):
    pass


class _Error(Struct):
    kind: Literal["exception", "abandoned", "lost"]
    message: str | None = None
    detail: Any = None


class _Event(Struct, tag_field="event", kw_only=True):
    seq: int | None = None
    block: Block | None = field(default=None, name="run")


class Began(_Event, tag="begin"):
    id: Id
    kind: Kind
    name: str
    time: Seconds
    arguments: dict[str, Any] | None = None
    parent: Annotated[str, Meta(pattern=r"^([0-9a-f]{16})?\Z")] | None = None
    mutates: bool | None = None
    lost: str | None = None

    @property
    def step(self) -> Step:
        """The step is not redacted yet. It has an outcome already if an argument could not be encoded."""
        outcome = Outcome(self.time, None, Failure(FailureKind.LOST, self.lost)) if self.lost else None
        given, mutates = Call(self.arguments or {}), self.mutates or self.kind is Kind.STATE
        return Step(self.id, self.kind, self.name, self.time, given, outcome, self.parent or None, mutates)


class Ended(_Event, tag="end"):
    id: Id
    time: Seconds
    returned: Any = None
    items: list[tuple[Seconds, Any]] | None = None
    changed: dict[str, Any] | None = None
    error: _Error | None = None

    @property
    def outcome(self) -> Outcome:
        error = self.error
        failure = Failure(FailureKind(error.kind), error.message or "", error.detail) if error else None
        if failure and self.returned is None and self.items is None and self.changed is None:
            return Outcome(self.time, None, failure)
        items = None if self.items is None else tuple(Item(*each) for each in self.items)
        return Outcome(self.time, Value(self.returned, items, self.changed), failure)


class RunBegan(_Event, tag="run"):
    block: Block = field(name="run")
    time: Seconds
    labels: dict[str, Any] | None = None


class RunEnded(_Event, tag="run-end"):
    block: Block = field(name="run")
    time: Seconds


class Pinned(_Event, tag="pin"):
    pins: dict[str, Any]


class Missed(_Event, tag="miss"):
    id: Id
    message: str


class Secrets(_Event, tag="secrets"):
    """What a process was started with. The redactor learns from it, and it is never stored."""

    variables: dict[str, str] | None = None
    command: list[str] | None = None

    def __repr__(self) -> str:
        return "Secrets(...)"


class Bye(_Event, tag="bye"):
    pass


Event = Began | Ended | RunBegan | RunEnded | Pinned | Missed | Secrets | Bye


class Batch(Struct):
    process: str
    events: list[Event]

    def __post_init__(self) -> None:
        if any(event.seq is None for event in self.events):
            raise ValueError("each event needs a whole number as its `seq`")


def parse[T: (Batch, Began)](data: object, expected: type[T]) -> T:
    """`data` comes from `json.loads`, since msgspec's own decoder refuses lone surrogates and NaN."""
    try:
        return msgspec.convert(data, expected)
    except ValueError as error:
        raise BadEvent(f"this is not an event of the SDK's protocol: {error}") from None
