"""What can be told of a library's object, which is not looked into: whose it is, or what value it stands for.

Also here are the values that an object took from its process, which differ in the next one although the agent does not.
"""

from __future__ import annotations

import copyreg
import io
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from pathlib import PurePath
from typing import Any

from playhead._state.layouts import is_handle, is_standard
from playhead._values import forms, models
from playhead._values.reflection import ABSENT, cached_by_class, class_attribute, descends, loaded, state_of

# The attributes in which clients keep which service, which data and which user they are for.
_SETTING = re.compile(
    r"(?:base_|api_|endpoint_)?ur[li]|host|endpoint|location|path|region(?:_name)?|db|dbname|database|schema|namespace"
    r"|(?:collection|index|table|bucket|model)(?:_name)?|name|(?:tenant|project|account|organization|user)(?:_id)?"
    r"|username|api_key|(?:auth_|access_)?token"
)
_SAYS_WHOSE = re.compile(
    r"authorization|.*(?:api-?key|-token)|(?:.*-)?(?:tenant|project|account|org(?:anization)?|user|customer|workspace)(?:-id)?",
    re.IGNORECASE,
)
"""Of the headers that a client sends with each request."""
# The attributes through which those are reached.
_LEADS_TO_SETTINGS = re.compile(r"client|config|model|meta|connection_(?:pool|kwargs)|init_options|auth|params")
_DEEPEST = 3
_QUEUES = ("queue", "asyncio.queues")
# These compare by value, but hold the machine's environment or credentials, or are changed by being read.
_NO_VALUE = re.compile(r"Environ|Cookie|Cache|Weak|Mock")

# The attributes through which a client's cookies or a connection are reached.
_LEADS_TO_HELD = re.compile(r"client|session|cookies|(?:cookie_)?jar|engine|bind|conn(?:ection)?")
# These differ from one visit to the next, and say nothing about whose it is.
_BALANCER_COOKIE = re.compile(r"__cf|_cf|cf_|_ga|_gid|AWS[AE]LB|ARRAffinity|GCLB|BIGip")

_NAMES_A_TIME = re.compile(r"time|start|beg[iu]n|last|since|created|updated|t0|_at$|_ns$")
_NAMES_A_DEADLINE = re.compile(r"deadline|expir|until")
_NAMES_A_MEASUREMENT = re.compile(r"elapsed|latenc|took|timings|durations|(?:total|last)_(?:time|duration)")
_DAY = 86_400
_IMPORTED = time.monotonic()


class Sort(Enum):
    SECRET = auto()
    ENCODABLE = auto()
    DATA = auto()
    """It compares by value, as a data frame, a pattern or an IP address does."""
    STREAM = auto()
    """A queue, or a file in memory."""
    CLIENT = auto()
    """It may have settings."""
    OTHER = auto()
    """The rest of the standard library. A logger's or a thread's name says nothing about an answer."""


@cached_by_class
def sort_of(cls: type) -> Sort:
    if models.SECRET.fits(cls):
        return Sort.SECRET
    if issubclass(cls, (io.StringIO, io.BytesIO)) or any(descends(cls, each, "Queue") for each in _QUEUES):
        return Sort.STREAM
    is_alive = is_handle(cls) or class_attribute(cls, "__call__") is not ABSENT
    if issubclass(cls, (PurePath, Enum)) or (forms.form_of(cls) and not is_alive):
        return Sort.ENCODABLE
    has_equality = class_attribute(cls, "__eq__") is not vars(object)["__eq__"]
    if has_equality and not is_alive and not _NO_VALUE.search(cls.__name__):
        return Sort.DATA
    return Sort.OTHER if is_standard(cls) else Sort.CLIENT


def settings_of(value: object, depth: int = 0) -> dict[str, Any]:
    if type(value) is not dict and is_standard(type(value)):
        return {}
    found: dict[str, Any] = {}
    for full_name, part in (dict(value) if type(value) is dict else state_of(value)).items():
        name = str(full_name).lstrip("_")
        if (plain := _plain(part)) is not None:
            if _SETTING.fullmatch(name):
                found[name] = plain
            elif name == "auth_header":
                found["authorization"] = plain
        elif name in ("headers", "custom_headers") and issubclass(type(part), Mapping):
            found.update((key.lower(), part[key]) for key in part if _SAYS_WHOSE.fullmatch(str(key)))
        elif name == "auth" and type(part) is tuple and part:
            found["username"] = _plain(part[0])
        elif _LEADS_TO_SETTINGS.fullmatch(name) and depth < _DEEPEST:
            is_query = type(part).__name__ == "QueryParams"
            found = settings_of(dict(part) if is_query else part, depth + 1) | found
    return found


def held_by(value: object, depth: int = 0) -> dict[str, Any]:
    """The cookies that a client holds, and which database a connection is to."""
    if read := _reader_of(type(value)):
        with suppress(Exception):  # The connection is closed, or belongs to another thread.
            return read(value)
    found: dict[str, Any] = {}
    if depth < _DEEPEST and not is_standard(type(value)):
        for name, part in state_of(value).items():
            if _LEADS_TO_HELD.fullmatch(str(name).lstrip("_")):
                found = held_by(part, depth + 1) | found
    return found


