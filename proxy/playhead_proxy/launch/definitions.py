"""Finds where a project defines a boundary, by reading its Python files. None is imported or run."""

import ast
import keyword
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from playhead_proxy.launch.boundaries import Boundaries
from playhead_proxy.launch.commands import script_of
from playhead_proxy.model import Pins

_SKIPPED = ("node_modules", "site-packages", "build", "dist", "__pycache__")
_MOST_FOLDERS = 2000
_LARGEST = 1 << 21

type _Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True, slots=True)
class Definition:
    root: Path
    """The folder from which the module can be imported."""
    module: str
    function: str
    is_marked: bool
    file: Path


def find(name: str, pins: Pins, project: Path) -> Definition | None:
    """A pinned `--boundary` says which it is. Otherwise a decorated function wins, and then one in the run's script."""
    script = script_of(pins)
    specs = (spec.partition("=")[0].partition(":") for spec in Boundaries.pinned(pins))
    pinned = {script if module == "__main__" else module for module, _, function in specs if function == name}
    found = [each for file in _files(project) for each in _definitions(file, name)]
    return max(found, key=lambda each: (each.module in pinned, each.is_marked, each.module == script), default=None)


def _files(project: Path) -> Iterator[Path]:
    for folder, folders, files in islice(os.walk(project), _MOST_FOLDERS):
        folders[:] = sorted(each for each in folders if not each.startswith(".") and each not in _SKIPPED)
        if "pyvenv.cfg" in files:
            folders.clear()
            continue
        yield from (Path(folder, each) for each in sorted(files) if each.endswith(".py") and _is_name(each[:-3]))


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _definitions(file: Path, name: str) -> Iterator[Definition]:
    try:
        source = file.read_bytes() if file.is_file() and file.stat().st_size < _LARGEST else b""
        if name.rpartition(".")[2].encode() not in source:
            return
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").exists() and _is_name(root.name):
        root, parts = root.parent, [root.name, *parts]
    for path, function in _functions(tree, ""):
        marks = [each for each in function.decorator_list if "boundary" in ast.unparse(each)]
        named = (each.value for mark in marks for each in getattr(mark, "keywords", ()) if each.arg == "name")
        if next((each.value for each in named if isinstance(each, ast.Constant)), path) == name:
            yield Definition(root, ".".join(parts), path, bool(marks), file)


def _functions(node: ast.AST, prefix: str) -> Iterator[tuple[str, _Function]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + child.name, child
        elif isinstance(child, ast.stmt):
            yield from _functions(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)
