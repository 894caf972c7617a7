"""Dummy credentials for code that builds its clients before its replay begins: at import, or in a wider fixture."""

import ast
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path

from playhead._embedding import in_process
from playhead_proxy.config.settings import find
from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import reading
from playhead_proxy.redact import safe_credentials
from playhead_proxy.session.redaction import visible_environment
from playhead_proxy.testing import fixture_folder


def supplied(test_files: Iterable[Path]) -> AbstractContextManager[None]:
    """Sets the dummies that these files' fixtures were recorded with, where the environment and `.env` have none."""
    dummies = {name: dummy for file in test_files for name, dummy in _dummies(file).items()}
    present = visible_environment() if dummies else {}
    return in_process.environment({name: dummy for name, dummy in dummies.items() if not present.get(name)})


@cache
def _dummies(test_file: Path) -> dict[str, str]:
    dummies: dict[str, str] = {}
    for file in set(_fixtures(test_file)):
        with suppress(PlayheadError):  # The test that uses it will say so.
            declared = find(test_file.parent).rules.secrets
            dummies |= safe_credentials(reading.read(file).run.pins.credentials or {}, declared)
    return dummies


def _fixtures(test_file: Path) -> Iterator[Path]:
    """Reads the file's source, since it is not imported yet. A path that it computes is likely to be near it."""
    folder = test_file.parent
    yield from fixture_folder(test_file).glob("*.playhead")
    try:
        nodes = list(ast.walk(ast.parse(test_file.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "playhead" and node.args:
            given = node.args[0]
            if not (isinstance(given, ast.Constant) and isinstance(given.value, str)):
                yield from (*folder.glob("*.playhead"), *folder.glob("*/*.playhead"))
            elif os.path.isfile(folder / given.value):
                yield folder / given.value
