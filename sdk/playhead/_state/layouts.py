"""Which objects are looked into, and how their content is read without running their code.

Containers, records and the agent's own classes are. A library's other objects, such as clients and locks, are not:
their insides differ from one process to the next.
"""

from __future__ import annotations

import os
import re
import sys
from array import array
from collections import ChainMap, OrderedDict, UserDict, UserList, deque
from collections.abc import Callable, Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from playhead._values import classes, models
from playhead._values.reflection import (
    ABSENT,
    ancestry,
    class_attribute,
    descends,
    is_data_name,
    is_native,
    loaded,
    namespace,
    state_of,
)

SCALARS = frozenset({str, int, float, bool, type(None)})
PYDANTIC_PARTS = ("__pydantic_private__", "__pydantic_extra__", "__pydantic_fields_set__", "__fields_set__")
BYTES_PER_VALUE = 64
"""Text and buffers weigh as much as one value for each so many bytes."""

_HANDLE_METHODS = ("close", "aclose", "acquire", "shutdown", "dispose", "__exit__", "__aexit__")
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_IMMUTABLE = (str, int, float, bytes, complex, Enum, type, ModuleType, BaseException)
_PLAIN = (SimpleNamespace, UserDict, UserList, ChainMap)
# A subclass comes before its base. Each function copies the content, past anything that a subclass overrides.
_CONTAINERS: dict[type, Callable[[Any], Any]] = {
    OrderedDict: lambda value: dict(OrderedDict.items(value)),
    dict: lambda value: dict(dict.items(value)),
    list: list.copy,
    deque: lambda value: list(deque.__iter__(value)),
    tuple: lambda value: list(tuple.__iter__(value)),
    set: set.copy,
    frozenset: lambda value: set(frozenset.__iter__(value)),
    bytearray: lambda value: bytes(memoryview(value)),
    array: array.tobytes,
}


class Layout(NamedTuple):
    base: Any = None
    """The built-in container that the class is or descends from, if any."""
    items: Callable[[Any], Any] | None = None
    """Copies that container's content, as a list, a dict, a set or bytes."""
    attributes: Callable[[Any], dict[str, Any]] | None = None
    inherited: frozenset[str] = frozenset()
    """The attributes that belong to an installed library's base class, and are not among those."""

    def size(self, value: Any) -> int:
        if self.base is None:
            return 1
        if type(value) is dict or type(value) is list:
            return 1 + len(value)
        if self.base in (bytearray, array):
            return 1 + len(value) // BYTES_PER_VALUE
        if self.base not in _CONTAINERS:  # It is a numpy array.
            return 1 + int(value.nbytes) // BYTES_PER_VALUE
        return 1 + int(self.base.__len__(value))


_BUILT_IN = {base: Layout(base, items) for base, items in _CONTAINERS.items()} | {dict: Layout(dict, dict.copy)}
_layouts: WeakKeyDictionary[type, Layout | None] = WeakKeyDictionary()
_own_packages: set[str] = set()
_own_classes: WeakSet[type] = WeakSet()


def layout_of(cls: type) -> Layout | None:
    """None for a class whose instances are not looked into."""
    if type(cls) is type and (layout := _BUILT_IN.get(cls)):
        return layout
    try:
        return _layouts[cls]
    except KeyError:
        return _layouts.setdefault(cls, _choose(cls))


def layout_of_root(value: object) -> Layout | None:
    """A class is looked into only where a class method is called on it."""
    return CLASS if issubclass(type(value), type) else layout_of(type(value))


def adopt_package(module: str) -> None:
    """Code that declares a boundary is the agent's own, wherever it is installed."""
    if (package := module.partition(".")[0]) not in _own_packages:
        _own_packages.add(package)
        _layouts.clear()


def adopt_class(cls: type) -> None:
    if cls not in _own_classes:
        _own_classes.add(cls)
        _layouts.pop(cls, None)


def is_own(cls: type) -> bool:
    module = str(cls.__module__)
    if module.partition(".")[0] in _own_packages or cls in _own_classes:
        return True
    return not is_native(cls) and is_own_module(module, _file_of(cls))


