"""What was declared about a boundary, and how a call of it becomes a step."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import cached_property, partial
from inspect import Parameter
from string import Formatter
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from playhead._boundary.step import Step
from playhead._client.link import Link
from playhead._errors import warn_once
from playhead._kinds import DECLARABLE_KINDS
from playhead._state import Holder, bytecode, layouts, libraries, variables_of, watch
from playhead._values import encode

_UNKNOWN = inspect.signature(lambda *args, **kwargs: None)
_RECEIVERS = ("self", "cls")
_LITERALLY = str.maketrans({"*": "[*]", "?": "[?]", "[": "[[]"})

offered: ContextVar[tuple[Definition, dict[str, Holder]] | None] = ContextVar("playhead holders", default=None)
"""An adapter's way to give a tool's context to the boundary that the tool has of its own."""


class Definition:
    """One boundary."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        kind: str,
        name: str | None,
        ignore: str | Collection[str],
        mutates: bool,
        is_static: bool,
    ) -> None:
        if kind not in DECLARABLE_KINDS:
            raise ValueError(f"a boundary's kind is one of {', '.join(DECLARABLE_KINDS)}, not {kind!r}")
        own_name = _name_of(function)
        self.function = function
        self.name = name or own_name
        # One that `--boundary` made gives way to one that the source declares around it.
        self.is_implied = self.is_superseded = False
        self._kind = kind
        self._mutates = bool(mutates)
        self._is_template = "{" in self.name
        self._parameters = Parameters(function, names_in(ignore), is_method="." in own_name and not is_static)
        # A glob, because `.*` for each field would try every way to divide a name among them.
        self._glob = "".join(
            text.translate(_LITERALLY) + ("" if field is None else "*")
            for text, field, *_ in Formatter().parse(self.name)
        )

    def answers_to(self, name: str) -> bool:
        return fnmatchcase(name, self._glob)

    def step(self, link: Link, arguments: tuple[Any, ...], options: dict[str, Any]) -> Step | None:
        """None if the function is simply to be called."""
        if self.is_superseded:
            return None
        try:
            bound = self._parameters.bind(*arguments, **options)
        except TypeError:
            if self._parameters.are_certain:
                return None  # The call will raise the function's own TypeError before it reaches the body.
            bound = self._parameters.bind_loosely(arguments, options)
        name = self._fill_name(bound) if self._is_template else self.name
        counted, encoded, lost = self._parameters.encode(bound)
        try:
            holders = self._holders(bound)
        except Exception as error:  # No failure to read the agent's variables may reach it.
            holders, lost = {}, lost or f"its variables could not be read: {error!r}"
        if (offer := offered.get()) and offer[0] is self:
            holders |= offer[1]
        return Step(link, self._kind, name, encoded, mutates=self._mutates, lost=lost, watch=watch(counted, holders))

    def _holders(self, bound: dict[str, Any]) -> dict[str, Holder]:
        parameters, function = self._parameters, self.function
        is_declared = not self.is_implied and type(function) is not MethodType
        if parameters.ignores_receiver or (parameters.receiver is None and type(function) is FunctionType):
            return variables_of(function, None, parameters.ignored, is_declared=is_declared)
        if parameters.receiver not in bound:
            return holders_of(function, parameters.ignored_attributes, parameters.ignored, is_declared=is_declared)
        instance = bound[parameters.receiver]
        if self.is_implied:  # `--boundary` may name a library's class, and the rest of that library is not the agent's.
            layouts.adopt_class(instance if isinstance(instance, type) else type(instance))
        else:
            layouts.adopt_package(getattr(function, "__module__", None) or "__main__")
        variables = variables_of(function, instance, parameters.ignored, is_declared=is_declared)
        return {"$self": _own_instance(instance, function, parameters.ignored_attributes), **variables}

    def _fill_name(self, bound: dict[str, Any]) -> str:
        try:
            return self.name.format_map({"self": getattr(self.function, "__self__", None), **bound})
        except Exception as error:
            warn_once(self.name, f"the boundary name {self.name!r} cannot be filled in: {error!r}")
            return self.name


def holders_of(
    function: object, attributes: Collection[str] = (), ignored: Collection[str] = (), *, is_declared: bool = False
) -> dict[str, Holder]:
    """What a function carries into each call: its variables, and its instance without the named `attributes`."""
    instance = _instance_of(function)
    if instance is None:
        return variables_of(function, None, ignored, is_declared=is_declared)
    if layouts.is_own(instance if isinstance(instance, type) else type(instance)):
        code = type(function).__call__ if instance is function else function
        variables = variables_of(code, instance, ignored, is_declared=False)
        return {"$self": _own_instance(instance, code, attributes), **variables}
    return {"$self": Holder(instance, attributes, view=libraries.summary_of)}


