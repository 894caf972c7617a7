"""Gets at a module's source before it runs: when it is imported, run with `-m`, or run as a script."""

from __future__ import annotations

import os
import sys

from playhead._hook import patching
from playhead._hook.boundaries import rewriting, specs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec, SourceFileLoader
    from types import CodeType
    from typing import Any
else:
    from _frozen_importlib import ModuleSpec
    from _frozen_importlib_external import SourceFileLoader

# The second is what multiprocessing calls the main module in a child that it spawns.
_MAIN = ("__main__", "__mp_main__")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def install() -> None:
    for spec in specs.ALL:
        if spec.module != "__main__":
            patching.after(spec.module, _patcher(spec))
    patching.after("runpy", _rewrite_main)
    # Just before the finder of files, so that others, such as pytest's, keep the modules that they claim.
    place = next((n for n, one in enumerate(sys.meta_path) if getattr(one, "__name__", "") == "PathFinder"), 0)
    sys.meta_path.insert(place, _Finder())
    script = sys.argv[0]
    if script not in ("-c", "-m") and os.path.isfile(script) and _specs_for_main(script) and _is_source(script):
        sys.path_hooks.insert(0, _Script(script).claim)


def _patcher(spec: specs.Spec) -> Any:
    return lambda module: spec.patch(module.__dict__, is_final=True)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _is_source(path: str) -> bool:
    return b"\0" not in _read(path)  # Python also runs zip files and bytecode.


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self._asking or name in _MAIN or not any(spec.module == name for spec in specs.ALL):
            return None
        later: list[Any] = sys.meta_path[sys.meta_path.index(self) + 1 :]
        self._asking.add(name)
        try:
            answers = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
            found: Any = next(filter(None, answers), None)
        finally:
            self._asking.discard(name)
        if found is None or type(found.loader) is not SourceFileLoader:
            return found  # type: ignore[no-any-return]
        # The SDK is built on the standard library, and could not be imported from the middle of one of its modules.
        if not (name.partition(".")[0] in sys.stdlib_module_names and found.origin.startswith(_STANDARD_LIBRARY)):
            found.loader = _Loader(name, found.origin)
        return found  # type: ignore[no-any-return]


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Neither reads nor writes cached bytecode, which runs without Playhead share."""
        wanted = [spec for spec in specs.ALL if spec.module == self.name]
        return rewriting.compile_with(wanted, _read(self.path), self.path)[0]


class _Script:
    """Python runs a script through runpy if a path hook claims it, as it does a zip file. Otherwise it asks nobody."""

    def __init__(self, given: str) -> None:
        self._given = given
        self._path = ""

    def claim(self, path: str) -> _Script:
        if os.path.abspath(path) != os.path.abspath(self._given):
            raise ImportError(path)
        sys.path_hooks.remove(self.claim)
        self._path = path
        return self

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        if name != "__main__":
            # runpy's own imports come first. The path must be the script's folder only when they are done.
            return None
        del sys.path_importer_cache[self._path]
        is_safe = getattr(sys.flags, "safe_path", False)
        sys.path[:1] = [] if is_safe else [os.path.dirname(os.path.realpath(self._path))]
        return ModuleSpec(name, _Loader("", self._path), origin=self._path, loader_state=self)


def _specs_for_main(filename: str, module: str = "") -> list[specs.Spec]:
    """A script goes by `__main__`, and by any name under which it could be imported."""
    stem = os.path.splitext(os.path.abspath(filename))[0]
    return [
        spec
        for spec in specs.ALL
        if spec.module in ("__main__", module) or stem.endswith(os.sep + spec.module.replace(".", os.sep))
    ]


def _rewrite_main(runpy: Any) -> None:
    real = runpy._run_code

    def run_code(
        code: CodeType,
        namespace: dict[str, Any],
        initial: object = None,
        name: object = None,
        found: Any = None,
        *rest: object,
        **options: object,
    ) -> object:
        filename = code.co_filename
        wanted = _specs_for_main(filename, found.name if found else "") if name in _MAIN else []
        if wanted and os.path.isfile(filename):
            code, missing = rewriting.compile_with(wanted, _read(filename), filename)
            for spec in missing:
                spec.report_missing()
        if found and isinstance(found.loader_state, _Script):
            namespace.update(__file__=filename, __cached__=None, __loader__=SourceFileLoader("__main__", filename))
            exec(code, namespace)
            return namespace
        return real(code, namespace, initial, name, found, *rest, **options)

    patching.wrap(runpy, "_run_code", run_code)
