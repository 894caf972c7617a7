"""A run as a tree of spans. Ids follow from the run's, so sending it twice gives one trace."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import unquote

from playhead_proxy.formats.otlp import attributes
from playhead_proxy.formats.otlp.attributes import LONGEST, SPAN_KIND, Attribute, as_json
from playhead_proxy.model import FailureKind, Recording, Request, Response, Run, Status, Step
from playhead_proxy.text import clip
from playhead_proxy.wire.dialects import decode
from playhead_proxy.wire.meaning import McpCall, ModelCall

type Attributes = Mapping[str, str | int | float | bool]

SCOPE = "playhead"

_INTERNAL, _CLIENT = 1, 3
_OK, _ERROR = 1, 2
# These say where the run was made, and nothing about what it did.
_LOCAL_PINS = ("cwd", "home", "temp", "credentials", "command", "packages")


@dataclass(frozen=True, slots=True)
class Span:
    trace_id: bytes
    id: bytes
    parent_id: bytes
    name: str
    kind: int
    start: int
    """In nanoseconds, as is `end`."""
    end: int
    attributes: Attributes
    error: str

    @property
    def status(self) -> int:
        return _ERROR if self.error else _OK


def resource(run: Run, environ: Mapping[str, str]) -> Attributes:
    named = environ.get("OTEL_SERVICE_NAME")
    given = pairs_in(environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    return _sendable({"service.name": run.name, **given, **({"service.name": named} if named else {})})


def pairs_in(variable: str) -> dict[str, str]:
    """OpenTelemetry's variables hold `key=value,key=value`, with the values percent-encoded."""
    pairs = (each.partition("=") for each in variable.split(","))
    return {key.strip(): unquote(value.strip()) for key, equals, value in pairs if equals}


def spans(recording: Recording) -> Iterator[Span]:
    """The root comes last, as it does from a live program."""
    run = recording.run
    trace, root = _id("trace", run.id)[:16], _id("run", run.id)[:8]
    ids = {step.id: _id("step", run.id, step.id)[:8] for step in recording.steps}
    start, end = run.started, max(run.started, run.ended or 0)
    conversation: dict[str, Attribute] = {}
    for index, step in enumerate(recording.steps, 1):
        call = decode(step)
        ended = max(step.started, step.outcome.ended if step.outcome else run.ended or 0)
        start, end = min(start, step.started), max(end, ended)
        if isinstance(call, ModelCall):
            asked = next((turn.text for turn in reversed(call.prompt.messages) if turn.role == "user"), "")
            conversation["input.value"] = conversation.get("input.value") or asked
            conversation["output.value"] = call.answer.text or conversation.get("output.value")
        yield Span(
            trace_id=trace,
            id=ids[step.id],
            parent_id=ids.get(step.parent or "", root),
            name=_text(call.tool if isinstance(call, McpCall) and call.tool else step.name),
            kind=_CLIENT if isinstance(step.input, Request) else _INTERNAL,
            start=_nanoseconds(step.started),
            end=_nanoseconds(ended),
            attributes=_sendable({**attributes.of_step(step, call), "playhead.step": index}),
            error=_text(_error(step, call)),
        )
    pins = {name: value for name, value in run.pins.to_stored().items() if name not in _LOCAL_PINS}
    about = {SPAN_KIND: "AGENT", "playhead.run": run.id, "metadata": as_json({**pins, **run.labels}), **conversation}
    error = f"the agent exited with code {run.exit_code}" if run.exit_code else ""
    error = error or ("" if run.status is Status.COMPLETE else "the recording was interrupted")
    times = _nanoseconds(start), _nanoseconds(end)
    yield Span(trace, root, b"", _text(run.name), _INTERNAL, *times, _sendable(about), error)


def _error(step: Step, call: ModelCall | McpCall | None) -> str:
    if not step.outcome:
        return "the step never ended"
    result, failure = step.outcome.result, step.outcome.failure
    if said := call and (call.answer.error if isinstance(call, ModelCall) else call.error):
        return said
    # Many clients hang up as soon as they have read a stream's last event.
    is_whole = isinstance(call, ModelCall) and call.answer.finish_reason
    if failure and not (is_whole and failure.kind is FailureKind.ABANDONED):
        return f"{failure.kind}: {failure.message}".removesuffix(": ")
    return (
        f"HTTP {result.status} {result.reason}".strip() if isinstance(result, Response) and result.status >= 400 else ""
    )


def _id(*parts: str) -> bytes:
    return sha256("\0".join(parts).encode(errors="replace")).digest()


def _nanoseconds(seconds: float) -> int:
    return max(0, min(round(seconds * 1e6) * 1000, 2**63 - 1))


def _text(text: str) -> str:
    """Protobuf refuses lone surrogates."""
    return clip(text, LONGEST).encode(errors="replace").decode()


def _sendable(given: Mapping[str, Attribute]) -> Attributes:
    def is_sendable(value: str | float) -> bool:
        return bool(value) if isinstance(value, str) else abs(value) < 2**63 and math.isfinite(value)

    kept = {_text(name): value for name, value in given.items() if value is not None and is_sendable(value)}
    return {name: _text(value) if isinstance(value, str) else value for name, value in kept.items()}
