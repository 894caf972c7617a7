"""Which server a command starts, in terms that are likely the same on another machine."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Self

import psutil

from playhead_proxy.launch.mcp.environment import configured
from playhead_proxy.model import Json

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".jar")
_TEMPORARY = re.compile(r"tmp\w{8}")
_RUNNERS = re.compile(r"python[\d.]*|node|npx|bunx|uvx?|pipx|docker|podman")


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    label: str
    """The name, after the folder of a script that is named by a relative path. It tells two servers' tools apart."""
    arguments: Sequence[str]
    """What follows the server's own word in its command, redacted. It may choose an account or a folder."""
    environment: Mapping[str, Json]
    """What the client configured for it."""

    @classmethod
    def of(cls, command: Sequence[str], name: str | None, agents: Mapping[str, str]) -> Self:
        """`agents` is the environment that the agent was started with."""
        found, place = _named(command)
        if arguments := command[place + 1 :]:
            from playhead_proxy.redact import Redactor

            # Only here is it known that these are a command's words, in which a flag can name a secret.
            arguments = Redactor({}).command(arguments)
        script = command[place] if command[place].endswith(_SCRIPTS) else None
        folder = PurePath(script or "").parent
        label = name or (found if folder.is_absolute() else str(folder / found))
        environment = configured(os.environ, agents, name or found, script)
        if chosen := _chosen_folder():
            environment["working folder"] = chosen
        return cls(name or found, label, arguments, environment)


def _chosen_folder() -> str:
    """The working folder, if the client chose one, without the part of its path that is the machine's."""
    try:
        here, clients = Path.cwd(), Path(psutil.Process(os.getppid()).cwd())
    except (psutil.Error, OSError):
        return ""
    if clients.is_relative_to(here) or here == Path.home() or _TEMPORARY.fullmatch(here.name):
        return ""
    return str(here.relative_to(clients)) if here.is_relative_to(clients) else here.name


def _named(command: Sequence[str]) -> tuple[str, int]:
    """Its script, else its module or package, else the program; and where that stands."""
    words = [
        (place, word)
        for place, word in enumerate(command)
        if place and not word.startswith("-") and word not in ("run", "exec", "tool")
    ]
    for place, word in words:
        if word.endswith(_SCRIPTS):
            return PurePath(word).stem, place
    program = PurePath(command[0]).name
    if words and _RUNNERS.fullmatch(program):
        place, word = words[0]
        return PurePath(word).name.partition("@")[0] or program, place
    return program, 0
