"""Finds the variables that a boundary's code reads from around it.

These count: a closure's cells, the arguments that a partial has bound, the data of a method's class, and the globals
that vary while the agent runs. The helpers that the code names are followed, if they are the agent's own.

A module's constants and tables do not count. They configure the body, which a replay skips, so they may well differ
between staging and a laptop; and they hold its secrets and every user's records.

A variable that some body assigns does not count either, because a replay does not repeat that.
"""

from __future__ import annotations

import dis
import inspect
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from threading import local
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from playhead._state.holders import VARIABLES, Holder
from playhead._state.layouts import SCALARS, codes_in, is_class_data, is_own, is_own_module
from playhead._state.libraries import Sort, is_of_this_process, sort_of
from playhead._values.reflection import ABSENT, ancestry, class_attribute, namespace, state_of

_NAMES_A_USER = re.compile(r"(?i)_*(?:current_|active_)?(?:user|tenant|customer|account|org)(?:_?id|_?name)?")
_ASSIGNS = ("STORE_GLOBAL", "STORE_DEREF")
_STORE_GLOBAL = dis.opmap["STORE_GLOBAL"]

Variable = tuple[str, str, Any]
"""Its scope, its name and its value."""

_scans: dict[int, _Scan] = {}
_assigned: set[tuple[str, str]] = set()
"""The variables that the code of any boundary assigns, each as its scope and its name."""


def variables_of(
    function: object, instance: object, ignored: Collection[str], *, is_declared: bool
) -> dict[str, Holder]:
    """`instance` is the object that the function is a method of, or None. `ignored` is the boundary's `ignore`.

    A function that `is_declared` a boundary in its source is the agent's own, wherever it is installed.
    """
    if VARIABLES in ignored:
        return {}
    holders: dict[str, Holder] = {}
    for scope, name, value in list(_found_from(function, instance, is_declared)):
        key = f"{VARIABLES}.{name}"
        if (scope, name) in _assigned or name in ignored or key in ignored:
            continue
        if scope == "class" and (f"self.{name}" in ignored or f"cls.{name}" in ignored):
            continue
        if type(value) is ContextVar:
            value = value.get(None)
        elif issubclass(type(value), local):
            value = vars(value)
        while key in holders and holders[key].value is not value:  # Two helpers may use one name for different things.
            key = key.replace(".", "._", 1)
        if not is_of_this_process(name.lower(), value):
            holders[key] = Holder(value, is_variable=True)
    return holders


def _found_from(root: object, instance: object, is_declared: bool) -> Iterator[Variable]:
    home = getattr(_innermost(root), "__globals__", None)
    waiting, seen = [root], set()
    for function in waiting:
        if id(function) in seen:
            continue
        seen.add(id(function))
        found: list[Variable] = []
        if type(function) is partial:
            found += [("partial", name, value) for name, value in _bound_by(function).items()]
        elif type(function) is FunctionType and _is_own_code(function, home):
            scan = _scan_of(function)
            found += [*_cells(function, scan), *_class_attributes(instance, scan)]
            if is_declared or scan.is_own:
                found += scan.globals()
        if (inner := _inner(function)) is not None:
            waiting.append(inner)
        for scope, name, value in found:
            if type(value) is MethodType and value.__self__ is not instance:
                yield scope, name, value.__self__
            if _is_code(value):
                waiting.append(value)
            elif not issubclass(type(value), (type, ModuleType)):
                yield scope, name, value


def _bound_by(function: partial[Any]) -> dict[str, object]:
    """By the parameters' names, because redaction knows a secret by its name."""
    try:
        positional = inspect.signature(function.func).bind_partial(*function.args).arguments
    except (TypeError, ValueError):
        positional = {"args": function.args}
    return {**positional, **function.keywords}


def _cells(function: FunctionType, scan: _Scan) -> Iterator[Variable]:
    scope = f"{scan.module}:{function.__qualname__.partition('.<locals>')[0]}" if function.__closure__ else ""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in scan.assigned:
            _assigned.add((scope, name))
        with suppress(ValueError):  # The cell is still empty.
            yield scope, name, cell.cell_contents


def _class_attributes(instance: object, scan: _Scan) -> Iterator[Variable]:
    """The methods that the code names, and the data. A class method's `$self` holds its class's data already."""
    if instance is None:
        return
    cls = instance if issubclass(type(instance), type) else type(instance)
    assert isinstance(cls, type)
    names = {name for base in ancestry(cls)[:-1] if is_own(base) for name in scan.names & namespace(base).keys()}
    for name in sorted(names):
        value = class_attribute(cls, name)
        if _is_code(value) or (cls is not instance and is_class_data(cls, name) and name not in state_of(instance)):
            yield "class", name, value


