"""Redirects a Python function from the inside, so that it also holds for those who imported the function earlier."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CALL = "__playhead__(*__arguments, **__options)"
# By the flag in a function's code. The stub is of the same sort, because frameworks ask `inspect` how to call it.
_FORMS = {
    0x20: ("def", f"return (yield from {_CALL})"),
    0x80: ("async def", f"return await {_CALL}"),
    0x200: (
        "async def",
        f"""__items = {_CALL}
        __step, __given = __items.asend, None
        while True:
            try: __item = await __step(__given)
            except StopAsyncIteration: return
            try: __step, __given = __items.asend, (yield __item)
            except BaseException as __error: __step, __given = __items.athrow, __error""",
    ),
}


def redirect(function: Any, around: Callable[[Any], Any]) -> Callable[[], None]:
    """Sends calls to `around(twin)`, where the twin does what the function did. Returns what undoes it."""
    code, defaults, keywords = function.__code__, function.__defaults__, function.__kwdefaults__
    attributes = dict(vars(function))
    twin = type(function)(code, function.__globals__, function.__name__, defaults, function.__closure__)
    for name in ("__qualname__", "__module__", "__doc__", "__kwdefaults__"):
        setattr(twin, name, getattr(function, name))
    vars(twin).update(attributes)
    target = around(twin)
    function.__code__ = _stub(code)
    function.__defaults__, function.__kwdefaults__ = None, {"__playhead__": target}
    vars(function).update(vars(target), __wrapped__=twin)

    def undo() -> None:
        function.__code__, function.__defaults__, function.__kwdefaults__ = code, defaults, keywords
        vars(function).clear()
        vars(function).update(attributes)

    return undo


def _stub(code: Any) -> Any:
    """A function's code can be replaced only by code with as many free variables."""
    keyword, body = next((form for flag, form in _FORMS.items() if code.co_flags & flag), ("def", f"return {_CALL}"))
    free = ", ".join(f"free{number}" for number in range(len(code.co_freevars)))
    source = f"""def outer({free}):
    {keyword} stub(*__arguments, __playhead__, **__options):
        if False: [{free}]
        {body}
    return stub.__code__"""
    namespace: dict[str, Any] = {}
    exec(compile(source, "<playhead>", "exec"), namespace)
    return namespace["outer"](*code.co_freevars).replace(co_name=code.co_name)
