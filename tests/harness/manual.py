"""The manual's pages, and a reader who types their commands in order.

    with Reader(playhead, "guides/sharing#fixtures") as reader:
        reader.follow(3)

A reader follows a whole page, or one of its main sections. Leaving the block fails if that has a command left.
"""

import os
import re
import sys
from collections import deque
from pathlib import Path

from tests.harness.playhead import Playhead
from tests.harness.process import Process, Result

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {"README": ROOT / "README.md"}
PAGES |= {path.relative_to(DOCS).with_suffix("").as_posix(): path for path in sorted(DOCS.rglob("*.md"))}


def blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def sections(page: Path) -> dict[str, str]:
    """The text under each main heading, by its anchor. What comes before the first of them is under "top"."""
    top, *rest = re.split(r"(?m)^## (.*)\n", page.read_text())
    return {"top": top, **dict(zip(map(anchor, rest[::2]), rest[1::2], strict=True))}


def commands(markdown: str) -> list[str]:
    """The lines of its `sh` blocks, and those behind a prompt in its `console` blocks."""
    found = []
    for language, text in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```", markdown):
        lines = text.replace("\\\n", "").splitlines()
        found += [line[2:] for line in lines if line.startswith("$ ")] if language == "console" else filter(None, lines)
    return found


class Reader:
    def __init__(self, playhead: Playhead, page: str, *, python: str = sys.executable, env: dict | None = None) -> None:
        self.swaps: dict[str, str] = {}
        """What this reader types in place of the page's ports, buckets and run ids."""
        name, _, section = page.partition("#")
        text = sections(PAGES[name])[section] if section else PAGES[name].read_text()
        self._playhead, self._left = playhead, deque(commands(text))
        path = [Path(python).parent, Path(sys.executable).parent, playhead.env["PATH"]]
        self._env = {**playhead.env, **(env or {}), "PATH": os.pathsep.join(map(str, path))}

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        assert kind or not self._left, f"not run: {list(self._left)}"

    def follow(self, number: int = 1, *, code: int = 0) -> Result:
        """Runs the next commands, and returns what the last did. Variables last from one to the next."""
        state = self._playhead.tmp / "variables"
        for _ in range(number):
            command = self._next()
            result = self._spawn(f"{command}\ncode=$?; env -0 > {state}; exit $code").finish()
            assert result.code == code, f"{command}: {result}"
            self._env = dict(each.split("=", 1) for each in state.read_text().split("\0") if each)
        return result

    def start(self) -> Process:
        """For a command that goes on running."""
        return self._spawn("exec " + self._next().replace(" & ", " "))

    def skip(self, *starts: str) -> None:
        """For what a make target does in its place, such as installing."""
        for start in starts:
            assert self._left.popleft().startswith(start)

    def _next(self) -> str:
        command = self._left.popleft()
        for old, new in self.swaps.items():
            command = command.replace(old, new)
        return command

    def _spawn(self, script: str) -> Process:
        variables = [f"{name}={value}" for name, value in self._env.items()]
        return self._playhead.spawn(["env", "-i", *variables, "bash", "-c", script])