def _own_instance(instance: object, method: object, ignored: Collection[str]) -> Holder:
    cls = instance if isinstance(instance, type) else type(instance)
    return Holder(instance, ignored, use=partial(bytecode.use_of_attribute, method, cls))


def _instance_of(function: object) -> object:
    """The object behind a bound method, a partial or a callable object, or None."""
    if type(function) is FunctionType:
        return None
    if isinstance(function, MethodType | BuiltinMethodType | MethodWrapperType):
        return None if isinstance(function.__self__, ModuleType) else function.__self__
    if type(function) is partial:
        return _instance_of(function.func)
    # A library's callable object is a decorator's wrapper, such as that of `functools.cache`.
    return function if layouts.is_own(function if isinstance(function, type) else type(function)) else None


def names_in(option: Collection[str]) -> list[str]:
    """One name may be given without a list around it."""
    return [option] if isinstance(option, str) else list(option)


def _name_of(function: Any) -> str:
    while not hasattr(function, "__qualname__"):
        function = getattr(function, "func", type(function))  # A partial, or an object that can be called.
    return str(function.__qualname__).rpartition("<locals>.")[2]


class Parameters:
    """Turns a call's arguments into a step's input, by parameter name."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str], *, is_method: bool) -> None:
        try:
            self._signature = inspect.signature(function)
        except (TypeError, ValueError):
            self._signature = _UNKNOWN
        self._all = self._signature.parameters
        # A decorator may take other arguments than the function whose signature it shows.
        self.are_certain = inspect.isfunction(function) and not {"__wrapped__", "__signature__"} & vars(function).keys()
        self._keywords = next((name for name, one in self._all.items() if one.kind is one.VAR_KEYWORD), None)
        self._rest = next((name for name, one in self._all.items() if one.kind is one.VAR_POSITIONAL), None)
        parameters = {name for name in ignore if name.partition(".")[0] not in (*_RECEIVERS, "$variables")}
        if self._keywords is None and (unknown := sorted(parameters - self._all.keys())):
            raise ValueError(f"ignore= names {', '.join(unknown)}, but the parameters are {', '.join(self._all)}")
        first = next(iter(self._all), None)
        self.receiver = first if is_method and first in _RECEIVERS else None
        self.ignored = frozenset(ignore)
        self.ignores_receiver = not self.ignored.isdisjoint(_RECEIVERS)
        self.ignored_attributes = {name.partition(".")[2] for name in ignore if name.startswith(("self.", "cls."))}

    @cached_property
    def bind(self) -> Callable[..., dict[str, Any]]:
        """A function with the same parameters that returns them: exact, and many times faster than Signature.bind."""
        bare = [one.replace(default=Parameter.empty, annotation=Parameter.empty) for one in self._all.values()]
        fields = ", ".join(f"{name!r}: {name}" for name in self._all)
        binder: Callable[..., dict[str, Any]] = eval(f"lambda {str(inspect.Signature(bare))[1:-1]}: {{{fields}}}", {})
        optional = [one for one in self._all.values() if one.default is not Parameter.empty]
        binder.__defaults__ = tuple(one.default for one in optional if one.kind is not one.KEYWORD_ONLY)
        binder.__kwdefaults__ = {one.name: one.default for one in optional if one.kind is one.KEYWORD_ONLY}
        return binder

    def bind_loosely(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
        """For a call that the signature does not fit."""
        if self.receiver and arguments:
            return {self.receiver: arguments[0], "*": list(arguments[1:]), **options}
        return {"*": list(arguments), **options}

    def encode(self, bound: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], str | None]:
        """The arguments that count, as they are and encoded, and what was wrong if one could not be encoded."""
        encoded: dict[str, Any] = {}
        counted, lost = {}, None
        for name, value in bound.items():
            if name == self.receiver or name in self.ignored:
                continue
            if type(value) is str and value.isascii():  # It is JSON already, and no body can change it.
                encoded[name] = value
                continue
            if name == self._rest and type(value) is tuple:
                value = list(value)
            elif name == self._keywords and type(value) is dict:
                value = {key: item for key, item in value.items() if key not in self.ignored}
            try:
                encoded[name], counted[name] = encode(value), value
            except Exception as error:
                # A default such as a sentinel says only that the caller passed nothing.
                if name not in self._all or value is not self._all[name].default:
                    lost = lost or f"its argument {name} could not be recorded: {error}"
        return counted, encoded, lost
