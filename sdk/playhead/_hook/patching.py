"""Ways to patch a library just after the agent imports it, so that the hook never has to import one first."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Patch = Callable[[Any], None]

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

_patches: dict[str, list[Patch]] = {}
_asking: set[tuple[object, str]] = set()
_kept_alive: list[object] = []


def after(name: str, patch: Patch) -> None:
    """Applies the patch each time the module is loaded, and now if it has been. Asking again does nothing."""
    if patch not in _patches.get(name, ()):
        on_load(name, patch)
        if module := sys.modules.get(name):
            _apply(patch, module)


def on_load(name: str, patch: Patch) -> Callable[[], None]:
    """Applies the patch each time the module is loaded from now on. Returns what stops that."""
    if not _patches:
        sys.meta_path.insert(0, _Finder())
    _patches.setdefault(name, []).append(patch)
    return lambda: _patches[name].remove(patch)


def once(install: Callable[[], None]) -> Callable[[], None]:
    """Makes later calls do nothing, since a process may ask for a patch many times."""
    pending = [install]
    return lambda: pending.pop()() if pending else None


def around(owner: object, *names: str) -> Callable[[Callable[..., Any]], None]:
    """Sends calls of each named function that exists to the decorated one, with the original as first argument."""

    def replace(name: str, wrapper: Callable[..., Any]) -> None:
        if real := getattr(owner, name, None):
            wrap(owner, name, lambda *arguments, **options: wrapper(real, *arguments, **options))

    def apply(wrapper: Callable[..., Any]) -> None:
        for name in names:
            replace(name, wrapper)

    return apply


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Puts the wrapper in a function's place, under its name and signature, which pickle and inspect go by."""
    original = getattr(owner, name)
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        if hasattr(original, attribute):
            setattr(wrapper, attribute, getattr(original, attribute))
    vars(wrapper)["__wrapped__"] = original
    set_attribute(owner, name, wrapper)


def set_attribute(owner: object, name: str, value: object) -> None:
    """Like `setattr`, but it also changes a type that is written in C."""
    try:
        setattr(owner, name, value)
    except TypeError:
        import gc  # Built into the interpreter, so no file of the agent's can have its name.

        (attributes,) = gc.get_referents(vars(owner))  # The type's read-only view refers to an ordinary dict.
        _kept_alive.append(attributes[name])  # The interpreter's caches point at it without owning it.
        attributes[name] = value
        getattr(sys, "_clear_internal_caches" if sys.version_info >= (3, 13) else "_clear_type_cache")()


class Builtin:
    """Unlike a function, it does not become a method in a class, as `logging.Formatter.converter` requires."""

    def __init__(self, call: Callable[..., object]) -> None:
        self._call = call

    def __call__(self, *arguments: object, **options: object) -> object:
        return self._call(*arguments, **options)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


def _apply(patch: Patch, module: object) -> None:
    try:
        patch(module)
    except Exception:
        # Another version of the library, or a module of the agent's with the same name. It stays as it is.
        return


def find_spec_with(finders: Sequence[Any], asker: object, name: str, path: Any, target: Any) -> Any:
    """Returns the first answer of the `finders`. One of them, as a tracing library's, may ask the `asker` in turn."""
    if (asker, name) in _asking:
        return None
    _asking.add((asker, name))
    try:
        answers = (finder.find_spec(name, path, target) for finder in finders if hasattr(finder, "find_spec"))
        return next(filter(None, answers), None)
    finally:
        _asking.discard((asker, name))


class _Finder:
    """Finds nothing itself: it asks the other finders, and borrows the loader's place in their answer."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec = find_spec_with(sys.meta_path, self, name, path, target) if name in _patches else None
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return None
        spec.loader = _Loader(spec)
        return spec


class _Loader:
    """Stands in for the real loader until the module runs, and then leaves no trace."""

    def __init__(self, spec: Any) -> None:
        self._spec, self._real = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def exec_module(self, module: Any) -> None:
        if self._spec.loader is self:
            self._spec.loader = self._real
        if getattr(module, "__loader__", None) is self:
            module.__loader__ = self._real
        self._real.exec_module(module)
        for patch in _patches[self._spec.name]:
            _apply(patch, module)


def redirect(function: Any, decorator: Callable[[Any], Any]) -> Callable[[], None]:
    """Sends calls to `decorator(twin)`, where the twin does what the function did. Returns what undoes it.

    The function's own code is replaced, so this also holds for those who imported the function earlier.
    """
    code, defaults, keywords = function.__code__, function.__defaults__, function.__kwdefaults__
    attributes = dict(vars(function))
    twin = type(function)(code, function.__globals__, function.__name__, defaults, function.__closure__)
    for name in ("__qualname__", "__module__", "__doc__", "__kwdefaults__"):
        setattr(twin, name, getattr(function, name))
    vars(twin).update(attributes)
    target = decorator(twin)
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
