"""The forms of the numbers, text, bytes, ids, paths and times that JSON cannot say.

A type's module is imported only to decode one. Times are ISO 8601 text, which matching recognises as a time.
"""

import binascii
import re
from typing import Any

from playhead._values.contract import Get, Put, Refusal, TagForm, Tagged, expect
from playhead._values.reflection import descends

MAX_EXPONENT = 100_000
MAX_FRACTION_BITS = 10_000
MAX_RANGE = 2**32

_ZONE_KEY = r"[A-Za-z][\w+-]{0,30}(/[\w+-]{1,30}){0,3}"
_DURATION = r"(-?)P(\d{1,9})DT(\d{1,5})(?:\.(\d{6}))?S"


def to_base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def from_base64(text: object) -> bytes:
    encoded = expect(text, str)
    content = binascii.a2b_base64(encoded)
    if to_base64(content) != encoded:
        raise Refusal("it is malformed: that is not base64")
    return content


def _write_bytes(value: bytes, put: Put) -> Tagged:
    try:
        return {"$value": value.decode()}
    except UnicodeDecodeError:
        return {"$value": to_base64(value), "$encoding": "base64"}


def _read_bytes(data: Tagged, get: Get) -> bytes:
    return from_base64(data["$value"]) if "$encoding" in data else expect(data["$value"], str).encode()


def _write_surrogates(value: str, put: Put) -> Tagged:
    """The readable stretches stay text, for redaction to see. Each surrogate stands between them as a number."""
    parts = re.split("([\ud800-\udfff])", value)
    return {"$value": [ord(part) if index % 2 else part for index, part in enumerate(parts) if part]}


def _read_surrogates(data: Tagged, get: Get) -> str:
    return "".join(part if type(part) is str else chr(part) for part in expect(data["$value"], list))


def _bounded_decimal(value: Any) -> Any:
    if value.is_finite() and abs(value.as_tuple().exponent) > MAX_EXPONENT:
        raise Refusal(f"its exponent is beyond {MAX_EXPONENT}")
    return value


def _read_decimal(data: Tagged, get: Get) -> object:
    from decimal import Context, Decimal, InvalidOperation

    # The agent's own context may turn bad text into NaN, and would keep the flag.
    return _bounded_decimal(Decimal(expect(data["$value"], str), Context(traps=[InvalidOperation])))


def _bounded_ratio(numerator: int, denominator: int) -> tuple[int, int]:
    if max(numerator.bit_length(), denominator.bit_length()) > MAX_FRACTION_BITS:
        raise Refusal(f"its terms have over {MAX_FRACTION_BITS} bits")
    return numerator, denominator


def _write_fraction(value: Any, put: Put) -> Tagged:
    return {"$value": "{}/{}".format(*_bounded_ratio(value.numerator, value.denominator))}


def _read_fraction(data: Tagged, get: Get) -> object:
    from fractions import Fraction

    # Fraction's own parser would expand "1e999999999".
    if not (match := re.fullmatch(r"(-?\d{1,4000})/(\d{1,4000})", expect(data["$value"], str))):
        raise Refusal("it is malformed: NUMERATOR/DENOMINATOR was expected")
    return Fraction(*_bounded_ratio(int(match[1]), int(match[2])))


def _bounded_range(value: range) -> range:
    if max(abs(value.start), abs(value.stop), abs(value.step)) >= 2**128 or value[MAX_RANGE:]:
        raise Refusal(f"it has over {MAX_RANGE} items, or bounds of over 128 bits")
    return value


def _write_range(value: range, put: Put) -> Tagged:
    _bounded_range(value)
    return {"$value": [value.start, value.stop, value.step]}


def _read_uuid(data: Tagged, get: Get) -> object:
    from uuid import UUID

    return UUID(expect(data["$value"], str))


def _path_form(tag: str, name: str, built_as: str) -> TagForm:
    def read(data: Tagged, get: Get) -> object:
        import pathlib

        return getattr(pathlib, built_as)(expect(get(data["$value"]), str))

    return TagForm(tag, "pathlib", name, lambda value, put: {"$value": put(str(value), "")}, read)


