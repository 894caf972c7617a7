"""A call's arguments by parameter name, as a step's input."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from functools import cached_property
from inspect import Parameter
from typing import Any

from playhead._values import encode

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
