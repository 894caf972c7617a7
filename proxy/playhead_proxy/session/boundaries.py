"""`--boundary`: functions that the start-up hook makes boundaries with no edit to the agent, and those that should be.

A function is found by reading the project's Python files. None of them is imported or run.
"""

import ast
import keyword
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from playhead_proxy.config.replay_options import BOUNDARY_SPEC
from playhead_proxy.model import Pins
from playhead_proxy.session.agent_env import Listener
from playhead_proxy.session.pins import script_of
from playhead_proxy.text import clip, printable

_SKIPPED = ("node_modules", "site-packages", "build", "dist", "__pycache__")
_MOST_FOLDERS = 2000
_LARGEST = 1 << 21
_MOST_WARNINGS = 10
# A framework's package, what shows that a file uses it, and the line that makes its tools boundaries.
_FRAMEWORKS = (
    ("langgraph", r"langgraph|langchain", "graph = playhead.langgraph.instrument(graph)"),
    ("openai-agents", r"from agents\b|import agents\b", "playhead.openai_agents.instrument()"),
    ("pydantic-ai-slim", r"pydantic_ai", "playhead.pydantic_ai.instrument()"),
)

type _Function = ast.FunctionDef | ast.AsyncFunctionDef


class Boundaries:
    """The boundaries of one session, and what the hook reports of each."""

    def __init__(self, specs: Sequence[str]) -> None:
        by_target = {spec.partition("=")[0]: spec for spec in specs}
        self.specs = tuple(by_target.values())
        self.variables = {"PLAYHEAD_BOUNDARIES": "\n".join(self.specs)}
        self.listeners: dict[str, Listener] = {"boundary": self._applied, "no-boundary": self._refused}
        self._unapplied = dict.fromkeys(by_target, "no Python process of the agent imported that module")

    @classmethod
    def for_replay(cls, pins: Pins, command: Sequence[str], added: Sequence[str], waived: Sequence[str]) -> Self:
        """A boundary in the recorded script is also one in a copy of that script under another name."""
        was, script = script_of(pins), next((Path(word) for word in reversed(command) if word.endswith(".py")), None)
        try:
            source = script.read_text(errors="replace") if script and script.stem != was else ""
        except OSError:
            source = ""
        specs = []
        for spec in _pinned(pins):
            module, _, rest = spec.partition(":")
            function = re.escape(rest.partition("=")[0].rpartition(".")[2])
            if spec.partition("=")[0] not in waived:
                specs.append(spec)
                if module == was and re.search(rf"\bdef {function}\b", source):
                    specs.append(f"__main__:{rest}")
        return cls([*specs, *added])

    def _applied(self, fields: list[str]) -> None:
        target = fields[0].partition("=")[0]
        name = target.partition(":")[2] if target.startswith("__main__:") else None
        self._unapplied = {
            each: why for each, why in self._unapplied.items() if each != target and each.partition(":")[2] != name
        }

    def _refused(self, fields: list[str]) -> None:
        if (target := fields[0].partition("=")[0]) in self._unapplied:
            self._unapplied[target] = fields[-1]

    def complaints(self) -> Iterator[str]:
        return (f"the boundary {target} was not applied: {why}" for target, why in self._unapplied.items())


def _pinned(pins: Pins) -> list[str]:
    """A pin can only stop a function from running, so it may come from a stranger's file."""
    return [spec for spec in pins.boundaries or () if BOUNDARY_SPEC.fullmatch(spec)]


@dataclass(frozen=True, slots=True)
class Definition:
    root: Path
    """The folder from which the module can be imported."""
    module: str
    function: str
    is_marked: bool
    file: Path


def find_definition(name: str, pins: Pins, project: Path) -> Definition | None:
    """A pinned `--boundary` says which it is. Otherwise a decorated function wins, and then one in the run's script."""
    script = script_of(pins)
    specs = (spec.partition("=")[0].partition(":") for spec in _pinned(pins))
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


def tool_warnings(tools: Sequence[str], pins: Pins, *, is_a_test: bool) -> Iterator[tuple[str, str]]:
    """Gives the problem and its remedy, for each tool whose code will run again in replay."""
    for tool in tools[:_MOST_WARNINGS]:
        problem = f"the model asked for {clip(tool, 100)}, and no step of that name was recorded, "
        problem += "so it will run for real in replay"
        yield printable(problem), printable(_remedy(tool, pins, is_a_test))


def _remedy(tool: str, pins: Pins, is_a_test: bool) -> str:
    if pins.python is None:
        return "its HTTP calls will be served; keep it from doing anything else while PLAYHEAD_MODE is replay"
    found = find_definition(tool, pins, Path.cwd()) if tool.isidentifier() else None
    if found is None:
        return f"to prevent that, put @playhead.boundary(name={clip(tool, 100)!r}) on its function"
    source = found.file.read_text(errors="replace")
    for package, sign, line in _FRAMEWORKS:
        if any(each.startswith(f"{package}==") for each in pins.packages or ()) and re.search(sign, source):
            return f"to prevent that, add: {line}"
    spec = f"{found.module}:{found.function}"
    return "to prevent that, record with " + (
        f"boundaries={spec!r} in the marker" if is_a_test else f"--boundary {spec}"
    )
