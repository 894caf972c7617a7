"""The exchanges of a file, and how they become a run."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime

from playhead_proxy.formats.foreign import values
from playhead_proxy.model import (
    Failure,
    FailureKind,
    Kind,
    Outcome,
    Pins,
    Recording,
    Request,
    Response,
    Run,
    Status,
    Step,
    header,
    new_id,
)

NO_REPLY = Failure(FailureKind.RESET, "the imported file has no reply to it")

_TICK = 0.001
_LATEST = 1e11
"""Seconds since the epoch past which a time is taken for a mistake."""


@dataclass(frozen=True, slots=True)
class ImportedExchange:
    request: Request
    response: Response | None
    failure: Failure | None = None
    started: float | None = None
    """None if the file keeps no times."""
    duration: float = _TICK


@dataclass(frozen=True, slots=True)
class ImportedFile:
    dialect: str
    exchanges: Iterable[ImportedExchange]


def recording(source: ImportedFile, name: str) -> Recording:
    steps = sorted(map(_step, _timed(_bounded(source.exchanges))), key=lambda step: step.started)
    started = steps[0].started if steps else time.time()
    ended = max((step.outcome.ended for step in steps if step.outcome), default=started)
    pins = Pins(imported=source.dialect)
    return Recording(Run(new_id(), name, started, Status.COMPLETE, ended, pins=pins, step_count=len(steps)), steps)


def _bounded(exchanges: Iterable[ImportedExchange]) -> list[ImportedExchange]:
    kept: list[ImportedExchange] = []
    size = 0
    for exchange in exchanges:
        kept.append(exchange)
        size += len(exchange.request.body) + len(exchange.response.body if exchange.response else b"")
        if size > values.MAX_BODY_BYTES:
            raise values.too_large("its bodies decompress to", values.MAX_BODY_BYTES)
    return kept


def _timed(exchanges: list[ImportedExchange]) -> Iterable[ImportedExchange]:
    """One with no time follows the one before it, at its reply's Date if that is later."""
    known = [_reply_date(exchange) if exchange.started is None else exchange.started for exchange in exchanges]
    known = [moment if moment is not None and 0 <= moment < _LATEST else None for moment in known]
    free = next((moment for moment in known if moment is not None), time.time())
    for exchange, moment in zip(exchanges, known, strict=True):
        started = moment if moment is not None and exchange.started is not None else max(free, moment or 0)
        free = max(free, started + exchange.duration + _TICK)
        yield replace(exchange, started=started)


def _reply_date(exchange: ImportedExchange) -> float | None:
    try:
        date = parsedate_to_datetime(header(exchange.response.headers, "date") if exchange.response else "")
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _step(exchange: ImportedExchange) -> Step:
    request, started = exchange.request, exchange.started or 0.0
    outcome = Outcome(started + exchange.duration, exchange.response, exchange.failure)
    return Step(new_id(), Kind.HTTP, f"{request.method} {request.authority}{request.path}", started, request, outcome)
