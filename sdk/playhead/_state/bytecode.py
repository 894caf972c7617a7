"""What can be told from the agent's code without running it: what it assigns, what it counts, and what it reads."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cache, cached_property, partial
from itertools import dropwhile, pairwise, takewhile
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from playhead._state.layouts import codes_in, is_own, is_own_module
from playhead._values.reflection import class_attribute, namespace, state_of

_STORE_GLOBAL = dis.opmap["STORE_GLOBAL"]
_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_DUPLICATES = ("COPY", "DUP_TOP")
_WRITES_ITEM = (*_DUPLICATES, "STORE_SUBSCR")


class Use(Enum):
    """How a boundary's code uses an attribute or a variable."""

    NONE = auto()
    BY_KEY = auto()
    WHOLE = auto()


def inner(value: Any) -> object:
    """The function that a method, a partial, a property or a decorator's wrapper leads to, or None."""
    cls = type(value)
    if cls is FunctionType:
        return value.__dict__.get("__wrapped__")
    if cls in (MethodType, classmethod, staticmethod):
        return value.__func__
    if cls in (partial, cached_property):
        return value.func
    if cls is property:
        return value.fget
    return state_of(value).get("__wrapped__") if callable(value) and not issubclass(cls, type) else None


def innermost(function: object) -> Any:
    while (wrapped := inner(function)) is not None and wrapped is not function:
        function = wrapped
    return function


def is_code(value: object) -> bool:
    return type(value) is FunctionType or inner(value) is not None


def _codes_of(module: dict[str, Any]) -> Iterator[CodeType]:
    """The code of a module's functions and methods."""
    classes = [each for each in list(module.values()) if issubclass(type(each), type) and is_own(each)]
    members = [each for space in (module, *map(namespace, classes)) for each in list(space.values())]
    for function in (innermost(each) for each in members if type(each) in (FunctionType, classmethod, staticmethod)):
        if type(function) is FunctionType and function.__globals__ is module:
            yield from codes_in(function.__code__)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _adds(instruction: dis.Instruction) -> bool:
    return instruction.argrepr == "+=" or instruction.opname == "INPLACE_ADD"


def _is_one(instruction: dis.Instruction) -> bool:
    return instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and instruction.argval == 1


def reassigned_in(module: dict[str, Any]) -> set[str]:
    """The globals that the module's functions and methods assign, or a loop of its script while that runs."""
    # Most code assigns no global, and to disassemble it is slow.
    codes = [code for code in _codes_of(module) if _STORE_GLOBAL in code.co_code[::2]]
    frames = (frame for top in sys._current_frames().values() for frame in _outwards(top))
    codes += [frame.f_code for frame in frames if frame.f_globals is module and frame.f_code.co_name == "<module>"]
    return {name for code in codes for name in _reassigned_by(code)}


@cache
def _reassigned_by(code: CodeType) -> set[str]:
    """A counter is left out: a fresh process, which replays one request of a service, has counted less."""
    names: set[str] = set()
    loop_end, instructions = 0, list(dis.get_instructions(code))
    for at, each in enumerate(instructions):
        if each.opname == "FOR_ITER":
            loop_end = max(loop_end, each.argval)
        elif each.opname in ("STORE_GLOBAL", "STORE_NAME") and (code.co_name != "<module>" or each.offset < loop_end):
            is_counting = _is_one(instructions[at - 2]) and _adds(instructions[at - 1])
            names.update(() if is_counting else [each.argval])
    return names


