"""Numbers, text, bytes, ids and paths that JSON cannot say. Their modules are imported only to decode one."""

import binascii
import re
from typing import Any

from playhead._values.contract import Get, Put, Refusal, TagForm, Tagged, expect

MAX_EXPONENT = 100_000
MAX_FRACTION_BITS = 10_000
MAX_RANGE = 2**32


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
)
