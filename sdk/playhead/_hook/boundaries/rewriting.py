"""Compiles a module with its specs written in. Every line keeps its number.

A `def` gets a decorator. Any other statement that binds the name, such as an import, is followed by a patch.
"""

from __future__ import annotations

import _ast  # Built into the interpreter, where `ast` is a file that could hide one of the agent's.

from playhead._hook.boundaries import specs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any


def compile_with(wanted: list[specs.Spec], source: bytes, filename: str) -> tuple[CodeType, list[specs.Spec]]:
    """The code, and the specs whose names it never binds."""
    tree = _parse(source, filename)
    missing = [spec for spec in wanted if not _write_in(spec, tree, spec.path, is_module=True)]
    return compile(tree, filename, "exec", dont_inherit=True), missing


def _parse(source: bytes | str, filename: str) -> Any:
    return compile(source, filename, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def _write_in(spec: specs.Spec, scope: Any, path: list[str], *, is_module: bool) -> bool:
    found = False
    for block in list(_blocks(scope)):
        for statement in block[:]:
            if not _binds(statement, path[0]):
                continue
            found = True
            if isinstance(statement, _ast.FunctionDef | _ast.AsyncFunctionDef) and len(path) == 1:
                statement.decorator_list.append(_mention(spec, "decorate", statement.lineno).value)
            elif isinstance(statement, _ast.ClassDef) and _has_def(spec, statement, path[1:]):
                continue
            elif is_module:
                block.insert(block.index(statement) + 1, _mention(spec, "patch(globals())", statement.lineno))
            else:
                found = False
    return found


def _has_def(spec: specs.Spec, cls: Any, path: list[str]) -> bool:
    return bool(path) and _write_in(spec, cls, path, is_module=False)


def _blocks(node: Any) -> Iterator[list[Any]]:
    """The lists of statements that run in this node's own namespace: also those under `if`, `try` and the like."""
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


def _mention(spec: specs.Spec, member: str, line: int) -> Any:
    """A statement that needs no name of its own in the module."""
    expression = f"__import__('sys').modules[{specs.__name__!r}].ALL[{specs.ALL.index(spec)}].{member}"
    return _parse("\n" * (line - 1) + expression, "<playhead>").body[0]
