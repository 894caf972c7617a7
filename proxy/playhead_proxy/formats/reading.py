"""Reads a recording from a file of any supported kind, which it tells by content. The file may be gzipped."""

import gzip
import io
import json
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC
from email.utils import parsedate_to_datetime
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture, har, vcr
from playhead_proxy.formats.foreign import values, yamltext
from playhead_proxy.formats.foreign.messages import TICK, ImportedExchange, ImportedFile
from playhead_proxy.model import Failure, FailureKind, Kind, Outcome, Pins, Recording, Run, Status, Step, header, new_id
from playhead_proxy.text import decode_text, printable
from playhead_proxy.wire import bodies

_UNKNOWN = "unknown kind of file: not a Playhead fixture, a VCR cassette or a HAR file"
# JSON after a comment or a code fence is refused as JSON, so that the error names that line.
_JSON_START = re.compile(r"(?:(?://|```).*+\n)?\s*+[\[{]")
_CASSETTE_FIELD = re.compile(r"^(?:interactions|http_interactions|requests):", re.MULTILINE)
_GZIP_MARK = b"\x1f\x8b"
_ZIP_MARK = b"PK\x03\x04"
_BLOCK = 1 << 20
_NO_REPLY = Failure(FailureKind.RESET, "the imported file has no reply to it")
_LATEST = 1e11
"""Seconds since the epoch past which a time is taken for a mistake."""


def read(path: Path) -> Recording:
    """Nothing in it has been redacted. Raises PlayheadError with one line that names the file and the cause."""
    try:
        text = _text_of(path)
        if fixture.recognises(text):
            return fixture.load(text)
        return _recording(path, *_source(text))
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except RecursionError:
        cause = "too deep: its values nest further than can be read"
    except MemoryError:
        cause = "too large: there is not enough memory to read it"
    except ValueError as error:
        cause = str(error)
    raise PlayheadError(printable(f"{path}: {cause}"))


def _source(text: str) -> ImportedFile:
    if not text or text.isspace():
        raise ValueError("the file is empty")
    yaml_text = None if _JSON_START.match(text) else text
    document = _json(text) if yaml_text is None else _yaml(text)
    source = har.source(document) or vcr.source(document, yaml_text)
    if source is None:
        raise ValueError(_UNKNOWN)
    return source


def _json(text: str) -> object:
    if bodies.has_more_json_values(text, values.MAX_JSON_VALUES):
        raise ValueError(f"too large: it holds more than {values.MAX_JSON_VALUES:,} JSON values")
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Extra data"):
            raise ValueError(f"{_UNKNOWN} (more follows its JSON at line {error.lineno})") from None
        # What a cut leaves of the last token is at most a literal or an escape.
        if error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.+-]{0,12}\s*", text[error.pos :]):
            raise ValueError(f"cut short: its JSON breaks off at line {error.lineno}") from None
        raise ValueError(f"not valid JSON: line {error.lineno}, column {error.colno}: {error.msg}") from None


def _yaml(text: str) -> object:
    try:
        return yamltext.parse(text)
    except yamltext.Malformed:
        if _CASSETTE_FIELD.search(text):
            raise
        raise ValueError(_UNKNOWN) from None


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        data = _read_bounded(file, "it holds", path.stat().st_size)
    if data.startswith(_GZIP_MARK):
        data = _gunzipped(data)
    if data.startswith(_ZIP_MARK):
        raise ValueError("a zip archive; unpack it and import the recording inside")
    try:
        return decode_text(data)
    except ValueError as error:
        raise ValueError(f"cut short, or not a text file: {error}") from None


def _gunzipped(data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            return _read_bounded(file, "it decompresses to")
    except EOFError:
        raise ValueError("cut short: its gzip stream has no end") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"damaged gzip: {error}") from None


def _read_bounded(file: io.BufferedIOBase, what: str, known_size: int = 0) -> bytes:
    data = io.BytesIO()
    block = file.read(_BLOCK)
    limit = values.MAX_FIXTURE_BYTES if fixture.recognises(block.decode(errors="replace")) else values.MAX_FILE_BYTES
    while block:
        data.write(block)
        if max(data.tell(), known_size) > limit:
            raise values.too_large(what, limit)
        block = file.read(_BLOCK)
    return data.getvalue()


def _recording(path: Path, dialect: str, exchanges: Iterable[ImportedExchange]) -> Recording:
    steps = sorted(_steps(list(_bounded(exchanges))), key=lambda step: step.started)
    name = printable(Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem)
    started = steps[0].started if steps else time.time()
    ended = max((step.outcome.ended for step in steps if step.outcome), default=started)
    pins = Pins(imported=dialect)
    return Recording(Run(new_id(), name, started, Status.COMPLETE, ended, pins=pins, step_count=len(steps)), steps)


def _bounded(exchanges: Iterable[ImportedExchange]) -> Iterator[ImportedExchange]:
    size = 0
    for exchange in exchanges:
        size += len(exchange.request.body) + len(exchange.response.body if exchange.response else b"")
        if size > values.MAX_BODY_BYTES:
            raise values.too_large("its bodies decompress to", values.MAX_BODY_BYTES)
        yield exchange


def _steps(exchanges: list[ImportedExchange]) -> Iterator[Step]:
    """One with no time follows the one before it, at its reply's Date if that is later."""
    known = [_reply_date(exchange) if exchange.started is None else exchange.started for exchange in exchanges]
    known = [moment if moment is not None and 0 <= moment < _LATEST else None for moment in known]
    free = next((moment for moment in known if moment is not None), time.time())
    for (request, response, failure, stated, duration), moment in zip(exchanges, known, strict=True):
        started = moment if moment is not None and stated is not None else max(free, moment or 0)
        free = max(free, started + duration + TICK)
        outcome = Outcome(started + duration, response, failure if response or failure else _NO_REPLY)
        name = f"{request.method} {request.authority}{request.path}"
        yield Step(new_id(), Kind.HTTP, name, started, request, outcome)


def _reply_date(exchange: ImportedExchange) -> float | None:
    try:
        date = parsedate_to_datetime(header(exchange.response.headers, "date") if exchange.response else "")
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
