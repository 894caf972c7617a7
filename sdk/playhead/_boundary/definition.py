"""What was declared about a boundary, and how a call of it becomes a step.

A call's arguments by parameter name, as a step's input.
"""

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
from playhead._client import link as _link
from playhead._errors import warn_once
from playhead._state import Holder, layouts, watch
from playhead._values import encode

KINDS = ("tool", "llm", "retrieval", "memory", "http")
_LITERALLY = str.maketrans({"*": "[*]", "?": "[?]", "[": "[[]"})

offered: ContextVar[tuple[Definition, dict[str, Holder]] | None] = ContextVar("playhead holders", default=None)
"""An adapter's way to give a tool's context to the boundary that the tool has of its own."""


class Definition:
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
        if kind not in KINDS:
            raise ValueError(f"a boundary's kind is one of {', '.join(KINDS)}, not {kind!r}")
        own_name = _name_of(function)
        self.function = function
        self.name = name or own_name
        # One that `--boundary` made gives way to one that the source declares around it.
        self.is_implied = self.is_superseded = False
        self._kind = kind
        self._mutates = bool(mutates)
        self._is_template = "{" in self.name
        self._parameters = Parameters(
            function, [ignore] if isinstance(ignore, str) else ignore, is_method="." in own_name and not is_static
        )
        # A glob, because `.*` for each field would try every way to divide a name among them.
        self._glob = "".join(
            text.translate(_LITERALLY) + ("" if field is None else "*")
            for text, field, *_ in Formatter().parse(self.name)
        )

    def answers_to(self, name: str) -> bool:
        return fnmatchcase(name, self._glob)

    def step(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Step | None:
        """None if the function is simply to be called."""
        link = _link.current()
        if link is None or self.is_superseded:
            return None
        try:
            bound = self._parameters.bind(*arguments, **options)
        except TypeError:
            if self._parameters.are_certain:
                return None  # The call will raise the function's own TypeError before it reaches the body.
            bound = self._parameters.bind_loosely(arguments, options)
        name = self._fill_name(bound) if self._is_template else self.name
        counted, encoded, lost = self._parameters.encode(bound)
        holders = self._instance(bound)
        if (offer := offered.get()) and offer[0] is self:
            holders |= offer[1]
        return Step(link, self._kind, name, encoded, mutates=self._mutates, lost=lost, watch=watch(counted, holders))

    def _instance(self, bound: dict[str, Any]) -> dict[str, Holder]:
        parameters = self._parameters
        if parameters.ignores_receiver:
            return {}
        if parameters.receiver not in bound:
            return instance_of(self.function, parameters.ignored_attributes)
        instance = bound[parameters.receiver]
        if self.is_implied:  # `--boundary` may name a library's class, and the rest of that library is not the agent's.
            layouts.adopt_class(instance if isinstance(instance, type) else type(instance))
        else:
            layouts.adopt_package(getattr(self.function, "__module__", None) or "__main__")
        return {"$self": Holder(instance, parameters.ignored_attributes)}

    def _fill_name(self, bound: dict[str, Any]) -> str:
        try:
            return self.name.format_map({"self": getattr(self.function, "__self__", None), **bound})
        except Exception as error:
            warn_once(self.name, f"the boundary name {self.name!r} cannot be filled in: {error!r}")
            return self.name


def instance_of(function: object, ignored: Collection[str] = ()) -> dict[str, Holder]:
    """The object that a bound method, a partial or a callable object carries into each call."""
    if type(function) is FunctionType:
        return {}
    instance = (
        function.__self__ if isinstance(function, MethodType | BuiltinMethodType | MethodWrapperType) else function
    )
    if instance is None or isinstance(instance, ModuleType):
        return {}
    if type(instance) is partial:
        return instance_of(instance.func, ignored)
    is_own = layouts.is_own(instance if isinstance(instance, type) else type(instance))
    if not is_own and instance is function:  # A decorator's wrapper, such as that of `functools.cache`.
        return {}
    return {"$self": Holder(instance, ignored, is_library_object=not is_own)}


def _name_of(function: Any) -> str:
    while not hasattr(function, "__qualname__"):
        function = getattr(function, "func", type(function))  # A partial, or an object that can be called.
    return str(function.__qualname__).rpartition("<locals>.")[2]


_UNKNOWN = inspect.signature(lambda *args, **kwargs: None)
_RECEIVERS = ("self", "cls")


class Parameters:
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
        parameters = {name for name in ignore if name.partition(".")[0] not in _RECEIVERS}
        if self._keywords is None and (unknown := sorted(parameters - self._all.keys())):
            raise ValueError(f"ignore= names {', '.join(unknown)}, but the parameters are {', '.join(self._all)}")
        first = next(iter(self._all), None)
        self.receiver = first if is_method and first in _RECEIVERS else None
        self._ignored = frozenset(ignore)
        self.ignores_receiver = not self._ignored.isdisjoint(_RECEIVERS)
        self.ignored_attributes = frozenset(name.partition(".")[2] for name in self._ignored - parameters)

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
        counted, encoded, lost = {}, {}, None
        for name, value in bound.items():
            if name == self.receiver or name in self._ignored:
                continue
            if name == self._rest and type(value) is tuple:
                value = list(value)
            elif name == self._keywords and type(value) is dict:
                value = {key: item for key, item in value.items() if key not in self._ignored}
            try:
                encoded[name], counted[name] = encode(value), value
            except Exception as error:
                # A default such as a sentinel says only that the caller passed nothing.
                if name not in self._all or value is not self._all[name].default:
                    lost = lost or f"its argument {name} could not be recorded: {error}"
        return counted, encoded, lost
