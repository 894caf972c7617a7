"""Outcomes that the user supplies in place of recorded ones: `--stub` and `--fault`."""

import json
import re
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Item,
    Json,
    Outcome,
    Response,
    Step,
    Value,
    header,
)
from playhead_proxy.text import decode_text
from playhead_proxy.wire import tagged
from playhead_proxy.wire.bodies import BODY_LIMIT

_FAULTS = "a status such as 503, timeout, reset, cut, cut:CHUNKS, or raise:TYPE[:MESSAGE]"

_FAULT = re.compile(
    r"(?:status[:=])?(?P<status>[2-5]\d\d)|(?P<word>timeout|reset|cut)(?::(?P<number>\d{1,6}))?"
    r"|(?:(?:raise|exception)(?::|$)|(?=[\w.]*[A-Z]))(?P<type>[A-Za-z_][\w.]*)?(?::(?P<message>.*))?",
    re.DOTALL,
)
_TIMEOUT_FAULT_S = 50.0
"""With the grace that a stalled client gets, this makes a minute, which is longer than most clients' timeouts."""


@dataclass(frozen=True, slots=True)
class Stub:
    data: bytes

    @classmethod
    def read(cls, file: Path) -> "Stub":
        try:
            with file.open("rb") as opened:
                data = opened.read(BODY_LIMIT + 1)
        except OSError as error:
            raise PlayheadError(f"cannot read the stub {file}: {error.strerror}") from None
        if len(data) > BODY_LIMIT:
            raise PlayheadError(f"the stub {file} is larger than the limit of {BODY_LIMIT >> 20} MiB")
        if file.suffix.lower() == ".json":
            try:
                data = (text := decode_text(data)).encode()
                json.loads(text)
            except (ValueError, RecursionError) as error:
                raise PlayheadError(f"the stub {file} is not JSON: {error}") from None
        return cls(data)

    def outcome(self, step: Step, recorded: Step | None) -> Outcome:
        was = recorded.outcome.result if recorded and recorded.outcome else None
        is_json, value = self._value()
        if isinstance(step.input, Call):
            return Outcome(step.started, _in_place_of(was if isinstance(was, Value) else Value(), value))
        # An object with a status and a body or headers describes the whole reply. Anything else is its body.
        if isinstance(value, dict) and value.keys() <= {"status", "headers", "body"}:
            status, headers = value.get("status"), value.get("headers")
            if type(status) is int and 200 <= status <= 599 and ("body" in value or isinstance(headers, dict)):
                return _reply(step, status, value.get("body", ""), headers if isinstance(headers, dict) else {})
        media = header(was.headers, "content-type") if isinstance(was, Response) and not is_json else ""
        return _reply(step, 200, self.data, {"content-type": "application/json" if is_json else media or "text/plain"})

    def _value(self) -> tuple[bool, Json]:
        try:
            return True, json.loads(decode_text(self.data))
        except (ValueError, RecursionError):
            return False, self.data.decode("utf-8-sig", errors="replace")


def _in_place_of(was: Value, stub: Json) -> Value:
    """A stub replaces a call's result, and leaves what the call did to its arguments and its instance."""
    changed = {"changes": changes} if (changes := tagged.changes_in(was.changed)) else None
    if was.items is None:
        return Value(tagged.typed_like(stub, was.returned), None, changed)
    items = tagged.typed_like(stub if isinstance(stub, list) else [stub], [each.value for each in was.items])
    assert isinstance(items, list)
    return Value(None, tuple(Item(0, each) for each in items), changed)


@dataclass(frozen=True, slots=True)
class Fault:
    text: str
    status: int = 0
    word: str = ""
    number: int | None = None
    exception: str = ""
    message: str = ""

    @classmethod
    def parse(cls, text: str) -> "Fault":
        found = _FAULT.fullmatch(text)
        if not text or not found:
            raise PlayheadError(f"{text!r} is not a fault. A fault is {_FAULTS}")
        if found["status"]:
            return cls(text, status=int(found["status"]))
        if found["word"]:
            return cls(text, word=found["word"], number=int(found["number"]) if found["number"] else None)
        return cls(text, exception=found["type"] or "RuntimeError", message=found["message"] or "")

    def fits(self, step: Step) -> bool:
        """A boundary has no status, and a request cannot raise."""
        return not (self.status if isinstance(step.input, Call) else self.exception)

    def outcome(self, step: Step, recorded: Step | None) -> Outcome:
        was = recorded.outcome.result if recorded and recorded.outcome else None
        message = self.message or f"Playhead injected this fault: {self.text}"
        if isinstance(step.input, Call):
            name = self.exception or ("TimeoutError" if self.word == "timeout" else "ConnectionResetError")
            failure = Failure(FailureKind.EXCEPTION, f"{name}: {message}", {"type": name, "args": [message]})
            items = was.items if isinstance(was, Value) else None
            sent = None if items is None else Value(None, items[: self._kept(len(items))] if self.word == "cut" else ())
            return Outcome(step.started, sent, failure)
        if self.status:
            body: Json = {"error": {"message": message, "type": "playhead_fault"}, "message": message}
            # Clients that back off need not really wait.
            return _reply(step, self.status, body, {"retry-after-ms": "1"})
        if self.word == "timeout":
            seconds = self.number or _TIMEOUT_FAULT_S
            return Outcome(step.started + seconds, None, Failure(FailureKind.ABANDONED, message))
        if self.word == "cut" and isinstance(was, Response):
            return Outcome(step.started, self._cut(was), Failure(FailureKind.CUT, message))
        return Outcome(step.started, None, Failure(FailureKind.RESET, message))

    def _kept(self, pieces: int) -> int:
        return pieces // 2 if self.number is None else self.number

    def _cut(self, response: Response) -> Response:
        if response.status == 101:
            messages = response.messages[: self._kept(len(response.messages))]
            return replace(response, messages=messages, close=Close(0, False, 1006))
        chunks = response.chunks[: self._kept(len(response.chunks))]
        if self.number is None and len(response.chunks) == 1:
            chunks = (Chunk(0, response.body[: len(response.body) // 2]),)
        return replace(response, chunks=chunks, verbatim=None)


def _reply(step: Step, status: int, body: bytes | Json, headers: dict[str, Json]) -> Outcome:
    fields = {name.lower(): str(value) for name, value in headers.items()}
    if not isinstance(body, bytes | str):
        body, fields = json.dumps(body), {"content-type": "application/json", **fields}
    data = body.encode(errors="replace") if isinstance(body, str) else body
    fields |= {"content-length": str(len(data)), "x-playhead-outcome": "injected"}
    reason = HTTPStatus(status).phrase if status in HTTPStatus else ""
    return Outcome(step.started, Response(status, tuple(fields.items()), (Chunk(0, data),), reason))
