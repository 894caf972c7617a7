"""pydantic's ValidationError, whose state is in Rust. Agents send its text to the model, so the text must hold."""

from contextlib import suppress
from typing import Any

from playhead._values.classes import loaded, required
from playhead._values.contract import Get, Put, Tagged, Unencodable, expect


def is_validation_error(cls: type) -> bool:
    return cls is loaded("pydantic_core", "ValidationError")


def write(error: Any, put: Put) -> Tagged:
    text = str(error)
    hidden = "input_value=" not in text
    lines = error.errors(include_url=False)
    # The error does not say whether it was JSON that failed, but its wording differs.
    mode = "python" if str(_build(type(error), error.title, lines, "python", hidden)) == text else "json"
    written = []
    for line in lines:
        entry = {key: put(line[key], f".{key}") for key in ("type", "loc", "msg")}
        for key in ("ctx",) if hidden else ("ctx", "input"):
            with suppress(KeyError, Unencodable):
                entry[key] = put(line[key], f".{key}")
        written.append(entry)
    return {"title": error.title, "errors": written, "mode": mode, "hide_input": hidden}


def read(cls: type, data: Tagged, get: Get) -> BaseException:
    lines = [{key: get(item) for key, item in expect(line, dict).items()} for line in expect(data["errors"], list)]
    return _build(cls, expect(data["title"], str), lines, expect(data["mode"], str), expect(data["hide_input"], bool))


def _build(cls: Any, title: str, lines: list[Tagged], mode: str, hidden: bool) -> BaseException:
    error: BaseException = cls.from_exception_data(title, [_line(cls, line) for line in lines], mode, hidden)
    return error


def _line(cls: Any, line: Tagged) -> Tagged:
    kind, context = expect(line["type"], str), expect(line.get("ctx", {}), dict)
    location = tuple(step if type(step) is int else expect(step, str) for step in expect(line["loc"], tuple))
    built = {"type": kind, "loc": location, "input": line.get("input"), **({"ctx": context} if context else {})}
    if all(type(name) is str and _is_inert(name, item) for name, item in context.items()):
        with suppress(KeyError, TypeError):
            cls.from_exception_data("", [built])
            return built
    return {
        **built,
        "type": required("pydantic_core", "PydanticCustomError")(kind, expect(line["msg"], str), context or None),
    }


def _is_inert(name: str, item: object) -> bool:
    """pydantic converts most of a context to numbers and text, which would call the methods of any other object."""
    plain = (str, int, float, bool, type(None), loaded("decimal", "Decimal"))
    return any(type(item) is kind for kind in plain) or (name == "error" and issubclass(type(item), BaseException))
