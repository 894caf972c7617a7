"""Where a test's fixture is."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import pytest

from playhead_proxy.errors import PlayheadError

_LONGEST = 120


def folder_for(test_file: Path) -> Path:
    return test_file.parent / "playhead-fixtures" / test_file.stem


def of_test(item: pytest.Item) -> tuple[Path, dict[str, Any]]:
    """The fixture and the options. A test's own marker adds to those of its class and its module."""
    path = None
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("playhead"))):
        if len(marker.args) > 1 or not all(isinstance(each, str | os.PathLike) for each in marker.args):
            raise PlayheadError("the playhead marker takes one path, and options by keyword")
        path = marker.args[0] if marker.args else path
        options.update(marker.kwargs)
    return (item.path.parent / path if path else folder_for(item.path) / f"{_name(item)}.playhead"), options


def shown(file: Path) -> str:
    return os.path.relpath(file)


def _name(item: pytest.Item) -> str:
    """Different for any two tests of a file, even where the file system ignores case."""
    whole = ".".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
    function, _, parameters = whole.removesuffix("]").partition("[")
    name = re.sub(r"[^\w.-]+", "_", f"{function}-{parameters}" if parameters else function)
    if len(name.encode()) <= _LONGEST and re.fullmatch(r"[a-z0-9_.-]*", parameters):
        return name
    return f"{name.encode()[:_LONGEST].decode(errors='ignore')}-{hashlib.sha256(ascii(whole).encode()).hexdigest()[:8]}"
