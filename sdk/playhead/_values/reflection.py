"""Finds classes by name, and reads and builds their instances, without running any of their code.

Everything is read through the descriptors of `type` and `ModuleType` themselves, and through an instance's raw storage.
`getattr` and `isinstance` would wake lazy modules, proxies and metaclasses.
"""

import gc
import os
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from playhead._values.contract import Refusal

T = TypeVar("T")

ABSENT: Any = object()
_MAIN = ("__main__", "__mp_main__")

namespace: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__
ancestry: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
qualname: Callable[[type], str] = vars(type)["__qualname__"].__get__
_short_name = vars(type)["__name__"].__get__
_module_name = vars(type)["__module__"].__get__
_module_namespace = vars(ModuleType)["__dict__"].__get__


def cached_by_class(function: Callable[[type], T]) -> Callable[[type], T]:
    """The cache is weak, or a class defined in a function would outlive its call and make the next one ambiguous."""
    results: WeakKeyDictionary[type, T] = WeakKeyDictionary()

    def cached(cls: type) -> T:
        try:
            return results[cls]
        except KeyError:
            return results.setdefault(cls, function(cls))

    return cached


def class_attribute(cls: type, name: str) -> Any:
    """What the class or a base defines under this name, unbound, or ABSENT."""
    for base in ancestry(cls):
        if (found := namespace(base).get(name, ABSENT)) is not ABSENT:
            return found
    return ABSENT


def loaded(module: str, name: str) -> Any:
    """The class of this qualified name in a module that is already imported, or None."""
    scope = _globals(module)
    found = None
    for part in name.split("."):
        found = scope.get(part)
        if found is None or not issubclass(type(found), type):
            return None
        scope = namespace(found)
    return found


def required(module: str, name: str) -> Any:
    if (cls := loaded(module, name)) is None:
        raise Refusal(f"{module} is not imported. Import it outside the boundary's body")
    return cls


def descends(cls: type, module: str, name: str) -> bool:
    wanted = loaded(module, name)
    return wanted is not None and any(base is wanted for base in ancestry(cls))


def name_of(cls: type) -> str:
    """`MODULE:NAME`, with the main module called what it would be if it were imported."""
    module = _home(cls)
    return f"{_main_name() if module in _MAIN else module}:{qualname(cls)}"


def find(full_name: str, fits: Callable[[type], bool]) -> type:
    """The class in the named module, else in the main one, else the only one of this name that fits."""
    module, _, name = full_name.rpartition(":")
    for home in (module, "__main__"):
        if (cls := loaded(home, name)) is not None and fits(cls):
            return cls  # type: ignore[no-any-return]
    candidates = _candidates(module, name, fits)
    if len(candidates) > 1 and "<locals>" in name:
        # A class from an earlier call of its function lingers until it is collected.
        candidates.clear()
        gc.collect()
        candidates = _candidates(module, name, fits)
    if len(candidates) == 1:
        return candidates[0]
    if name.endswith("]") and "[" in name:
        # pydantic makes `Page[Doc]` on first use, which may have been in a body that replay skips.
        return find(f"{module}:{name.partition('[')[0]}", fits)
    if candidates:
        raise Refusal(f"it is ambiguous: {', '.join(sorted(map(name_of, candidates)))} are all imported")
    if loaded(module, name) is not None:
        raise Refusal("the class of that name is not of the kind that was recorded")
    raise Refusal("no such class is imported. Import it outside the boundary's body")


def _candidates(module: str, name: str, fits: Callable[[type], bool]) -> list[type]:
    spelling = qualname if module else _short_name
    # A library's ConnectionError or TimeoutError must not turn into the built-in one.
    found = [cls for cls in _every_class() if spelling(cls) == name and _home(cls) != "builtins" and fits(cls)]
    preferences: tuple[Callable[[type], bool], ...] = (
        lambda cls: loaded(_home(cls), name) is cls,
        lambda cls: name_of(cls) == f"{module}:{name}",
        lambda cls: not any(_replaces(other, cls) for other in found),
    )
    for preferred in preferences:
        found = list(filter(preferred, found)) or found
    return found


def _replaces(new: type, old: type) -> bool:
    """`dataclass(slots=True)` makes a second class, and the first may live on in a closure."""
    fields = namespace(old).get("__dataclass_fields__", ABSENT)
    return namespace(new).get("__dataclass_fields__") is fields and "__slots__" not in namespace(old) and new is not old


def _every_class() -> list[type]:
    classes: list[type] = [object]
    seen: set[int] = set()
    for base in classes:
        subclasses: list[type] = type.__subclasses__(base)
        classes += [cls for cls in subclasses if id(cls) not in seen]
        seen.update(map(id, subclasses))
    return classes[1:]


def _globals(name: str) -> Mapping[str, Any]:
    module = sys.modules.get(name)
    return _module_namespace(module) if issubclass(type(module), ModuleType) else {}


def _home(cls: type) -> str:
    try:
        module = _module_name(cls)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def _main_name() -> str:
    main = _globals("__main__")
    if (spec := main.get("__spec__")) is not None:
        return str(spec.name)
    return os.path.splitext(os.path.basename(main.get("__file__") or "__main__"))[0]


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
                    with suppress(AttributeError):
                        state.setdefault(name, slot.__get__(instance))
    return state


def store(instance: object, name: str, value: object) -> None:
    """ABSENT removes the attribute."""
    slot = class_attribute(type(instance), name)
    if type(slot) is MemberDescriptorType:
        if value is not ABSENT:
            slot.__set__(instance, value)
        elif name in state_of(instance):
            slot.__delete__(instance)
    elif (own := _own_dict(instance)) is None:
        raise Refusal(f"it has no place for {name}")
    elif value is ABSENT:
        own.pop(name, None)
    else:
        own[name] = value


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
