"""Reads and builds instances through their raw storage, so that none of their class's code runs."""

from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Iterator
from types import BuiltinFunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from playhead._values.classes import ABSENT, ancestry, class_attribute, descends, namespace
from playhead._values.contract import Refusal

SAFE_FACTORIES: dict[str, type] = {
    cls.__name__: cls
    for cls in (bool, bytes, dict, float, frozenset, int, list, set, str, tuple, Counter, OrderedDict, deque)
}
"""The only default factories that decoding calls, or gives to a defaultdict."""

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_flags = vars(type)["__flags__"].__get__
_layout_base = vars(type)["__base__"].__get__


def layout_bases(cls: type) -> Iterator[type]:
    """The class and the bases that decide its memory layout, nearest first."""
    while cls is not None:
        yield cls
        cls = _layout_base(cls)


def is_native(cls: type) -> bool:
    """Whether the class is written in C, and so may hold state that no attribute shows."""
    made_by_python = _flags(cls) & (_IMMUTABLE_TYPE | _HEAP_TYPE) == _HEAP_TYPE
    return not made_by_python or type(namespace(cls).get("__new__")) is BuiltinFunctionType


def native_base(cls: type) -> type:
    return next(filter(is_native, layout_bases(cls)))


def blank(cls: type, base: Any = object, *content: object) -> Any:
    """A new instance, allocated by its built-in base."""
    if class_attribute(cls, "__del__") is not ABSENT:
        raise Refusal("its class has __del__, which would run on recorded data. Register a codec for it")
    return base.__new__(cls, *content)


def state_of(instance: object) -> dict[str, Any]:
    """A copy of what the instance holds in its slots and its `__dict__`."""
    state = dict(_own_dict(instance) or {})
    for base in ancestry(type(instance)):
        if "__slots__" in namespace(base):
            for name, slot in namespace(base).items():
                if type(slot) is MemberDescriptorType:
                    try:
                        state.setdefault(name, slot.__get__(instance))
                    except AttributeError:
                        continue
    return state


def store(instance: object, name: str, value: object) -> None:
    slot = class_attribute(type(instance), name)
    if type(slot) is MemberDescriptorType:
        slot.__set__(instance, value)
    elif (own := _own_dict(instance)) is not None:
        own[name] = value
    else:
        raise Refusal(f"it has no place for {name}")


def erase(instance: object, name: str) -> None:
    slot = class_attribute(type(instance), name)
    if type(slot) is not MemberDescriptorType:
        (_own_dict(instance) or {}).pop(name, None)
    elif name in state_of(instance):
        slot.__delete__(instance)


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_data_name(cls: type, name: str) -> bool:
    """Whether an attribute of this name would be mere data: no hook, and in front of no method or property."""
    hidden = class_attribute(cls, name)
    if is_dunder(name):
        return False
    if hidden is ABSENT or type(hidden) is MemberDescriptorType:
        return True
    return not callable(hidden) and class_attribute(type(hidden), "__get__") is ABSENT


def refuse_undeclared(cls: type, state: dict[str, Any], declared: Collection[str] = ()) -> None:
    """State that would be lost is an error. A cached property is not lost: it is computed again."""
    for name in state:
        if name in declared or is_dunder(name):
            continue
        if not descends(type(class_attribute(cls, name)), "functools", "cached_property"):
            raise Refusal(f"its attribute {name} is not a declared field")


def fresh_default(default: Any, factory: Any) -> Any:
    """A field's default for a new instance, or ABSENT if it has none that can be had without running code."""
    if any(factory is safe for safe in SAFE_FACTORIES.values()):
        return factory()
    kind = type(default)
    if kind is dict:
        return {key: fresh_default(item, None) for key, item in default.items()}
    if kind is list or kind is set:
        return kind(fresh_default(item, None) for item in default)
    return default


def _own_dict(instance: object) -> dict[str, Any] | None:
    for base in ancestry(type(instance)):
        descriptor = namespace(base).get("__dict__")
        if type(descriptor) is GetSetDescriptorType or type(descriptor) is MemberDescriptorType:
            return descriptor.__get__(instance)  # type: ignore[no-any-return]
    return None
