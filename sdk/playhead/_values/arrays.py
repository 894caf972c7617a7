"""numpy arrays and scalars: nested lists when small or made of text, else their bytes."""

import math
import re
import sys
from typing import Any

from playhead._values.contract import Get, Put, Refusal, TagForm, Tagged, expect
from playhead._values.reflection import required
from playhead._values.scalars import from_base64, to_base64

MAX_LISTED = 256
MAX_ITEMS = 2**31

# No objects, whose bytes are pointers; no records; no long doubles, whose bytes differ between machines.
_DTYPE = r"[<>|](b1|[iu][1248]|f[248]|c8|c16|[SU]\d{1,9}|[mM]8(\[\d{0,9}[A-Za-z]{1,2}\])?)"
_ITEM_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex, "S": bytes, "U": str}


def _write(value: Any, put: Put) -> Tagged:
    array = sys.modules["numpy"].asarray(value)
    _check_layout(array.dtype.str, array.shape)
    data = {"$dtype": array.dtype.str, "$shape": list(array.shape)}
    is_text = array.dtype.kind in "SU"
    if is_text:
        _check_padding(array.dtype, array.ravel().tolist())
    if array.size and (is_text or (array.size <= MAX_LISTED and array.dtype.kind in _ITEM_TYPES)):
        return {"$value": put(array.tolist(), ""), **data}
    return {"$value": to_base64(array.tobytes()), "$encoding": "base64", **data}


def _read(data: Tagged, get: Get) -> Any:
    required("numpy", "ndarray")
    numpy = sys.modules["numpy"]
    shape = tuple(expect(length, int) for length in expect(data["$shape"], list))
    _check_layout(expect(data["$dtype"], str), shape)
    dtype = numpy.dtype(data["$dtype"])
    if "$encoding" in data:
        if dtype.kind == "U" and data["$value"]:
            raise Refusal("it is malformed: text is written as a list")
        return numpy.frombuffer(from_base64(data["$value"]), dtype).reshape(shape).copy()
    items = [get(data["$value"])]
    for length in shape:
        if any(len(expect(row, list)) != length for row in items):
            raise Refusal("it is malformed: its items do not have its shape")
        items = [item for row in items for item in row]
    for item in items:
        # Another tool may have rewritten 1.0 as 1.
        if not (dtype.kind == "f" and type(item) is int):
            expect(item, _ITEM_TYPES[dtype.kind])
    if dtype.kind in "SU":
        _check_padding(dtype, items)
    with numpy.errstate(over="raise"):
        return numpy.array(items, dtype).reshape(shape)


def _check_layout(dtype: str, shape: tuple[int, ...]) -> None:
    if not re.fullmatch(_DTYPE, dtype):
        raise Refusal(f"the dtype {dtype} is not supported")
    if len(shape) > 64 or not all(0 <= length <= MAX_ITEMS for length in shape):
        raise Refusal("its shape is out of bounds")
    if math.prod(length or 1 for length in shape) > MAX_ITEMS:
        raise Refusal(f"its shape has room for over {MAX_ITEMS} items")


def _check_padding(dtype: Any, texts: list[Any]) -> None:
    """Each item takes the dtype's full width, so a few characters could claim gigabytes."""
    if not dtype.itemsize or dtype.itemsize * len(texts) > 4096 + 1024 * (len(texts) + sum(map(len, texts))):
        raise Refusal("its dtype's width is out of proportion to its text")


ARRAY = TagForm("numpy.ndarray", _write, _read)
SCALAR = TagForm("numpy.generic", _write, lambda data, get: _read(data, get).reshape(())[()], "numpy-scalar")
