"""Finds the variables that a boundary's code reads from around it.

These count: a closure's cells, the arguments that a partial has bound, the data of a method's class, and the globals
that vary (`_Global` says which). The helpers that the code names are followed, if they are the agent's own.

A module's constants and tables do not count. They configure the body, which a replay skips, so they may well differ
between staging and a laptop; and they hold its secrets and every user's records.

A variable that some body assigns does not count either, because a replay does not repeat that.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import product
from threading import local
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from playhead._state.bytecode import Use, inner, innermost, is_code, reassigned_in, use_of_variable
from playhead._state.holders import VARIABLES, Holder
from playhead._state.layouts import SCALARS, codes_in, is_class_data, is_own, is_own_module, layout_of
from playhead._state.libraries import Sort, is_of_this_process, sort_of
from playhead._state.users import USER_NAMES
from playhead._values.reflection import ABSENT, ancestry, class_attribute, namespace, state_of

_USER_SETTINGS = {name for name in USER_NAMES if name.isupper()} - {"USER", "USERNAME"}
"""The environment's variables that say whom the agent acts for. The two others name the machine's own login."""
_MAX_ENTRIES = 100
"""A larger global dict is a table."""

Variable = tuple[str, str, Any, CodeType | None]
"""Its scope, its name, its value, and the code that has it in a cell."""

_scans: dict[int, _Scan] = {}
_globals: dict[tuple[int, str], _Global] = {}
_assigned: set[tuple[str, str]] = set()
"""The variables that the code of any boundary assigns, each as its scope and its name."""


def variables_of(
    function: object, instance: object, ignored: Collection[str], *, is_declared: bool
) -> dict[str, Holder]:
    """`instance` is the object that the function is a method of, or None. `ignored` is the boundary's `ignore`.

    A function that `is_declared` a boundary in its source is the agent's own, wherever it is installed.
    """
    if VARIABLES in ignored or (instance is None and _has_none(function)):
        return {}
    holders: dict[str, Holder] = {}
    readers: dict[str, tuple[CodeType, ...]] = {}
    for scope, name, value, code in _found_from(function, instance, is_declared):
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
            readers[key] = (*readers.get(key, ()), code) if code else ()
            view = _Global.user_entries if type(value) is _Global else None
            holders[key] = Holder(value, view=view, is_variable=True, use=partial(_use, readers[key], name))
    return holders


def _has_none(function: Any) -> bool:
    """A quick answer for most boundaries, which are a module's plain functions and read only its constants."""
    if type(function) is not FunctionType or function.__closure__ or function.__dict__:
        return False
    scan = _scan_of(function)
    return scan.is_own and not [each for each in scan.globals if each.what_counts() is not ABSENT]


def _use(readers: tuple[CodeType, ...], variable: str, attribute: str) -> Use:
    return Use.WHOLE if attribute else use_of_variable(readers, variable)


def _found_from(root: object, instance: object, is_declared: bool) -> list[Variable]:
    home = getattr(innermost(root), "__globals__", None)
    variables: list[Variable] = []
    waiting = [root]
    for function in waiting:
        found: list[Variable] = []
        if type(function) is partial:
            found += [("partial", name, value, None) for name, value in _bound_by(function).items()]
        elif type(function) is FunctionType and _is_own_code(function, home):
            scan = _scan_of(function)
            found += _cells(function, scan) if function.__closure__ else ()
            found += _class_attributes(instance, scan) if instance is not None else ()
            for each in scan.globals if is_declared or scan.is_own else ():
                if (value := each.what_counts()) is not ABSENT:
                    found.append((each.scope, each.name, value, None))
        if (wrapped := inner(function)) is not None:
            found.append(("", "", wrapped, None))
        for scope, name, value, code in found:
            if name and type(value) is MethodType and value.__self__ is not instance:
                variables.append((scope, name, value.__self__, None))
            if not name or is_code(value):
                waiting += () if any(value is other for other in waiting) else (value,)
            elif not issubclass(type(value), (type, ModuleType)):
                variables.append((scope, name, value, code))
    return variables


def _bound_by(function: partial[Any]) -> dict[str, object]:
    """By the parameters' names, because redaction knows a secret by its name."""
    try:
        positional = inspect.signature(function.func).bind_partial(*function.args).arguments
    except (TypeError, ValueError):
        positional = {"args": function.args}
    return {**positional, **function.keywords}


def _cells(function: FunctionType, scan: _Scan) -> Iterator[Variable]:
    scope = f"{scan.module}:{function.__qualname__.partition('.<locals>')[0]}"
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in scan.assigned:
            _assigned.add((scope, name))
        with suppress(ValueError):  # The cell is still empty.
            yield scope, name, cell.cell_contents, scan.code


def _class_attributes(instance: object, scan: _Scan) -> Iterator[Variable]:
    """The methods that the code names, and the data. A class method's `$self` holds its class's data already."""
    cls: Any = instance if issubclass(type(instance), type) else type(instance)
    names = {name for base in ancestry(cls)[:-1] for name in scan.names & namespace(base).keys() if is_own(base)}
    for name in sorted(names):
        value = class_attribute(cls, name)
        if is_code(value) or (cls is not instance and is_class_data(cls, name) and name not in state_of(instance)):
            yield "class", name, value, None


