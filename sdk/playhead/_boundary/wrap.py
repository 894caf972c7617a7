"""`wrap`: boundaries on the methods of one object, such as a vector store's client."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, cast

from playhead._boundary.decorator import boundary, definition_of
from playhead._boundary.definition import names_in

T = TypeVar("T")


def wrap(
    obj: T,
    methods: Collection[str],
    *,
    name: str | None = None,
    kind: str = "retrieval",
    ignore: Collection[str] = (),
    mutates: bool | Collection[str] = False,
) -> T:
    """Makes each of these methods a boundary called NAME.method, and returns the object to use from now on.

    That is the same object, unless its type is written in C. `ignore` applies to the methods that have such a
    parameter, and may name `self` or `self.ATTRIBUTE`. `mutates` is true of all the methods, or names those that it
    is true of.
    """
    if isinstance(obj, type):
        raise TypeError(f"wrap takes an instance, not the class {obj.__name__}")
    prefix = name or (obj.__name__ if isinstance(obj, ModuleType) else type(obj).__name__)
    methods = names_in(methods)
    mutating = (methods if mutates else []) if isinstance(mutates, bool) else names_in(mutates)
    if unknown := sorted(set(mutating) - set(methods)):
        raise ValueError(f"mutates= names {', '.join(unknown)}, which is not among the methods")
    return cast(T, _wrapped(obj, methods, _Options(prefix, kind, names_in(ignore), mutating)))


class _Options(NamedTuple):
    prefix: str
    kind: str
    ignore: list[str]
    mutating: list[str]

    def around(self, method: str, bound: Callable[..., Any]) -> Callable[..., Any]:
        ignored = [parameter for parameter in self.ignore if _takes(bound, parameter)]
        name, mutates = f"{self.prefix}.{method}", method in self.mutating
        return boundary(bound, kind=self.kind, name=name, ignore=ignored, mutates=mutates)


def _wrapped(obj: object, methods: list[str], options: _Options) -> object:
    wrappers = {}
    for method in methods:
        existing = definition_of(bound := getattr(obj, method))
        if existing is None or existing.name != f"{options.prefix}.{method}":
            wrappers[method] = options.around(method, bound)
    return _install(obj, wrappers, options)


def _takes(method: Callable[..., Any], name: str) -> bool:
    if name.partition(".")[0] in ("self", "$variables"):
        return True
    try:
        parameters = inspect.signature(method).parameters
    except (TypeError, ValueError):
        return True
    return name in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def _install(obj: Any, wrappers: dict[str, Callable[..., Any]], options: _Options) -> object:
    """In place where it can, so that whoever holds the object already, the object included, reaches the boundaries."""
    cls: Any = type(obj)
    own = getattr(obj, "__dict__", None)
    # Special methods are looked up on the type, and a model that guards its attributes takes its dict for its fields.
    if isinstance(own, dict) and (cls.__setattr__ is object.__setattr__ or isinstance(obj, ModuleType)):
        by_type = {
            name for name in wrappers if name.startswith("__") or inspect.isdatadescriptor(getattr(cls, name, 0))
        }
    else:
        by_type = wrappers.keys() - (own or {}).keys()
    if by_type:
        members = {name: _Method(wrappers[name], name, obj, options) for name in by_type}
        try:
            twin = type(cls.__name__, (cls,), {"__slots__": (), "__module__": cls.__module__})
            for name, member in members.items():
                type.__setattr__(twin, name, member)
            object.__setattr__(obj, "__class__", twin)
        except TypeError:
            return _stand_in(obj, members)
    in_dict = wrappers.keys() - by_type
    if (methods := sorted(in_dict - (own or {}).keys())) and not isinstance(obj, ModuleType):
        vars(obj)["__reduce_ex__"] = partial(_reduced, obj.__reduce_ex__, methods, options)
    for name in in_dict:
        vars(obj)[name] = wrappers[name]
    return obj


def _reduced(reduce: Callable[[int], Any], methods: list[str], options: _Options, protocol: int) -> object:
    """For `copy` and `pickle`. A copy gets boundaries of its own, because the original's would call the original."""
    if isinstance(reduced := reduce(protocol), str):
        return reduced
    make, arguments, *rest = reduced

    def without_boundaries(state: Any) -> Any:
        if type(state) is tuple:  # Its dict and its slots.
            return tuple(map(without_boundaries, state))
        unwanted = (*methods, "__reduce_ex__")
        return {name: part for name, part in state.items() if name not in unwanted} if type(state) is dict else state

    return _remade, (make, arguments, methods, options), *map(without_boundaries, rest[:1]), *rest[1:]


def _remade(make: Callable[..., object], arguments: Any, methods: list[str], options: _Options) -> object:
    return _wrapped(make(*arguments), methods, options)


class _Method:
    """A class's attribute that is bound already."""

    def __init__(self, wrapper: Callable[..., Any], name: str, obj: object, options: _Options) -> None:
        self._wrapper, self._name, self._obj, self._options = wrapper, name, obj, options

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        if instance is self._obj or not issubclass(type(instance), type(self._obj)):
            return self._wrapper
        # A copy of the object has its class too.
        twin = next(cls for cls in type(instance).__mro__ if vars(cls).get(self._name) is self)
        return self._options.around(self._name, getattr(super(twin, instance), self._name))


_NOT_FORWARDED = {"__class__", "__new__", "__init__", "__del__", "__getattribute__", "__init_subclass__"}


def _stand_in(obj: object, members: dict[str, _Method]) -> object:
    def forward(name: str) -> Callable[..., object]:
        def call(self: object, *arguments: object, **options: object) -> object:
            result = getattr(obj, name)(*arguments, **options)
            return self if result is obj else result  # `with store as same` must not hand out the bare object.

        return call

    special = [name for name in dir(type(obj)) if name.startswith("__") and callable(getattr(obj, name, None))]
    namespace: dict[str, object] = {name: forward(name) for name in special if name not in _NOT_FORWARDED}
    namespace |= {"__getattr__": lambda _, name: getattr(obj, name), "__class__": property(lambda _: type(obj))}
    return type(type(obj).__name__, (), namespace | members)()