def is_own_module(name: str, file: object) -> bool:
    package, path = name.partition(".")[0], str(file or "")
    return package in _own_packages or not (
        package == "playhead" or _is_standard(name, path) or _INSTALLED.search(path)
    )


def is_standard(cls: type) -> bool:
    return _is_standard(str(cls.__module__), _file_of(cls))


def _is_standard(module: str, file: str) -> bool:
    """An agent's own module may have the name of one in the standard library."""
    is_named_so = module.partition(".")[0] in sys.stdlib_module_names
    return is_named_so and (file or _STANDARD_LIBRARY).startswith(_STANDARD_LIBRARY)


def codes_in(code: CodeType) -> list[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if type(constant) is CodeType]
    return codes


def is_handle(cls: type) -> bool:
    """Whether it stands for something outside the program, as a client, a connection or a lock does."""
    return any(class_attribute(cls, name) is not ABSENT for name in _HANDLE_METHODS)


def _file_of(cls: type) -> str:
    return str(getattr(sys.modules.get(cls.__module__), "__dict__", {}).get("__file__") or "")


def _choose(cls: type) -> Layout | None:
    if issubclass(cls, _IMMUTABLE) or models.SECRET.fits(cls):
        return None
    if cls is loaded("numpy", "ndarray"):
        return Layout(cls, lambda value: value.tobytes())
    base = next((base for base in _CONTAINERS if issubclass(cls, base)), None)
    if is_own(cls):
        hidden = _kept_by_libraries(cls)
        extends_a_library = not all(is_own(each) or is_standard(each) for each in ancestry(cls))
        inherited = hidden if extends_a_library else frozenset()
        return Layout(base, base and _CONTAINERS[base], lambda value: _attributes(value, hidden), inherited)
    if base:
        return Layout(base, _CONTAINERS[base])
    if issubclass(cls, _PLAIN):
        return Layout(attributes=_attributes)
    if (fields := _fields_of(cls)) and not is_handle(cls):
        return Layout(attributes=lambda value: {name: part for name, part in state_of(value).items() if name in fields})
    return None


def _fields_of(cls: type) -> set[str]:
    if models.MODEL.fits(cls):
        return {*models.declared_fields(cls), *PYDANTIC_PARTS} - {"__pydantic_private__"}
    return set(classes.declared_fields(cls)) if classes.RECORD.fits(cls) else set()


def _attributes(value: object, hidden: frozenset[str] = frozenset()) -> dict[str, Any]:
    return {
        name: part
        for name, part in state_of(value).items()
        if type(name) is str and name not in hidden and (name[:2] != "__" or name in PYDANTIC_PARTS)
    }


def _kept_by_libraries(cls: type) -> frozenset[str]:
    """The names that only a library's base class uses, such as a thread's `_ident`."""
    theirs: set[str] = set()
    ours = _fields_of(cls) | set(PYDANTIC_PARTS)
    for base in ancestry(cls):
        if is_own(base) or base in _PLAIN:
            ours.update(_names_in(base), namespace(base))
        elif not descends(base, "pydantic.main", "BaseModel"):
            theirs.update(_names_in(base))
    return frozenset(theirs - ours)


def _names_in(cls: type) -> Iterator[str]:
    for member in list(namespace(cls).values()):
        function = member.fget if type(member) is property else member
        while type(function) is FunctionType:
            for code in codes_in(function.__code__):
                yield from code.co_names
            function = vars(function).get("__wrapped__")


def _class_data(cls: type) -> dict[str, Any]:
    """A class's own data, and that of the agent's classes that it inherits from."""
    found = {name: value for base in ancestry(cls)[::-1] if is_own(base) for name, value in namespace(base).items()}
    return {
        name: found[name] for name in found if not name.startswith(("_abc_", "model_")) and is_class_data(cls, name)
    }


def is_class_data(cls: type, name: str) -> bool:
    return is_data_name(cls, name) and class_attribute(type(class_attribute(cls, name)), "__get__") is ABSENT


CLASS = Layout(attributes=_class_data)
