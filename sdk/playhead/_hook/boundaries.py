"""`--boundary`: makes boundaries of an agent's functions with no edit to its source.

A module may use a function before its import is over: a script calls it, or a decorator registers it as a tool. So a
module that has source is compiled with its specs written in, and every line keeps its number. A `def` gets a decorator,
and any other statement that binds the name is followed by a patch. A module without source is patched after its import.
"""

from __future__ import annotations

import _ast  # Built into the interpreter, where `ast` is a file that could hide one of the agent's.
import os
import sys

from playhead._hook import journal, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec, SourceFileLoader
    from types import CodeType
    from typing import Any
else:
    from _frozen_importlib import ModuleSpec
    from _frozen_importlib_external import SourceFileLoader

_PLAYHEAD_FAILED = 125
# The second is what multiprocessing calls the main module in a child that it spawns.
_MAIN = ("__main__", "__mp_main__")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)

# Rewritten code refers to a spec by its place here.
SPECS: list[Spec] = []


def install(texts: list[str]) -> None:
    SPECS.extend(Spec(text) for text in dict.fromkeys(texts))
    for spec in SPECS:
        if spec.module != "__main__":
            patching.after(spec.module, spec.patch_imported)
    patching.after("runpy", lambda runpy: patching.around(runpy, "_run_code")(_run_code))
    add_finder()
    script = sys.argv[0]
    # Python also runs zip files and bytecode.
    if script not in ("-c", "-m") and os.path.isfile(script) and _specs_for_main(script) and b"\0" not in _read(script):
        sys.path_hooks.insert(0, _Script(script).claim)


class Spec:
    """Applies one `MODULE:FUNCTION[=KIND]`, and tells the launcher how that went."""

    waiver = "--no-boundary {}"

    def __init__(self, text: str) -> None:
        target, _, kind = text.partition("=")
        self.module, _, self.name = target.partition(":")
        self.path = self.name.split(".")
        self.text = text
        self.kind: Any = kind or "tool"
        self._is_reported = False
        # The namespaces in which the definition itself was decorated, whatever its name holds by now.
        self._decorated_in: list[dict[str, Any]] = []

    def decorate(self, function: Any) -> Any:
        """Runs as the innermost decorator of the definition."""
        self._decorated_in.append(function.__globals__)
        wrapper = self._boundary(function)
        if wrapper is not function:
            self._report()
        return wrapper

    def patch(self, namespace: dict[str, Any], is_final: bool = False) -> None:
        """Replaces whatever the name holds. Until the module has run to its end, it may yet come to hold something."""
        is_decorated = any(namespace is other for other in self._decorated_in)
        owner, target = self.look_up(namespace)
        if target is None:
            if is_final and not is_decorated:
                self.report_missing()
            return
        is_function = isinstance(target, classmethod | staticmethod) or hasattr(target, "__code__")
        if is_decorated and (is_final or not is_function):
            return
        if not (callable(target) or is_function or is_final):
            return
        wrapper = self._boundary(target)
        if wrapper is target:
            return
        try:
            if owner is None:
                namespace[self.path[0]] = wrapper
            else:
                setattr(owner, self.path[-1], wrapper)
        except (AttributeError, TypeError) as error:
            self._refuse(str(error))
        else:
            self._report()

    def patch_imported(self, module: Any) -> None:
        self.patch(module.__dict__, is_final=True)

    def report_missing(self) -> None:
        reason = f"{self.module} has no {self.name}"
        journal.write("no-boundary", self.text, reason)
        # Every script of the run is `__main__`, and only one of them need have the function.
        if _is_replay() and self.module == "__main__":
            _say(f"--boundary {self.text} is not in force: {reason}. If it was renamed, its body will run for real")
        elif _is_replay():
            waiver = self.waiver.format(f"{self.module}:{self.name}")
            _say(f"the replay stops here, because {reason}: renamed, its body would run. To go on, add {waiver}")
            raise SystemExit(_PLAYHEAD_FAILED)

    def look_up(self, namespace: dict[str, Any]) -> tuple[Any, Any]:
        owner, target = None, namespace.get(self.path[0])
        for name in self.path[1:]:
            owner = target
            if isinstance(owner, type):
                # Not getattr, which would unwrap a classmethod or a staticmethod.
                target = next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), None)
            else:
                target = getattr(owner, name, None)
        return owner, target

    def wrapped(self, target: Any) -> Any:
        """Returns a boundary around it, which gives way to one that the source declares further out."""
        from playhead._boundary.decorator import boundary, definition_of

        if not (isinstance(target, classmethod) or hasattr(target, "__name__")):
            raise TypeError(f"it is an object of type {type(target).__name__}: name the method that does the work")
        if definition := definition_of(wrapper := boundary(target, kind=self.kind, name=self.name)):
            definition.is_implied = True
        return wrapper

    def _boundary(self, target: Any) -> Any:
        try:
            from playhead._boundary.decorator import definition_of

            if not definition_of(target):
                return self.wrapped(target)
            self._report()
        except Exception as error:
            self._refuse(str(error))
        return target

    def _report(self) -> None:
        if not self._is_reported:
            self._is_reported = True
            journal.write("boundary", self.text)

    def _refuse(self, reason: str) -> None:
        """There is a body, and nothing to keep it from running."""
        journal.write("no-boundary", self.text, reason)
        if _is_replay():
            _say(f"--boundary {self.text} cannot be applied, so the replay stops here: {reason}")
            raise SystemExit(_PLAYHEAD_FAILED)


