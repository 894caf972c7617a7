"""The forms of the numbers, text, bytes, ids, paths and times that JSON cannot say.

A type's module is imported only to decode one. Times are ISO 8601 text, which matching recognises as a time.
"""

import binascii
import re
from collections.abc import Callable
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


def _parse_decimal(decimal: Any, text: str) -> object:
    # The agent's own context may turn bad text into NaN, and would keep the flag.
    return _bounded_decimal(decimal.Decimal(text, decimal.Context(traps=[decimal.InvalidOperation])))


def _bounded_ratio(numerator: int, denominator: int) -> tuple[int, int]:
    if max(numerator.bit_length(), denominator.bit_length()) > MAX_FRACTION_BITS:
        raise Refusal(f"its terms have over {MAX_FRACTION_BITS} bits")
    return numerator, denominator


def _spell_fraction(value: Any) -> str:
    return "{}/{}".format(*_bounded_ratio(value.numerator, value.denominator))


def _parse_fraction(fractions: Any, text: str) -> object:
    # Fraction's own parser would expand "1e999999999".
    if not (match := re.fullmatch(r"(-?\d{1,4000})/(\d{1,4000})", text)):
        raise Refusal("it is malformed: NUMERATOR/DENOMINATOR was expected")
    return fractions.Fraction(*_bounded_ratio(int(match[1]), int(match[2])))


def _bounded_range(value: range) -> range:
    if max(abs(value.start), abs(value.stop), abs(value.step)) >= 2**128 or value[MAX_RANGE:]:
        raise Refusal(f"it has over {MAX_RANGE} items, or bounds of over 128 bits")
    return value


def _write_range(value: range, put: Put) -> Tagged:
    _bounded_range(value)
    return {"$value": [value.start, value.stop, value.step]}


def _path_form(name: str, built_as: str, tag: str) -> TagForm:
    def read(data: Tagged, get: Get) -> object:
        return getattr(__import__("pathlib"), built_as)(expect(get(data["$value"]), str))

    return TagForm(f"pathlib.{name}", lambda value, put: {"$value": put(str(value), "")}, read, tag)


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

    return TagForm(f"datetime.{name}", _write_moment, read)


def _zone(key: str) -> object:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if not re.fullmatch(_ZONE_KEY, key, re.ASCII):
        raise Refusal("it is malformed: that is not the name of a time zone")
    try:
        return ZoneInfo(key)
    except ZoneInfoNotFoundError:
        raise Refusal(f"this machine does not know the time zone {key}. Install tzdata") from None


def _spell_duration(value: Any) -> str:
    size = abs(value)
    fraction = f".{size.microseconds:06}" if size.microseconds else ""
    return f"{'-' if value.days < 0 else ''}P{size.days}DT{size.seconds}{fraction}S"


def _parse_duration(datetime: Any, text: str) -> object:
    if not (match := re.fullmatch(_DURATION, text)):
        raise Refusal("it is malformed: a duration such as P1DT30S was expected")
    size = datetime.timedelta(int(match[2]), int(match[3]), int(match[4] or 0))
    return -size if match[1] else size


def _text_form(where: str, spell: Callable[[Any], str], parse: Callable[[Any, str], object]) -> TagForm:
    """The form of a type that is written as one string. `parse` is given the type's module and that string."""

    def read(data: Tagged, get: Get) -> object:
        return parse(__import__(where.partition(".")[0]), expect(data["$value"], str))

    return TagForm(where, lambda value, put: {"$value": spell(value)}, read)


FORMS = (
    # The encoder writes an ordinary str, int or float itself. Only the rest come here.
    TagForm("builtins.str", _write_surrogates, _read_surrogates),
    _text_form("builtins.int", hex, lambda _, text: int(text, 16)),
    _text_form("builtins.float", str, lambda _, text: float(text)),
    _text_form("builtins.complex", str, lambda _, text: complex(text)),
    TagForm("builtins.bytes", _write_bytes, _read_bytes),
    TagForm("builtins.bytearray", _write_bytes, lambda data, get: bytearray(_read_bytes(data, get))),
    TagForm("builtins.range", _write_range, lambda data, get: _bounded_range(range(*expect(data["$value"], list)))),
    _text_form("decimal.Decimal", lambda value: str(_bounded_decimal(value)), _parse_decimal),
    _text_form("fractions.Fraction", _spell_fraction, _parse_fraction),
    _text_form("uuid.UUID", str, lambda uuid, text: uuid.UUID(text)),
    _path_form("PosixPath", "Path", "path"),
    _path_form("WindowsPath", "Path", "path"),
    _path_form("PurePosixPath", "PurePosixPath", "posix-path"),
    _path_form("PureWindowsPath", "PureWindowsPath", "windows-path"),
    _moment_form("datetime"),
    _moment_form("time"),
    _text_form("datetime.date", str, lambda datetime, text: datetime.date.fromisoformat(text)),
    _text_form("datetime.timedelta", _spell_duration, _parse_duration),
)