def _write_text(value: object, put: Put) -> Tagged:
    return {"$value": str(value)}


def _write_moment(value: Any, put: Put) -> Tagged:
    data: Tagged = {"$value": value.isoformat()}
    zone = value.tzinfo
    if descends(type(zone), "zoneinfo", "ZoneInfo") and zone.key is not None:
        data["$zone"] = zone.key
    elif descends(type(zone), "datetime", "timezone") and zone.tzname(None) != str(type(zone)(zone.utcoffset(None))):
        data["$zone_name"] = put(zone.tzname(None), ".tzinfo")
    if value.fold:
        data["$fold"] = 1
    return data


def _moment_form(name: str) -> TagForm:
    def read(data: Tagged, get: Get) -> object:
        import datetime

        value = getattr(datetime, name).fromisoformat(expect(data["$value"], str))
        if "$zone" in data:
            value = value.replace(tzinfo=_zone(expect(data["$zone"], str)))
        elif "$zone_name" in data:
            value = value.replace(tzinfo=datetime.timezone(value.utcoffset(), expect(get(data["$zone_name"]), str)))
        return value.replace(fold=expect(data.get("$fold", 0), int))

    return TagForm(name, "datetime", name, _write_moment, read)


def _zone(key: str) -> object:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if not re.fullmatch(_ZONE_KEY, key, re.ASCII):
        raise Refusal("it is malformed: that is not the name of a time zone")
    try:
        return ZoneInfo(key)
    except ZoneInfoNotFoundError:
        raise Refusal(f"this machine does not know the time zone {key}. Install tzdata") from None


def _read_date(data: Tagged, get: Get) -> object:
    from datetime import date

    return date.fromisoformat(expect(data["$value"], str))


def _write_duration(value: Any, put: Put) -> Tagged:
    size = abs(value)
    fraction = f".{size.microseconds:06}" if size.microseconds else ""
    return {"$value": f"{'-' if value.days < 0 else ''}P{size.days}DT{size.seconds}{fraction}S"}


def _read_duration(data: Tagged, get: Get) -> object:
    from datetime import timedelta

    if not (match := re.fullmatch(_DURATION, expect(data["$value"], str))):
        raise Refusal("it is malformed: a duration such as P1DT30S was expected")
    size = timedelta(int(match[2]), int(match[3]), int(match[4] or 0))
    return -size if match[1] else size


FORMS = (
    # The encoder writes an ordinary str, int or float itself. Only the rest come here.
    TagForm("str", "builtins", "str", _write_surrogates, _read_surrogates),
    TagForm(
        "int",
        "builtins",
        "int",
        lambda value, put: {"$value": hex(value)},
        lambda data, get: int(expect(data["$value"], str), 16),
    ),
    TagForm("float", "builtins", "float", _write_text, lambda data, get: float(expect(data["$value"], str))),
    TagForm("complex", "builtins", "complex", _write_text, lambda data, get: complex(expect(data["$value"], str))),
    TagForm("bytes", "builtins", "bytes", _write_bytes, _read_bytes),
    TagForm("bytearray", "builtins", "bytearray", _write_bytes, lambda data, get: bytearray(_read_bytes(data, get))),
    TagForm(
        "range",
        "builtins",
        "range",
        _write_range,
        lambda data, get: _bounded_range(range(*expect(data["$value"], list))),
    ),
    TagForm(
        "decimal", "decimal", "Decimal", lambda value, put: {"$value": str(_bounded_decimal(value))}, _read_decimal
    ),
    TagForm("fraction", "fractions", "Fraction", _write_fraction, _read_fraction),
    TagForm("uuid", "uuid", "UUID", _write_text, _read_uuid),
    _path_form("path", "PosixPath", "Path"),
    _path_form("path", "WindowsPath", "Path"),
    _path_form("posix-path", "PurePosixPath", "PurePosixPath"),
    _path_form("windows-path", "PureWindowsPath", "PureWindowsPath"),
    _moment_form("datetime"),
    _moment_form("time"),
    TagForm("date", "datetime", "date", lambda value, put: {"$value": value.isoformat()}, _read_date),
    TagForm("timedelta", "datetime", "timedelta", _write_duration, _read_duration),
)