def _cookies(jar: Iterable[tuple[str, str, str]]) -> dict[str, Any]:
    """Each cookie that a server set stands alone: a fresh process may lack it, and it then does not count."""
    own: dict[str, str] = {}
    found = {"cookies": {"$type": "cookies", "cookies": own}}
    for domain, name, value in jar:
        if not domain:
            own[name] = value
        elif not _BALANCER_COOKIE.match(name):
            found[f"cookies.{domain}.{name}"] = {"$type": "cookies", "cookies": {name: value}}
    return found


def _sqlite_file(connection: Any) -> dict[str, Any]:
    cursor = loaded("sqlite3", "Cursor")(connection)  # Unlike `connection.cursor()`, it has no row factory.
    return {"database": os.fsdecode(cursor.execute("PRAGMA database_list").fetchall()[0][2])}


_HELD: dict[tuple[str, str], Callable[[Any], dict[str, Any]]] = {
    ("http.cookiejar", "CookieJar"): lambda jar: _cookies((each.domain, each.name, each.value) for each in jar),
    ("aiohttp", "CookieJar"): lambda jar: _cookies((each["domain"], each.key, each.value) for each in jar),
    ("sqlite3", "Connection"): _sqlite_file,
    ("psycopg", "BaseConnection"): lambda connection: {"database": connection.info.dbname},
    ("psycopg2.extensions", "connection"): lambda connection: {"database": connection.info.dbname},
    ("asyncpg", "Connection"): lambda connection: {"database": connection._params.database},
    ("pymysql.connections", "Connection"): lambda connection: {"database": os.fsdecode(connection.db)},
    ("sqlalchemy.engine", "Engine"): lambda engine: {"database": engine.url.database},
}


@cached_by_class
def _reader_of(cls: type) -> Callable[[Any], dict[str, Any]] | None:
    return next((read for base, read in _HELD.items() if descends(cls, *base)), None)


def summary_of(value: object) -> dict[str, Any]:
    """For the object that a method is called on, its public text counts besides its settings, and its data does not."""
    state = {} if is_standard(type(value)) else state_of(value)
    text = {name: part for name, part in state.items() if type(part) is str and str(name)[:1] != "_"}
    return text | settings_of(value if type(value) is not dict else None)


def _plain(value: object) -> object:
    cls = type(value)
    if cls is str or cls is int:
        return value if value != "" else None
    return (str(value) or None) if issubclass(cls, (PurePath, Enum)) or cls.__name__ == "URL" else None


def value_of(value: Any) -> object:
    """The content of an instance whose class is `DATA`."""
    if type(value).__name__ == "URL":
        return str(value)
    if issubclass(type(value), Mapping):
        return dict(value)
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(2)
    except Exception:
        return None
    return reduced if type(reduced) is str else [part for part in reduced[1:3] if part is not None]


def progress_of(stream: Any) -> object:
    """Differs once something has been written to the buffer or queue, or read from it."""
    if hasattr(stream, "qsize"):
        return stream.qsize()
    return None if stream.closed else stream.tell()


def is_of_this_process(name: str, value: Any) -> bool:
    """Its id or a thread's, a reading of its monotonic clock, a time that it measured, or a deadline that it set."""
    cls = type(value)
    if cls is int:
        if value < 1 << 32:
            return name.endswith("pid") and value == os.getpid()
        if value in (threading.get_ident(), threading.main_thread().ident):
            return True
        # Milliseconds since 1970 are in this range soon after a machine has started.
        is_nanoseconds = not 1e12 < value < 4e12 or name.endswith("_ns")
        return value < 1 << 63 and is_nanoseconds and _is_reading(value / 1e9) and bool(_NAMES_A_TIME.search(name))
    if cls is float:
        if round(value, 4) == value:
            return False
        if _NAMES_A_DEADLINE.search(name):
            return _is_reading(value, _DAY) or _is_deadline(value)
        if _NAMES_A_MEASUREMENT.search(name) and round(value, 6) != value:
            return True
        # Few numbers have seven to nine decimals, but for a clock's, and for coordinates and weights, which are small.
        looks_so = value > 360 and round(value, 6) != round(value, 9) == value
        return _is_reading(value) and (looks_so or bool(_NAMES_A_TIME.search(name)))
    if cls is list and value and type(value[0]) is float and _NAMES_A_MEASUREMENT.search(name):
        return is_of_this_process(name, value[0])
    if cls.__name__ == cls.__module__ == "datetime" and value.microsecond and _NAMES_A_DEADLINE.search(name):
        return 1970 < value.year < 3000 and _is_deadline(value.timestamp())
    return False


def _is_reading(seconds: float, ahead: float = 0) -> bool:
    return _IMPORTED - 10 <= seconds <= time.monotonic() + ahead


def _is_deadline(moment: float) -> bool:
    return _IMPORTED - time.monotonic() <= moment - time.time() <= _DAY


def without_inherited(items: dict[Any, Any]) -> dict[Any, Any]:
    """Of a copy of the environment, what the agent has set in it. Any other dict is left as it is."""
    if type(path := items.get("PATH")) is not str or not path.endswith(os.environ.get("PATH", "\0")):
        return items
    return {
        name: value
        for name, value in items.items()
        if not (type(name) is type(value) is str and (name == "PYTEST_CURRENT_TEST" or os.environ.get(name) == value))
    }
