"""Every regular expression in the product, and how it is applied."""

import ast
import builtins
import importlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from inspect import isbuiltin
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[3]
_PACKAGES = ("sdk/playhead", "addons/playhead_addons", "proxy/playhead_proxy")
_ANCHORED = ("match", "fullmatch")
_METHODS = (*_ANCHORED, "search", "sub", "subn", "split", "findall", "finditer")
_IN_JAVASCRIPT = re.compile(r"(?<=[( ])/(?!\*)((?:[^/\\\n ]|\\.)++)/g?(?=\.test\(|, |\))")


@dataclass(frozen=True)
class Use:
    file: str
    name: str
    """The constant that holds the pattern, or else the function that applies it."""
    pattern: re.Pattern
    method: str


def uses() -> list[Use]:
    """Must run before anything imports the product, to see the patterns that its modules build."""
    trees = {file: ast.parse(file.read_text()) for each in _PACKAGES for file in sorted((ROOT / each).rglob("*.py"))}
    with _compiled() as built:
        spaces = {file: _namespace(file) for file in trees}
        from playhead_proxy.redact import patterns
        from tests.fuzz.targets import TARGETS

        for _, vendors_key in patterns._TOKENS:
            patterns._compiled(vendors_key)
        # Some patterns are built only when a run is read or replayed.
        for name in ("fixtures", "changed_prompts", "selectors"):
            for seed in TARGETS[name].seeds:
                TARGETS[name].check(seed)
    applied = defaultdict(set)
    for file, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr in _METHODS:
                try:
                    held = _constant(node.value, spaces[file])
                except (KeyError, AttributeError):
                    held = file
                if held is file or isinstance(held, re.Pattern):
                    applied[held].add(node.attr)
    # A predicate may be a pattern's own method.
    for value in (value for space in spaces.values() for value in space.values() if isbuiltin(value)):
        if isinstance(value.__self__, re.Pattern):
            applied[value.__self__].add(value.__name__)
    found = [use for file, tree in trees.items() for use in _inline(file, tree, spaces[file])]
    inline = {use.pattern for use in found}
    for pattern, (file, function) in built.items():
        if file in trees and pattern not in inline:
            name = next((name for name, value in spaces[file].items() if value is pattern), function)
            # One in a table is applied as its file applies variables. Failing that, a search is the worst case.
            methods = applied[pattern] or applied[file] or ["search"]
            found += [Use(_short(file), name, pattern, _family(each)) for each in methods]
    for file in sorted((ROOT / _PACKAGES[0]).rglob("*.cjs")):
        found += [
            Use(_short(file), "", re.compile(each), "search") for each in _IN_JAVASCRIPT.findall(file.read_text())
        ]
    return list(dict.fromkeys(found))


@contextmanager
def _compiled() -> Iterator[dict[re.Pattern, tuple[Path, str]]]:
    built, original = {}, re.compile

    def compile(*arguments, **options):
        code = sys._getframe(1).f_code
        pattern = original(*arguments, **options)
        if "playhead" in Path(code.co_filename).parent.as_posix().removeprefix(str(ROOT)):
            built.setdefault(pattern, (Path(code.co_filename), code.co_name))
        return pattern

    with mock.patch.object(re, "compile", compile):
        yield built


def _namespace(file: Path) -> dict[str, object]:
    """Only a module that uses `re` is imported: others start things, or need a framework."""
    if not re.search(r"\bre\.|\.(?:fullmatch|match|search|finditer|sub)\(", file.read_text()):
        return {}
    name = ".".join(file.relative_to(ROOT).with_suffix("").parts[1:]).removesuffix(".__init__")
    try:
        return vars(importlib.import_module(name))
    except ImportError:
        space: dict[str, object] = {"re": re}
        for statement in ast.parse(file.read_text()).body:
            if isinstance(statement, ast.Assign) and "re.compile" in ast.unparse(statement):
                exec(compile(ast.Module([statement], []), str(file), "exec"), space)
        return space


def _constant(node: ast.expr, space: dict[str, object]) -> object:
    return space[node.id] if isinstance(node, ast.Name) else getattr(_constant(node.value, space), node.attr)


class _Guessing(dict):
    def __missing__(self, name: str) -> object:
        """A local variable inside a pattern stands for a word."""
        return getattr(builtins, name, "word")


def _inline(file: Path, tree: ast.Module, space: dict[str, object]) -> Iterator[Use]:
    for top in ast.walk(tree):
        for node in ast.walk(top) if isinstance(top, ast.FunctionDef) else ():
            match node:
                case ast.Call(ast.Attribute(ast.Name("re"), method), [first, *rest]) if method in _METHODS:
                    flags = [_constant(each, space) for each in rest if re.fullmatch(r"re\.[A-Z]+", ast.unparse(each))]
                    with suppress(AttributeError, TypeError):
                        text = eval(ast.unparse(first), {}, _Guessing(space))
                        yield Use(_short(file), top.name, re.compile(text, *flags), _family(method))


def _family(method: str) -> str:
    return method if method in _ANCHORED else "search"


def _short(file: Path) -> str:
    return file.relative_to(ROOT).as_posix().removeprefix(f"{_PACKAGES[2]}/")