def _is_replay() -> bool:
    return os.environ.get("PLAYHEAD_MODE") != "record"


def _say(message: str) -> None:
    print(f"playhead: {message}", file=sys.stderr, flush=True)


# Getting at a module's source before it runs: when it is imported, run with `-m`, or run as a script.


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def add_finder() -> Any:
    """It goes just before the finder of files, so that others, such as pytest's, keep the modules that they claim."""
    place = next((n for n, one in enumerate(sys.meta_path) if getattr(one, "__name__", "") == "PathFinder"), 0)
    sys.meta_path.insert(place, finder := _RewritingFinder())
    return finder


class _RewritingFinder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name in _MAIN or not any(spec.module == name for spec in SPECS):
            return None
        found = patching.find_spec_with(sys.meta_path[sys.meta_path.index(self) + 1 :], self, name, path, target)
        if found is None or type(found.loader) is not SourceFileLoader:
            return found
        # The SDK is built on the standard library, and could not be imported from the middle of one of its modules.
        if not (name.partition(".")[0] in sys.stdlib_module_names and found.origin.startswith(_STANDARD_LIBRARY)):
            found.loader = _RewritingLoader(name, found.origin)
        return found


class _RewritingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Neither reads nor writes cached bytecode, which runs without Playhead share."""
        return _compile_with([spec for spec in SPECS if spec.module == self.name], self.path)[0]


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
        return ModuleSpec(name, _RewritingLoader("", self._path), origin=self._path, loader_state=self)


def _specs_for_main(filename: str, module: str = "") -> list[Spec]:
    """A script goes by `__main__`, and by any name under which it could be imported."""
    stem = os.path.splitext(os.path.abspath(filename))[0]
    return [
        spec
        for spec in SPECS
        if spec.module in ("__main__", module) or stem.endswith(os.sep + spec.module.replace(".", os.sep))
    ]


def _run_code(real: Any, code: CodeType, namespace: Any, *rest: Any, **options: Any) -> object:
    name, found = (*rest, None, None, None)[1:3]  # The module's name and spec, which runpy passes by position.
    filename = code.co_filename
    wanted = _specs_for_main(filename, found.name if found else "") if name in _MAIN else []
    if wanted and os.path.isfile(filename):
        code, missing = _compile_with(wanted, filename)
        for spec in missing:
            spec.report_missing()
    if found and isinstance(found.loader_state, _Script):
        namespace.update(__file__=filename, __cached__=None, __loader__=SourceFileLoader("__main__", filename))
        exec(code, namespace)
        return namespace
    return real(code, namespace, *rest, **options)


# Writing the specs into it.


def _compile_with(wanted: list[Spec], filename: str) -> tuple[CodeType, list[Spec]]:
    """Returns the code, and the specs whose names it never binds."""
    tree = _parse(_read(filename), filename)
    missing = [spec for spec in wanted if not _write_in(spec, tree, spec.path)]
    return compile(tree, filename, "exec", dont_inherit=True), missing


def _parse(source: bytes | str, filename: str) -> Any:
    return compile(source, filename, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def _write_in(spec: Spec, scope: Any, path: list[str]) -> bool:
    found = False
    for block in list(_blocks(scope)):
        for statement in block[:]:
            if not _binds(statement, path[0]):
                continue
            found = True
            if isinstance(statement, _ast.FunctionDef | _ast.AsyncFunctionDef) and len(path) == 1:
                statement.decorator_list.append(_mention(spec, "decorate", statement.lineno).value)
            elif isinstance(statement, _ast.ClassDef) and path[1:] and _write_in(spec, statement, path[1:]):
                continue
            elif isinstance(scope, _ast.Module):
                block.insert(block.index(statement) + 1, _mention(spec, "patch(globals())", statement.lineno))
            else:
                found = False
    return found


def _blocks(node: Any) -> Iterator[list[Any]]:
    """Yields the lists of statements that run in this node's namespace, also those under `if`, `try` and the like."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if block := getattr(node, field, None):
            yield block
            for child in block:
                if not isinstance(child, _ast.FunctionDef | _ast.AsyncFunctionDef | _ast.ClassDef):
                    yield from _blocks(child)


def _binds(node: Any, name: str) -> bool:
    match node:
        case _ast.FunctionDef() | _ast.AsyncFunctionDef() | _ast.ClassDef():
            return node.name == name
        case _ast.Import() | _ast.ImportFrom():
            return any((alias.asname or alias.name.partition(".")[0]) in (name, "*") for alias in node.names)
        case _ast.Assign(targets=parts) | _ast.Tuple(elts=parts):
            return any(_binds(part, name) for part in parts)
        case _ast.AnnAssign():
            return _binds(node.target, name)
        case _ast.Name():
            return node.id == name
    return False


def _mention(spec: Spec, member: str, line: int) -> Any:
    """Returns a statement that needs no name of its own in the module."""
    expression = f"__import__('sys').modules[{__name__!r}].SPECS[{SPECS.index(spec)}].{member}"
    return _parse("\n" * (line - 1) + expression, "<playhead>").body[0]