class _Scan:
    """What one function's code names and assigns. It is worked out once, at the first call that leads to it."""

    def __init__(self, function: FunctionType) -> None:
        self.code, self.namespace = function.__code__, function.__globals__
        self.module = str(self.namespace.get("__name__"))
        self.is_own = is_own_module(self.module, self.namespace.get("__file__"))
        self.names = {name for code in codes_in(self.code) for name in code.co_names}
        constants = {each for code in codes_in(self.code) for each in code.co_consts if type(each) is str}
        self._settings = () if self.names.isdisjoint(("environ", "getenv")) else sorted(constants & _USER_SETTINGS)
        self.assigned: set[str] = set()
        self._loaded: set[str] = set()
        attributes, before = set(), ""
        for instruction in (each for code in codes_in(self.code) for each in dis.get_instructions(code)):
            match instruction.opname, instruction.argval:
                case "LOAD_GLOBAL", name:
                    self._loaded.add(name)
                case "STORE_GLOBAL" | "STORE_DEREF", name:
                    self.assigned.add(name)
                case "STORE_ATTR", name:
                    attributes.add(name)
                case "LOAD_ATTR" | "LOAD_METHOD", "set":
                    self.assigned.add(before)  # It may be a ContextVar.
            before = instruction.argval if type(instruction.argval) is str else ""
        # The agent's other modules that it names, as in `auth.user`.
        modules = (vars(each) for each in map(self.namespace.get, sorted(self._loaded)) if type(each) is ModuleType)
        self._modules = [module for module in modules if is_own_module(module["__name__"], module.get("__file__"))]
        _assigned.update((self.module, name) for name in self.assigned & self.names)
        _assigned.update(product((module["__name__"] for module in self._modules), self.assigned | attributes))
        _assigned.update(("class", name) for name in attributes)

    @cached_property
    def globals(self) -> list[_Global]:
        """The globals that it reads, and those that its helpers read."""
        found, scans = [], [self]
        for scan in scans:
            found += [_Global(os.environ, name, True) for name in scan._settings]
            for module in (scan.namespace, *scan._modules):
                reassigned = reassigned_in(module)
                for name in sorted(module.keys() & (scan._loaded if module is scan.namespace else scan.names)):
                    if is_code(value := module[name]):
                        helper = innermost(value)
                        is_own_helper = type(helper) is FunctionType and _is_own_code(helper, self.namespace)
                        if is_own_helper and _scan_of(helper) not in scans:
                            scans.append(_scan_of(helper))
                    elif not issubclass(type(value), (type, ModuleType)):
                        found.append(_globals.setdefault((id(module), name), _Global(module, name, name in reassigned)))
        return found


class _Global:
    """One of a module's variables.

    A context variable, a thread's local and one that is named for a user count whole. Of another dict or object, the
    entries that are named for a user count. A single value counts if it is known to vary: code assigns it again and
    again, it came from the command line or names the environment's user, or it has changed since it was first read.
    """

    def __init__(self, module: Mapping[str, Any], name: str, is_reassigned: bool) -> None:
        self.scope, self.name, self._module = str(module.get("__name__")), name, module
        value = module.get(name)
        self._first = value if _is_simple(value) else None  # A client that is replaced must still be freed.
        is_users = type(value) in (str, int) and str(value) in filter(None, map(os.environ.get, _USER_SETTINGS))
        self._varies = is_reassigned or is_users or (type(value) is str and value in sys.argv[1:])

    def what_counts(self) -> object:
        """Its value, or itself if only `user_entries` count, or ABSENT."""
        value = self._module.get(self.name, ABSENT)
        if self.name in USER_NAMES:
            return value
        if type(value) is dict:
            return (
                ABSENT if len(value) > _MAX_ENTRIES or USER_NAMES.isdisjoint(value) or not self.user_entries() else self
            )
        if issubclass(type(value), (ContextVar, local)):
            return value
        if not _is_simple(value):
            return self if self.user_entries() else ABSENT
        if value is not self._first and not self._varies:
            self._varies = type(value) is not type(self._first) or value != self._first
        return value if self._varies else ABSENT

    def user_entries(self) -> dict[str, object]:
        """The entries that say whom the agent acts for. The user in a server's settings is not that."""
        entries = self._module.get(self.name)
        if type(entries) is not dict:
            layout = layout_of(type(entries))
            entries = layout.attributes(entries) if layout and layout.attributes else {}
        if len(entries) > _MAX_ENTRIES or USER_NAMES.isdisjoint(entries) or "host" in entries or "password" in entries:
            return {}
        return {name: entries[name] for name in USER_NAMES.intersection(entries) if type(entries[name]) is not list}


def _scan_of(function: FunctionType) -> _Scan:
    scan = _scans.get(id(function.__code__))
    if scan is None or scan.namespace is not function.__globals__:
        scan = _scans[id(function.__code__)] = _Scan(function)
    return scan


def _is_simple(value: object) -> bool:
    """Whether it is one value, such as a number, an id or a date, and no table or client that start-up has loaded."""
    cls = type(value)
    return cls in SCALARS or (cls.__hash__ is not None and sort_of(cls) in (Sort.ENCODABLE, Sort.SECRET))


def _is_own_code(function: FunctionType, home: object) -> bool:
    module = str(function.__globals__.get("__name__"))
    if function.__globals__ is home:
        return module.partition(".")[0] != "playhead"
    return is_own_module(module, function.__globals__.get("__file__"))
