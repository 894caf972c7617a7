"""Tuples, sets, and the mappings and queues that are not plain JSON."""

import json
from array import array
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from playhead._values.contract import Get, Put, Refusal, TagForm, Tagged, expect, is_plain_key, is_text
from playhead._values.reflection import SAFE_FACTORIES, is_dunder

MAX_COLLISIONS = 1000


def _write_items(items: Iterable[object], put: Put) -> Tagged:
    return {"$value": [put(item, f"[{index}]") for index, item in enumerate(items)]}


def write_mapping(mapping: Mapping[Any, object], put: Put) -> object:
    """An object if it can be one without looking like a tagged value, else a list of entries."""
    if all(type(key) is str and key not in ("$type", "$value") and is_text(key) for key in mapping):
        return {key: put(item, f"[{key!r}]") for key, item in mapping.items()}
    return _write_entries(mapping, put)


def read_mapping(data: object, get: Get) -> dict[Any, Any]:
    if type(data) is dict:
        return {key: get(item) for key, item in data.items()}
    pairs: list[tuple[Any, Any]] = []
    for entry in expect(data, list):
        if type(entry) is dict:
            pairs.extend(read_mapping(entry, get).items())
        else:
            key, item = expect(entry, list)
            pairs.append((get(key), get(item)))
    _without_collisions([key for key, _ in pairs])
    return dict(pairs)


def _write_entries(mapping: Mapping[Any, object], put: Put) -> list[Any]:
    """`[KEY, VALUE]` pairs. A name stays an object's key, because redaction goes by names such as "password"."""
    return [
        {key: put(item, f"[{key!r}]")}
        if is_plain_key(key)
        else [put(key, f".keys()[{index}]"), put(item, f".values()[{index}]")]
        for index, (key, item) in enumerate(mapping.items())
    ]


def _without_collisions(keys: list[Any]) -> list[Any]:
    """Numbers can be chosen to share a hash, which makes building a set or dict of them quadratic."""
    if len(keys) > MAX_COLLISIONS and max(Counter(map(hash, keys)).values()) > MAX_COLLISIONS:
        raise Refusal(f"over {MAX_COLLISIONS} of its keys have the same hash")
    return keys


def _read_items(data: Tagged, get: Get) -> list[Any]:
    return [get(item) for item in expect(data["$value"], list)]


def _write_set(value: Iterable[object], put: Put) -> Tagged:
    return {"$value": sorted(_write_items(value, put)["$value"], key=lambda item: json.dumps(item, sort_keys=True))}


def _write_ordered(value: Mapping[Any, object], put: Put) -> Tagged:
    """Writes entries, because its order counts and matching ignores the order of an object's keys."""
    return {"$value": _write_entries(value, put)}


def _write_dict(value: Mapping[Any, object], put: Put) -> Tagged:
    return {"$value": write_mapping(value, put)}


def _read_dict(data: Tagged, get: Get) -> dict[Any, Any]:
    return read_mapping(data["$value"], get)


def _write_defaultdict(value: "defaultdict[Any, object]", put: Put) -> Tagged:
    for name, factory in (*SAFE_FACTORIES.items(), (None, None)):
        if value.default_factory is factory:
            return {**_write_dict(value, put), "$factory": name}
    raise Refusal(f"its factory is none of {', '.join(SAFE_FACTORIES)}")


def _read_defaultdict(data: Tagged, get: Get) -> object:
    name = data.get("$factory")
    return defaultdict(None if name is None else SAFE_FACTORIES[name], _read_dict(data, get))


def _write_deque(value: "deque[object]", put: Put) -> Tagged:
    return _write_items(value, put) | ({} if value.maxlen is None else {"$maxlen": value.maxlen})


def _read_array(data: Tagged, get: Get) -> object:
    items = _read_items(data, get)
    if not set(map(type, items)) <= {int, float, str}:  # Any other object would be asked for its number.
        raise Refusal("it is malformed: its items are not numbers")
    return array(expect(data["$typecode"], str), items)


def _without_hooks(attributes: dict[str, Any]) -> dict[str, Any]:
    if any(is_dunder(expect(name, str)) for name in attributes):
        raise Refusal("it has an attribute with a special name")
    return attributes


FORMS = (
    TagForm("builtins.tuple", _write_items, lambda data, get: tuple(_read_items(data, get))),
    TagForm("builtins.set", _write_set, lambda data, get: set(_without_collisions(_read_items(data, get)))),
    TagForm("builtins.frozenset", _write_set, lambda data, get: frozenset(_without_collisions(_read_items(data, get)))),
    TagForm("builtins.dict", _write_dict, _read_dict),
    TagForm("collections.OrderedDict", _write_ordered, lambda data, get: OrderedDict(_read_dict(data, get))),
    TagForm("collections.defaultdict", _write_defaultdict, _read_defaultdict),
    TagForm("collections.Counter", _write_dict, lambda data, get: Counter(_read_dict(data, get))),
    TagForm("collections.deque", _write_deque, lambda data, get: deque(_read_items(data, get), data.get("$maxlen"))),
    TagForm("array.array", lambda value, put: _write_items(value, put) | {"$typecode": value.typecode}, _read_array),
    TagForm(
        "types.SimpleNamespace",
        lambda value, put: _write_dict(_without_hooks(dict(vars(value))), put),
        lambda data, get: SimpleNamespace(**_without_hooks(_read_dict(data, get))),
        "namespace",
    ),
)
