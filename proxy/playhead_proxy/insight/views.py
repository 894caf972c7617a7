"""Runs and steps as the JSON that `ls`, `show` and reports print."""

import base64
import json
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime

from playhead_proxy.model import Call, Close, FailureKind, Json, Message, Recording, Request, Response, Run, Step, Value
from playhead_proxy.wire import tagged
from playhead_proxy.wire.llm import ModelCall


def run_summary(run: Run) -> dict[str, Json]:
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status.value,
        "started": _iso(run.started),
        "ended": None if run.ended is None else _iso(run.ended),
        "labels": run.labels,
        "steps": run.step_count,
        "exit_code": run.exit_code,
        "source": run.source,
    }


def run_view(recording: Recording, steps: list[Json]) -> dict[str, Json]:
    notes: list[Json] = [{"kind": note.kind, **note.data} for note in recording.notes]
    return run_summary(recording.run) | {"pins": recording.run.pins.to_stored(), "notes": notes, "steps": steps}


def step_views(recording: Recording, only: Container[int] | None = None) -> Iterator[Json]:
    """`only` holds positions, from 0."""
    indexes: dict[str | None, int] = {}
    for index, step in enumerate(recording.steps, 1):
        indexes[step.id] = index
        if only is None or index - 1 in only:
            yield {
                "index": index,
                "kind": step.kind.value,
                "name": step.name,
                "parent": indexes.get(step.parent),
                "started": _iso(step.started),
                "duration": round(step.outcome.ended - step.started, 6) if step.outcome else None,
                "input": input_view(step.input),
                "output": output_view(step.outcome.result if step.outcome else None),
                "error": error_view(step),
                **state_view(step),
                **meaning_view(step),
            }


def state_view(step: Step) -> dict[str, Json]:
    """Gives a call's `state`, such as its instance, and the `changes` that it made, if it has any."""
    if not isinstance(step.input, Call):
        return {}
    arguments, result = step.input.arguments, step.outcome.result if step.outcome else None
    state = {name[1:]: tagged.plain(arguments[name]) for name in tagged.STATE if arguments.get(name)}
    changed = result.changed if isinstance(result, Value) else None
    changes = [tagged.plain(change.get("value")) for change in tagged.changes_in(changed)]
    return ({"state": state} if state else {}) | ({"changes": changes} if changes else {})


def error_view(step: Step) -> Json:
    if step.outcome is None:
        return {"kind": "unfinished", "message": "no outcome was recorded"}
    if not (failure := step.outcome.failure):
        return None
    view: dict[str, Json] = {"kind": failure.kind.value, "message": failure.message}
    if failure.kind is FailureKind.EXCEPTION and isinstance(raised := failure.detail, Mapping):
        view |= {"type": str(raised.get("type")).rpartition(":")[2], "args": tagged.plain(raised.get("args"))}
    return view


def meaning_view(step: Step) -> dict[str, Json]:
    from playhead_proxy.wire.decoding import decode  # It loads every provider, which `ls` has no need of.

    call = decode(step)
    if not isinstance(call, ModelCall):
        return {"mcp": asdict(call)} if call else {}
    answer = asdict(call.answer)
    answer["served_model"] = answer.pop("model")
    llm = {"provider": call.provider, "dialect": call.dialect, **asdict(call.prompt), **answer}
    return {"llm": llm | {"model": call.prompt.model or call.answer.model}}


def input_view(given: Request | Call) -> Json:
    if isinstance(given, Call):
        return {name: tagged.plain(value) for name, value in tagged.parameters(given.arguments).items()}
    line = {"method": given.method, "url": given.url, "http_version": given.http_version}
    return {**line, "headers": _headers(given.headers), **_content("body", given.body)}


def output_view(result: Response | Value | None) -> Json:
    if result is None:
        return None
    if isinstance(result, Value):
        return tagged.plain(result.returned if result.items is None else [item.value for item in result.items])
    view: dict[str, Json] = {"status": result.status, "headers": _headers(result.headers)}
    view |= _content("body", result.body)
    view["chunks"] = [{"at": chunk.at, "size": len(chunk.data)} for chunk in result.chunks]
    if result.trailers:
        view["trailers"] = _headers(result.trailers)
    if result.status == 101:
        view["messages"] = [
            {"at": message.at, "from": sender(message), **_content("data", message.data)} for message in result.messages
        ]
    return view | close_view(result)


def close_view(response: Response) -> dict[str, Json]:
    close = response.close
    return {"close": {"from": sender(close), "code": close.code, "reason": close.reason}} if close else {}


def sender(frame: Message | Close) -> str:
    return "client" if frame.from_client else "server"


def _headers(headers: Iterable[tuple[str, str]]) -> dict[str, Json]:
    grouped: dict[str, list[str]] = {}
    for name, value in headers:
        grouped.setdefault(name.lower(), []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}


def _content(name: str, data: bytes) -> dict[str, Json]:
    """Gives JSON as JSON, other text as a string, and anything else in base64 under `NAME_base64`."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {name: None, f"{name}_base64": base64.b64encode(data).decode()}
    if text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            json.dumps(parsed := json.loads(text), allow_nan=False)
            return {name: parsed}
    return {name: text}


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
