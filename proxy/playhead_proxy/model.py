"""What Playhead records: runs, their steps, and how each step turned out.

Times named `started` and `ended` are seconds since the epoch. Times named `at` are seconds since the step started.
Header names, header values and request targets are the wire's bytes read as Latin-1, so nothing is lost.
"""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, overload

from playhead._kinds import Kind as Kind

type Json = bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None
type Headers = tuple[tuple[str, str], ...]

DEFAULT_PORTS = {"http": 80, "https": 443}


def new_id() -> str:
    return secrets.token_hex(8)


def header(headers: Headers, name: str) -> str:
    """The value of the header with this lower-case name, repeats joined by commas; empty if there is none."""
    return ", ".join(value for key, value in headers if key.lower() == name)


def without(headers: Headers, *names: str) -> Headers:
    return tuple(pair for pair in headers if pair[0].lower() not in names)


def media_type(headers: Headers) -> str:
    return header(headers, "content-type").partition(";")[0].strip().lower()


@dataclass(frozen=True, slots=True)
class Request:
    """The input of an HTTP step. The headers are as they were sent; the body has its content coding undone."""

    method: str
    scheme: str
    host: str
    port: int
    target: str
    headers: Headers = ()
    body: bytes = b""
    http_version: str = "HTTP/1.1"

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS.get(self.scheme) else f"{host}:{self.port}"

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"

    @property
    def is_websocket(self) -> bool:
        return header(self.headers, "upgrade").lower() == "websocket"


@dataclass(frozen=True, slots=True)
class Call:
    """The input of a step inside the agent: its arguments by parameter name."""

    arguments: Mapping[str, Json]


@dataclass(frozen=True, slots=True)
class Chunk:
    at: float
    data: bytes


@dataclass(frozen=True, slots=True)
class Message:
    """One whole WebSocket message."""

    at: float
    from_client: bool
    is_text: bool
    data: bytes


@dataclass(frozen=True, slots=True)
class Close:
    """How a WebSocket was closed. Code 1006 means that the connection ended with no closing frame."""

    at: float
    from_client: bool
    code: int
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Response:
    """What an origin sent, as far as it got. The headers are as they were sent, even if the body has been redacted."""

    status: int
    headers: Headers = ()
    chunks: tuple[Chunk, ...] = ()
    reason: str = ""
    at: float = 0.0
    coding: str = ""
    """The Content-Encoding that was undone to get `chunks`. Empty if they are the bytes on the wire."""
    verbatim: bytes | None = None
    """The compressed body itself, kept for a client that would notice if it were compressed anew."""
    trailers: Headers = ()
    messages: tuple[Message, ...] = ()
    close: Close | None = None
    http_version: str = "HTTP/1.1"

    @property
    def body(self) -> bytes:
        return b"".join(chunk.data for chunk in self.chunks)


@dataclass(frozen=True, slots=True)
class Item:
    at: float
    value: Json


@dataclass(frozen=True, slots=True)
class Value:
    """What a call inside the agent returned and, if it was a generator, what it yielded first."""

    returned: Json = None
    items: tuple[Item, ...] | None = None
    changed: Json = None
    """What the call did to its arguments and its instance, for the SDK to do again."""


class FailureKind(StrEnum):
    UNREACHABLE = "unreachable"
    """No connection to the origin could be made."""
    RESET = "reset"
    """The origin hung up before it answered."""
    CUT = "cut"
    """The origin hung up in the middle of its answer."""
    ABANDONED = "abandoned"
    """The caller stopped listening."""
    OPEN = "open"
    """The step was still going when the recording stopped."""
    EXCEPTION = "exception"
    """A call inside the agent raised."""
    LOST = "lost"
    """The step happened, but Playhead could not keep it. It cannot be replayed."""


@dataclass(frozen=True, slots=True)
class Failure:
    kind: FailureKind
    message: str = ""
    detail: Json = None


