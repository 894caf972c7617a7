"""Runs and steps as the JSON that `ls`, `show` and reports print."""

import base64
import json
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from playhead_proxy.model import Call, Headers, Json, Recording, Request, Response, Run, Step, Value

if TYPE_CHECKING:
    from playhead_proxy.engine.report import Report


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
    return run_summary(recording.run) | {"pins": recording.run.pins, "notes": notes, "steps": steps}


def step_view(step: Step, index: int, parent: int | None) -> dict[str, Json]:
    outcome = step.outcome
    error: Json = None
    if outcome is None:
        error = {"kind": "unfinished", "message": "no outcome was recorded"}
    elif outcome.failure:
        error = {"kind": outcome.failure.kind.value, "message": outcome.failure.message}
    return {
        "index": index,
        "kind": step.kind.value,
        "name": step.name,
        "parent": parent,
        "started": _iso(step.started),
        "duration": round(outcome.ended - step.started, 6) if outcome else None,
        "input": input_view(step.input),
        "output": output_view(outcome.result if outcome else None),
        "error": error,
    }


def report_view(report: "Report", isolation: str, step_of: Callable[[int], Step | None]) -> dict[str, Json]:
    steps: list[Json] = []
    for number, entry in enumerate(report.entries):
        step = step_of(number)
        view: dict[str, Json] = {
            "name": entry.name,
            "outcome": entry.outcome.value,
            "index": None if entry.position is None else entry.position + 1,
            "input": input_view(step.input) if step else None,
            "output": output_view(step.outcome.result) if step and step.outcome else None,
            "adaptations": [asdict(each) for each in entry.adaptations],
        }
        if miss := entry.miss:
            view["miss"] = {
                "message": "\n".join(miss.lines()),
                "nearest": None if miss.nearest is None else miss.nearest + 1,
                "differences": [
                    {"path": each.path, "recorded": str(each.recorded), "actual": str(each.actual)}
                    for each in miss.differences
                ],
                "rules": miss.rules,
            }
        steps.append(view)
    unplayed = [step.position + 1 for step in report.unplayed]
    return {"diverged": report.diverged, "isolation": isolation, "steps": steps, "unplayed": unplayed}


def input_view(given: Request | Call) -> Json:
    if isinstance(given, Call):
        return given.arguments
    return {
        "method": given.method,
        "url": given.url,
        "http_version": given.http_version,
        "headers": _headers(given.headers),
        **_content("body", given.body),
    }


def output_view(result: Response | Value | None) -> Json:
    if result is None:
        return None
    if isinstance(result, Value):
        return result.returned if result.items is None else [item.value for item in result.items]
    view: dict[str, Json] = {"status": result.status, "headers": _headers(result.headers)}
    view |= _content("body", result.body)
    view["chunks"] = [{"at": chunk.at, "size": len(chunk.data)} for chunk in result.chunks]
    if result.trailers:
        view["trailers"] = _headers(result.trailers)
    if result.status == 101:
        view["messages"] = [
            {"at": message.at, "from": _side(message.from_client), **_content("data", message.data)}
            for message in result.messages
        ]
    if close := result.close:
        view["close"] = {"from": _side(close.from_client), "code": close.code, "reason": close.reason}
    return view


def _side(from_client: bool) -> str:
    return "client" if from_client else "server"


def _headers(headers: Headers) -> dict[str, Json]:
    grouped: dict[str, list[str]] = {}
    for name, value in headers:
        grouped.setdefault(name.lower(), []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}


def _content(name: str, data: bytes) -> dict[str, Json]:
    """JSON as JSON, other text as a string, and anything else in base64 under `NAME_base64`."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {name: None, f"{name}_base64": base64.b64encode(data).decode()}
    if text.lstrip()[:1] in ("{", "["):
        try:
            parsed: Json = json.loads(text)
            json.dumps(parsed, allow_nan=False)
        except (ValueError, RecursionError):
            return {name: text}
        return {name: parsed}
    return {name: text}


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
