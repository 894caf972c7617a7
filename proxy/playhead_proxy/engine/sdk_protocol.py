"""The SDK's events, checked and made into the model's terms. docs/protocol.md has their JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from playhead_proxy.engine.steps import ID, Block
from playhead_proxy.model import Call, Failure, FailureKind, Item, Json, Kind, Outcome, Step, Value

_SDK_FAILURES = (FailureKind.EXCEPTION, FailureKind.ABANDONED, FailureKind.LOST)
_YEAR_9000 = 2e11


class BadEvent(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class Began:
    block: Block | None
    step: Step
    """It has an outcome already if an argument could not be encoded."""
    run_name: str = ""
    """What its process calls the run that it is in, outside any block."""


@dataclass(frozen=True, slots=True)
class Ended:
    id: str
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class RunBegan:
    block: Block
    time: float
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class RunEnded:
    block: Block
    time: float


@dataclass(frozen=True, slots=True)
class Pinned:
    block: Block | None
    pins: Mapping[str, Json]
    run_name: str = ""


@dataclass(frozen=True, slots=True)
class Missed:
    id: str
    message: str


@dataclass(frozen=True, slots=True)
class Secrets:
    """What a process was started with. It is learnt from, and never stored."""

    block: Block | None
    variables: Mapping[str, str] = field(repr=False)
    command: Sequence[str] = field(repr=False)
    run_name: str = ""


@dataclass(frozen=True, slots=True)
class Bye:
    pass


type Event = Began | Ended | RunBegan | RunEnded | Pinned | Missed | Secrets | Bye


def parse(data: object, run_name: str = "") -> Event:
    event = _Fields(data)
    match event.get("event", str):
        case "begin":
            return began(data, run_name)
        case "end":
            return Ended(event.id("id"), _outcome(event))
        case "run" if block := event.block():
            labels = {name: str(value) for name, value in event.get("labels", dict, {}).items()}
            return RunBegan(block, event.time(), labels)
        case "run-end" if block := event.block():
            return RunEnded(block, event.time())
        case "pin":
            return Pinned(event.block(), event.get("pins", dict), run_name)
        case "miss":
            return Missed(event.id("id"), event.get("message", str))
        case "secrets":
            variables, command = event.get("variables", dict, {}), event.get("command", list, [])
            if not all(isinstance(each, str) for each in (*variables.values(), *command)):
                raise BadEvent("`variables` and `command` hold only strings")
            return Secrets(event.block(), variables, command, run_name)
        case "bye":
            return Bye()
        case other:
            raise BadEvent(f"{other!r} is not an event, or lacks its run")


def began(data: object, run_name: str = "") -> Began:
    event = _Fields(data)
    if (kind := event.get("kind", str)) not in Kind:
        raise BadEvent(f"{kind!r} is not a kind; the kinds are {', '.join(Kind)}")
    started, lost = event.time(), event.get("lost", str, "")
    step = Step(
        event.id("id"),
        Kind(kind),
        event.get("name", str),
        started,
        Call(event.get("arguments", dict, {})),
        Outcome(started, None, Failure(FailureKind.LOST, lost)) if lost else None,
        event.id("parent") if event.get("parent", str, "") else None,
        event.get("mutates", bool, False) or kind == Kind.STATE,
    )
    return Began(event.block(), step, run_name)


def _outcome(event: "_Fields") -> Outcome:
    items = failure = None
    if (listed := event.get("items", list, None)) is not None:
        if not all(isinstance(each, list) and len(each) == 2 and _is_seconds(each[0]) for each in listed):
            raise BadEvent("each of `items` must be [SECONDS, VALUE]")
        items = tuple(Item(float(at), value) for at, value in listed)
    if error := event.get("error", dict, None):
        fields = _Fields(error)
        if (kind := fields.get("kind", str)) not in _SDK_FAILURES:
            raise BadEvent(f"an error's kind must be one of {', '.join(_SDK_FAILURES)}")
        failure = Failure(FailureKind(kind), fields.get("message", str, ""), error.get("detail"))
    changed = event.get("changed", dict, None)
    is_empty = failure and items is None and changed is None
    result = None if is_empty else Value(event.get("returned", object, None), items, changed)
    return Outcome(event.time(), result, failure)


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < _YEAR_9000


class _Fields:
    def __init__(self, data: object) -> None:
        if not isinstance(data, dict):
            raise BadEvent("an event must be an object")
        self._data = data

    def get(self, name: str, kind: type, default: object = ...) -> Any:
        value = self._data.get(name)
        if value is None and default is not ...:
            return default
        if not isinstance(value, kind):
            raise BadEvent(f"`{name}` is missing, or is not of type {kind.__name__}")
        return value

    def id(self, name: str) -> str:
        if not ID.fullmatch(value := self.get(name, str)):
            raise BadEvent(f"`{name}` must be 16 hex digits")
        return str(value)

    def time(self) -> float:
        if not _is_seconds(value := self._data.get("time")):
            raise BadEvent("`time` must be seconds since the epoch")
        return float(value)  # type: ignore[arg-type]

    def block(self) -> Block | None:
        run = self.get("run", dict, None)
        return None if run is None else Block(_Fields(run).id("id"), _Fields(run).get("name", str))
