"""Turns a function into a program of its own, so that a test's agent is ordinary code that the linter can read.

The program has the function, a call to it, and what it uses of its module: imports, literal constants and other
functions. It shares nothing else with the test, so whatever varies goes in as an argument.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator


def source_of(function: Callable, *arguments: object) -> str:
    if free := function.__code__.co_freevars:
        raise TypeError(f"{function.__name__} runs in another process: pass {', '.join(free)} as arguments")
    ast.literal_eval(repr(arguments))
    call = f"{function.__name__}(*{arguments!r})"
    if inspect.iscoroutinefunction(function):
        call = f"import asyncio\nasyncio.run({call})"
    return "\n".join([*_definitions(function, seen={function.__name__}), call, ""])


def _definitions(function: Callable, seen: set[str]) -> Iterator[str]:
    source = textwrap.dedent(inspect.getsource(function))
    imports = _imports(function.__code__.co_filename)
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    for name in sorted(used & function.__globals__.keys() - set(function.__code__.co_varnames)):
        if name in seen:
            continue
        seen.add(name)
        value = function.__globals__[name]
        if name in imports:
            yield from imports[name]
        elif inspect.isfunction(value):
            yield from _definitions(value, seen)
        else:
            yield f"{name} = {value!r}"
    yield source


def _imports(path: str) -> dict[str, list[str]]:
    """The statements that bind each name that this file imports from outside the tests."""
    with open(path, encoding="utf-8") as file:
        module = ast.parse(file.read())
    statements: dict[str, list[str]] = {}
    for node in module.body:
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.module.startswith("tests.")):
            for alias in node.names:
                statements.setdefault(alias.asname or alias.name.partition(".")[0], []).append(ast.unparse(node))
    return statements
