"""The forms of pydantic's models (versions 1 and 2), secrets, URLs and ValidationError.

Fields go by name, not by alias, and nothing is validated. A ValidationError keeps its state in Rust, and agents send
its text to the model, so it is rebuilt to give the same text.
"""

from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from playhead._values.classes import Fields, read_fields, write_fields
from playhead._values.containers import read_mapping, write_mapping
from playhead._values.contract import ClassForm, Get, Put, Refusal, TagForm, Tagged, Unencodable, expect, is_plain_key
from playhead._values.reflection import (
    ABSENT,
    blank,
    class_attribute,
    descends,
    fresh_default,
    is_data_name,
    is_dunder,
    loaded,
    name_of,
    refuse_undeclared,
    required,
    state_of,
    store,
)

MASK = "**********"
_PACKAGES = ("pydantic", "pydantic.v1")
_SECRETS = ("SecretStr", "SecretBytes", "Secret")

masked_types: set[str] = set()
"""Empty until a secret has been masked, so that most programs need not look for any."""


def _is_model(cls: type) -> bool:
    return any(descends(cls, f"{package}.main", "BaseModel") for package in _PACKAGES)


def _is_version_1(cls: type) -> bool:
    return class_attribute(cls, "__pydantic_fields_set__") is ABSENT


def declared_fields(cls: type) -> dict[str, Any]:
    """Each release line keeps its fields under another name."""
    places = (class_attribute(cls, name) for name in ("__pydantic_fields__", "model_fields", "__fields__"))
    return next((fields for fields in places if type(fields) is dict), {})


def _default(field: Any) -> tuple[Any, Any]:
    undefined = type(field.default).__name__ in ("PydanticUndefinedType", "UndefinedType")
    lacks = undefined or field.default_factory is not None or getattr(field, "required", False) is True
    return ABSENT if lacks else field.default, field.default_factory


def _allows_extras(cls: type) -> bool:
    if _is_version_1(cls):
        return bool(class_attribute(class_attribute(cls, "__config__"), "extra") == "allow")
    return bool(class_attribute(cls, "model_config").get("extra") == "allow")


def _is_private(cls: type, name: str) -> bool:
    """Declared, or just assigned, as openai and anthropic do with `_request_id`."""
    if name in class_attribute(cls, "__private_attributes__"):
        return True
    return name[:1] == "_" and not is_dunder(name) and class_attribute(cls, name) is ABSENT


def _write_model(value: object, put: Put) -> Tagged:
    cls = type(value)
    fields, state = declared_fields(cls), state_of(value)
    rest = {name: item for name, item in state.items() if name not in fields}
    private = {name: rest.pop(name) for name in list(rest) if _is_private(cls, name)}
    private.update(state.get("__pydantic_private__") or {})
    extras = dict(state.get("__pydantic_extra__") or {})
    if _is_version_1(cls) and _allows_extras(cls):
        extras = {name: rest.pop(name) for name in list(rest) if is_data_name(cls, name)}
    refuse_undeclared(cls, rest)
    _check_extras(cls, extras)

    data = write_fields(fields, state, put)
    inline = {name: item for name, item in extras.items() if is_plain_key(name) and name not in fields}
    data.update(write_fields(inline, inline, put))
    if len(inline) < len(extras):
        data["$extra"] = write_mapping({name: item for name, item in extras.items() if name not in inline}, put)
    given = state["__fields_set__" if _is_version_1(cls) else "__pydantic_fields_set__"]
    if unset := [name for name in (*fields, *extras) if name not in given]:
        data["$unset"] = unset
    for name, item in private.items():
        # Private attributes are where models keep clients and locks.
        with suppress(Unencodable):
            encoded = put(item, f".{name}")
            data.setdefault("$private", {})[name] = encoded
    return data


def _check_extras(cls: type, extras: dict[str, Any]) -> None:
    for name in extras:
        if not _allows_extras(cls):
            raise Refusal(f"its fields changed: the class has no {expect(name, str)}")
        # Version 1 keeps extras in `__dict__`, where they would hide methods.
        if is_dunder(expect(name, str)) or (_is_version_1(cls) and not is_data_name(cls, name)):
            raise Refusal(f"its extra field {name} would hide a method")