def amounts_added(name: str, cls: type) -> set[int | None]:
    """What the code adds to an attribute or a key of this name: 1, or None for any other amount.

    It is empty if the code also sets it, outside `__init__`. The code is that of the class's module, and of the agent's
    modules that are making the current call.
    """
    spaces = [vars(sys.modules.get(cls.__module__, sys)), *(frame.f_globals for frame in _outwards(sys._getframe()))]
    modules = {id(each): each for each in spaces if is_own_module(str(each.get("__name__")), each.get("__file__"))}
    amounts: set[int | None] = set()
    for code in (code for module in modules.values() for code in _codes_of(module)):
        steps = _instructions(code) if name in code.co_names or name in code.co_consts else []
        for at, each in enumerate(steps):
            if each.argval == name and each.opname == "STORE_ATTR":
                sum_ = steps[at - 3 : at - 1]
            elif each.argval == name and each.opname == "LOAD_CONST" and steps[at + 1].opname.startswith(_WRITES_ITEM):
                rest = list(takewhile(lambda step: step.opname != "STORE_SUBSCR", steps[at:]))
                sum_ = list(dropwhile(lambda step: step.opname in ("SWAP", "ROT_THREE"), rest[::-1]))[1::-1]
            else:
                continue
            if len(sum_) == 2 and _adds(sum_[1]):
                amounts.add(1 if _is_one(sum_[0]) else None)
            elif code.co_name != "__init__":
                return set()
    return amounts


def use_of_attribute(method: object, cls: type, name: str) -> Use:
    """How the method, and the methods that it names, use an attribute of their instance."""
    waiting, uses = [method], {Use.NONE}
    for each in waiting:
        if (wrapped := inner(each)) is not None and wrapped not in waiting:
            waiting.append(wrapped)
        if type(each) is FunctionType and each.__globals__.get("__package__") != "playhead._boundary":
            names, use = _reads(each.__code__, name)
            uses.add(use)
            members = (class_attribute(cls, named) for named in names)
            waiting += [member for member in members if is_code(member) and member not in waiting]
    return max(uses, key=lambda use: use.value)


@cache
def _reads(method: CodeType, name: str) -> tuple[set[str], Use]:
    """The names in a method, and its use of one attribute. One that passes its instance on may use all of it."""
    names = {each for code in codes_in(method) for each in code.co_names}
    receiver = method.co_varnames[0] if method.co_argcount else None
    uses = [use for code in codes_in(method) for use in _uses(code, name)]
    is_passed_on = not names.isdisjoint(("super", "__dict__")) or any(
        each.argval == receiver and not following.opname.startswith((*_LOADS_ATTRIBUTE, *_DUPLICATES, "STORE_ATTR"))
        for code in codes_in(method)
        for each, following in pairwise(_instructions(code))
        if each.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
    )
    return names, Use.WHOLE if is_passed_on or Use.WHOLE in uses else Use.BY_KEY if uses else Use.NONE


@cache
def use_of_variable(functions: Sequence[CodeType], name: str) -> Use:
    uses = {use for function in functions for code in codes_in(function) for use in _uses(code, name)}
    return Use.BY_KEY if uses == {Use.BY_KEY} else Use.WHOLE


def _uses(code: CodeType, name: str) -> Iterator[Use]:
    """A use by key is `table[key]`, `table.get(...)` or `key in table`."""
    steps = _instructions(code)
    for at, each in enumerate(steps):
        if each.argval == name and each.opname.startswith((*_LOADS_ATTRIBUTE, "LOAD_DEREF", "LOAD_FAST")):
            first, second = (*steps[at + 1 : at + 3], each)[:2]
            is_subscript = second.opname in ("BINARY_SUBSCR", "STORE_SUBSCR") or second.argrepr == "[]"
            is_by_key = (first.opname.startswith("LOAD_FAST") and is_subscript) or first.opname == "CONTAINS_OP"
            yield Use.BY_KEY if is_by_key or first.argval == "get" else Use.WHOLE


def _instructions(code: CodeType) -> list[dis.Instruction]:
    """Since Python 3.13, one instruction may load two variables. Here it stands once for each."""
    return [
        each._replace(argval=argument)
        for each in dis.get_instructions(code)
        if each.opname != "EXTENDED_ARG"
        for argument in (each.argval if "FAST" in each.opname and type(each.argval) is tuple else (each.argval,))
    ]
