"""What Playhead records: runs, their steps, and how each step turned out.

Times named `started` and `ended` are seconds since the epoch. Times named `at` are seconds since the step started.
Header names, header values and request targets are the wire's bytes read as Latin-1, so nothing is lost.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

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


class Kind(StrEnum):
    LLM = "llm"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    MEMORY = "memory"
    HTTP = "http"
    INBOUND = "inbound"
    STATE = "state"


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
class Run:
    id: str
    name: str
    started: float
    status: Status = Status.RECORDING
    ended: float | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    pins: Mapping[str, Json] = field(default_factory=dict)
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