def _read_model(cls: type, data: Tagged, get: Get) -> object:
    instance = blank(cls)
    fields: Fields = {name: _default(field) for name, field in declared_fields(cls).items()}
    inline = {name: get(item) for name, item in data.items() if name[:1] != "$" and name not in fields}
    extras = inline | read_mapping(data.get("$extra", {}), get)
    _check_extras(cls, extras)
    state = read_fields(fields, {name: item for name, item in data.items() if name not in inline}, get)
    given = {*(name for name in fields if name in data), *extras}.difference(expect(data.get("$unset", []), list))
    private = _read_private(cls, expect(data.get("$private", {}), dict), get)
    if _is_version_1(cls):
        state |= {**extras, **private, "__fields_set__": given}
    else:
        declared = {
            name: private.pop(name) for name in class_attribute(cls, "__private_attributes__") if name in private
        }
        state |= private
        internals = {
            "__pydantic_fields_set__": given,
            "__pydantic_extra__": extras if _allows_extras(cls) else None,
            "__pydantic_private__": declared if class_attribute(cls, "__private_attributes__") else None,
        }
        for name, item in internals.items():
            # RootModel replaces two of the slots with a constant None.
            if item is not None or type(class_attribute(cls, name)) is MemberDescriptorType:
                state[name] = item
    for name, item in state.items():
        store(instance, name, item)
    return instance


def _read_private(cls: type, data: Tagged, get: Get) -> dict[str, Any]:
    declared = class_attribute(cls, "__private_attributes__")
    private = {name: fresh_default(*_default(attribute)) for name, attribute in declared.items()}
    for name, item in data.items():
        if not _is_private(cls, name):
            raise Refusal(f"its fields changed: {name} is not a private attribute")
        private[name] = get(item)
    return {name: item for name, item in private.items() if item is not ABSENT}


def _is_secret(cls: type, names: tuple[str, ...] = _SECRETS) -> bool:
    return any(descends(cls, f"{package}.types", name) for package in _PACKAGES for name in names)


def _write_secret(value: object, put: Put) -> Tagged:
    masked_types.add(name_of(type(value)))
    return {"$value": MASK}


def _read_secret(cls: type, data: Tagged, get: Get) -> object:
    instance = blank(cls)
    store(instance, "_secret_value", MASK.encode() if _is_secret(cls, ("SecretBytes",)) else MASK)
    return instance


def _write_url(value: object, put: Put) -> Tagged:
    return {"$value": str(value)}


def _read_core_url(data: Tagged, get: Get) -> object:
    return required("pydantic_core", "Url")(expect(data["$value"], str))


def _read_url(cls: type, data: Tagged, get: Get) -> object:
    instance = blank(cls)
    store(instance, "_url", _read_core_url(data, get))
    return instance


MODEL = ClassForm(_is_model, _write_model, _read_model, has_fields=True)
SECRET = ClassForm(_is_secret, _write_secret, _read_secret, has_fields=False)
URL = ClassForm(lambda cls: descends(cls, "pydantic.networks", "_BaseUrl"), _write_url, _read_url, has_fields=False)
CORE_URL = TagForm("pydantic_core.Url", _write_url, _read_core_url, "pydantic-url")


def is_validation_error(cls: type) -> bool:
    return cls is loaded("pydantic_core", "ValidationError")


def write_validation_error(error: Any, put: Put) -> Tagged:
    text = str(error)
    hidden = "input_value=" not in text
    lines = error.errors(include_url=False)
    # The error does not say whether it was JSON that failed, but its wording differs.
    mode = "python" if str(_validation_error(type(error), error.title, lines, "python", hidden)) == text else "json"
    written = []
    for line in lines:
        entry = {key: put(line[key], f".{key}") for key in ("type", "loc", "msg")}
        for key in ("ctx",) if hidden else ("ctx", "input"):
            with suppress(KeyError, Unencodable):
                entry[key] = put(line[key], f".{key}")
        written.append(entry)
    return {"title": error.title, "errors": written, "mode": mode, "hide_input": hidden}


def read_validation_error(cls: type, data: Tagged, get: Get) -> Any:
    lines = [{key: get(item) for key, item in expect(line, dict).items()} for line in expect(data["errors"], list)]
    title, mode = expect(data["title"], str), expect(data["mode"], str)
    return _validation_error(cls, title, lines, mode, expect(data["hide_input"], bool))


def _validation_error(cls: Any, title: str, lines: list[Tagged], mode: str, hidden: bool) -> Any:
    return cls.from_exception_data(title, [_line(cls, line) for line in lines], mode, hidden)


def _line(cls: Any, line: Tagged) -> Tagged:
    kind, context = expect(line["type"], str), expect(line.get("ctx", {}), dict)
    location = tuple(step if type(step) is int else expect(step, str) for step in expect(line["loc"], tuple))
    built = {"type": kind, "loc": location, "input": line.get("input"), **({"ctx": context} if context else {})}
    if all(type(name) is str and _is_inert(name, item) for name, item in context.items()):
        with suppress(KeyError, TypeError):
            cls.from_exception_data("", [built])
            return built
    custom = required("pydantic_core", "PydanticCustomError")
    return built | {"type": custom(kind, expect(line["msg"], str), context or None)}


def _is_inert(name: str, item: object) -> bool:
    """pydantic converts most of a context to numbers and text, which would call the methods of any other object."""
    plain = (str, int, float, bool, type(None), loaded("decimal", "Decimal"))
    return any(type(item) is kind for kind in plain) or (name == "error" and issubclass(type(item), BaseException))