@dataclass(frozen=True, slots=True)
class Outcome:
    """A result, a failure, or both: a stream that was cut has the part that arrived."""

    ended: float
    result: Response | Value | None = None
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One crossing of a boundary.

    A step is written twice: when it begins, with no outcome, and when it ends. Its producer mints the id, so a child
    can name its parent before the parent has been stored. A step that still has no outcome was lost to a crash.
    """

    id: str
    kind: Kind
    name: str
    started: float
    input: Request | Call
    outcome: Outcome | None = None
    parent: str | None = None
    mutates: bool = False

    @property
    def output(self) -> Response | Value | None:
        """The result, unless it is that of a call which raised at once, and so holds only what the call changed."""
        result = self.outcome.result if self.outcome else None
        has_raised = isinstance(result, Value) and result.items is None and self.outcome and self.outcome.failure
        return None if has_raised else result

    @property
    def response(self) -> Response | None:
        """None for a call inside the agent, and for a request that got no reply."""
        return self.outcome.result if self.outcome and isinstance(self.outcome.result, Response) else None


class Status(StrEnum):
    RECORDING = "recording"
    COMPLETE = "complete"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True)
class Note:
    """Something learnt about a run that is not a step, such as a gap or traffic that could not be recorded."""

    kind: str
    data: Mapping[str, Json]


@dataclass(frozen=True, slots=True)
class ModelPin:
    """A model that a run asked for, and the one that answered. What the call did not say is empty."""

    provider: str
    asked: str
    served: str
    fingerprint: str


@dataclass(frozen=True, slots=True)
class Pins:
    """What a run depended on, and how it was recorded. A pin that has its default is absent, and is not stored.

    Each pin is stored under its field's name. Code that must cover every pin, as redaction must, uses `to_stored`.
    The types can be trusted, but the values may come from a stranger's file.
    """

    command: tuple[str, ...] | None = None
    """The agent's command, redacted. Playhead never runs it."""
    cwd: str | None = None
    """The folder in which the command ran."""
    home: str | None = None
    """The user's home folder."""
    temp: str | None = None
    """The folder for temporary files."""
    platform: str | None = None
    """The operating system and the kind of processor."""
    playhead: str | None = None
    """The version of Playhead that recorded."""
    hash_seed: int | None = None
    """The agent's PYTHONHASHSEED."""
    random_seed: int | None = None
    """The seed of Python's `random` and Node's `Math.random`."""
    timezone: str | None = None
    """The time zone, as a value for TZ."""
    utc_offset: int | None = None
    """Seconds east of UTC, for a machine that does not know the time zone."""
    credentials: Mapping[str, str] | None = None
    """Each secret environment variable, with the dummy value to give it in replay."""
    commit: str | None = None
    """The git commit that was checked out."""
    dirty: bool | None = None
    """Whether tracked files differed from that commit."""
    python: str | None = None
    """The version of the agent's Python."""
    packages: tuple[str, ...] | None = None
    """Its packages as `name==version`. In a mapping, one called `secret` would be redacted."""
    node: str | None = None
    """The version of the agent's Node."""
    boundaries: tuple[str, ...] | None = None
    """The values of `--boundary`."""
    unseeded: bool = False
    """Whether the test's own process chose its hash seed at random."""
    teardown_started: float | None = None
    """When the test's teardown began."""
    clock_shift: float | None = None
    """Seconds that were added to the agent's clock in the replay that this run saves."""
    sidecar: bool = False
    """Whether a sidecar recorded the run, and so saw nothing of the agent's process."""
    prelude: str | None = None
    """For a block, the id of its command's outer run. It is empty for a sidecar's block, and then stored as null."""
    process_started: float | None = None
    """For a run that is one part of a process's life, when that process is taken to have started."""
    ambient: bool = False
    """Whether the run holds the traffic that belonged to no one execution."""
    partial: bool = False
    """Whether the run replays as it would with `--partial`."""
    neighbours: tuple[str, ...] | None = None
    """The ids of the ambient runs in which a sidecar may have put more of this run's traffic."""
    imported: str | None = None
    """The format of the foreign file that the run was read from."""
    models: tuple[ModelPin, ...] | None = None
    """The models that the run called."""
    eval: str | None = None
    """For a trial, the key of its series."""
    extra: Mapping[str, Json] = field(default_factory=dict)
    """The agent's own pins, unknown ones, and the original of any pin that its field could not hold as it was."""
    order: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The names in the order in which they were stored, which is the order in which they are shown."""

    @property
    def is_block(self) -> bool:
        return self.prelude is not None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Json]) -> "Pins":
        """Takes any values. A field gets what is usable in its pin, and `to_stored` gives back the whole."""
        known, extra = {}, dict(stored)
        for name in stored.keys() & _ABSENT.keys():
            known[name] = value = _read_pin(name, stored[name])
            if value is not _ABSENT[name] and _stored_pin(name, value) == stored[name]:
                del extra[name]
        return cls(**known, extra=extra, order=tuple(stored))

    def to_stored(self) -> dict[str, Json]:
        pins = {
            name: _stored_pin(name, value)
            for name, absent in _ABSENT.items()
            if (value := getattr(self, name)) is not absent
        }
        for name, original in self.extra.items():
            # An original is out of date once its field has been replaced.
            if name not in _ABSENT or _read_pin(name, original) == getattr(self, name):
                pins[name] = original
        return {name: pins[name] for name in self.order if name in pins} | pins

    def __or__(self, newer: "Pins") -> "Pins":
        """The pins of both. The newer ones win, and those that are new come last."""
        return Pins.from_stored(self.to_stored() | newer.to_stored())


_ABSENT = {each.name: each.default for each in fields(Pins) if each.name not in ("extra", "order")}
_MODEL_KEYS = [each.name for each in fields(ModelPin)]


def _read_pin(name: str, stored: Json) -> Any:
    """The value for the field of this name. A collection keeps its entries that have the right type."""
    items = stored if isinstance(stored, list | tuple) else ()
    match name:
        case "hash_seed" | "random_seed" | "utc_offset":
            return stored if type(stored) is int else None
        case "teardown_started" | "clock_shift" | "process_started":
            return stored if isinstance(stored, float) else None
        case "unseeded" | "sidecar" | "ambient" | "partial":
            return stored is True
        case "dirty":
            return stored if isinstance(stored, bool) else None
        case "prelude":
            return _text(stored)
        case "command":  # With a word left out, it would be another command.
            return tuple(items) if all(isinstance(word, str) for word in items) else ()
        case "packages" | "boundaries" | "neighbours":
            return tuple([each for each in items if isinstance(each, str)])
        case "credentials":
            pairs = stored.items() if isinstance(stored, Mapping) else ()
            return {variable: dummy for variable, dummy in pairs if isinstance(dummy, str)}
        case "models":
            entries = (each for each in items if isinstance(each, Mapping))
            return tuple(ModelPin(*(_text(each.get(key)) for key in _MODEL_KEYS)) for each in entries)
    return stored if isinstance(stored, str) else None


def _stored_pin(name: str, value: Any) -> Json:
    stored: Json = list(value) if isinstance(value, tuple) else value
    if name == "models":
        return [{key: getattr(each, key) or None for key in _MODEL_KEYS} for each in value]
    return None if name == "prelude" and not value else stored


def _text(stored: Json) -> str:
    return stored if isinstance(stored, str) else ""


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    name: str
    started: float
    status: Status = Status.RECORDING
    ended: float | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    pins: Pins = field(default_factory=Pins)
    exit_code: int | None = None
    source: str | None = None
    """For a saved replay, the id of the run that was replayed."""
    step_count: int = 0
    """Kept by the store."""


@dataclass(frozen=True, slots=True)
class Recording:
    """A whole run. `steps` is in order of start and may be read from disk as it is indexed."""

    run: Run
    steps: Sequence[Step]
    notes: Sequence[Note] = ()

    def as_copy(self) -> "Recording":
        """A copy of a run that is still going will get no more steps, so it counts as interrupted."""
        if self.run.status is not Status.RECORDING:
            return self
        return replace(self, run=replace(self.run, status=Status.INTERRUPTED))


class LazySteps(Sequence[Step]):
    """Steps that are made when they are asked for, so that a long run is never in memory all at once."""

    def __init__(self, make: Callable[[int], Step], positions: Sequence[int]) -> None:
        self._make = make
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | Sequence[Step]:
        if isinstance(index, slice):
            return LazySteps(self._make, self._positions[index])
        return self._make(self._positions[index])

    def __iter__(self) -> Iterator[Step]:
        return map(self._make, self._positions)