class _Scan:
    """What one function's code names and assigns. It is worked out once, at the first call that leads to it."""

    def __init__(self, function: FunctionType) -> None:
        self.code, self.namespace = function.__code__, function.__globals__
        self.module = str(self.namespace.get("__name__"))
        self.is_own = is_own_module(self.module, self.namespace.get("__file__"))
        self.names = {name for code in codes_in(self.code) for name in code.co_names}
        self.assigned: set[str] = set()
        self.assigned_attributes: set[str] = set()
        for code in codes_in(self.code):
            before = ""
            for instruction in dis.get_instructions(code):
                if instruction.opname in _ASSIGNS:
                    self.assigned.add(instruction.argval)
                elif instruction.opname == "STORE_ATTR":
                    self.assigned_attributes.add(instruction.argval)
                elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and instruction.argval == "set":
                    self.assigned.add(before)  # It may be a ContextVar.
                before = instruction.argval if type(instruction.argval) is str else ""
        _assigned.update((self.module, name) for name in self.assigned & self.names)
        _assigned.update(("class", name) for name in self.assigned_attributes)

    def globals(self) -> Iterator[Variable]:
        for module, name, takes_objects in self._varying_globals:
            value = module.get(name, ABSENT)
            if value is not ABSENT and (takes_objects or _is_simple(value)):
                yield str(module.get("__name__")), name, value

    @cached_property
    def _varying_globals(self) -> list[tuple[dict[str, Any], str, bool]]:
        """Each one's module and name, and whether it counts even if it holds a collection or an object."""
        varying, scans = [], [self]
        for scan in scans:
            for module in scan._modules():
                reassigned = _reassigned_in(module)
                for name in sorted(scan.names):
                    value = module.get(name, ABSENT)
                    if _is_code(value):
                        helper = _innermost(value)
                        is_own_helper = type(helper) is FunctionType and _is_own_code(helper, self.namespace)
                        if is_own_helper and _scan_of(helper) not in scans:
                            scans.append(_scan_of(helper))
                    elif issubclass(type(value), (ContextVar, local)) or _NAMES_A_USER.fullmatch(name):
                        varying.append((module, name, True))
                    elif name in reassigned:
                        varying.append((module, name, False))
        return varying

    def _modules(self) -> Iterator[dict[str, Any]]:
        """The namespaces of its own module, and of the agent's other modules that it names, as in `auth.user`."""
        yield self.namespace
        for value in map(self.namespace.get, sorted(self.names)):
            if type(value) is ModuleType and is_own_module(value.__name__, vars(value).get("__file__")):
                _assigned.update((value.__name__, name) for name in self.assigned | self.assigned_attributes)
                yield vars(value)


def _scan_of(function: FunctionType) -> _Scan:
    scan = _scans.get(id(function.__code__))
    if scan is None or scan.namespace is not function.__globals__:
        scan = _scans[id(function.__code__)] = _Scan(function)
    return scan


def _reassigned_in(module: dict[str, Any]) -> set[str]:
    """The globals that the module's functions assign."""
    functions = (_innermost(value) for value in list(module.values()) if type(value) is FunctionType)
    codes: list[CodeType] = [
        code for each in functions if getattr(each, "__globals__", None) is module for code in codes_in(each.__code__)
    ]
    return {
        instruction.argval
        for code in codes
        if _STORE_GLOBAL in code.co_code[::2]  # Most code has none, and to disassemble it is slow.
        for instruction in dis.get_instructions(code)
        if instruction.opcode == _STORE_GLOBAL
    }


def _is_simple(value: object) -> bool:
    """Whether it is one value, such as a number, an id or a date, and no table or client that start-up has loaded."""
    cls = type(value)
    return cls in SCALARS or (cls.__hash__ is not None and sort_of(cls) in (Sort.ENCODABLE, Sort.SECRET))


def _is_own_code(function: FunctionType, home: object) -> bool:
    module = str(function.__globals__.get("__name__"))
    if function.__globals__ is home:
        return module.partition(".")[0] != "playhead"
    return is_own_module(module, function.__globals__.get("__file__"))


def _is_code(value: object) -> bool:
    return type(value) is FunctionType or _inner(value) is not None


def _inner(value: Any) -> object:
    """The function that a method, a partial, a property or a decorator's wrapper leads to, or None."""
    cls = type(value)
    if cls in (MethodType, classmethod, staticmethod):
        return value.__func__
    if cls in (partial, cached_property):
        return value.func
    if cls is property:
        return value.fget
    if cls is FunctionType:
        return vars(value).get("__wrapped__")
    return state_of(value).get("__wrapped__") if callable(value) and not issubclass(cls, type) else None


def _innermost(function: object) -> Any:
    while (inner := _inner(function)) is not None and inner is not function:
        function = inner
    return function
