"""Says which server a command starts, in terms that are likely the same on another machine.

Of its environment, what the client configured counts in matching, and what the machine has does not.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePath

import psutil

from playhead_proxy.model import Json
from playhead_proxy.redact.environment import is_secret
from playhead_proxy.redact.names import NOTHING_DECLARED
from playhead_proxy.session.agent_env import proxy_variables

ROUTING = tuple(proxy_variables("", Path()))
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".jar")
_TEMPORARY = re.compile(r"tmp\w{8}")
_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages|node_modules)/")
_IN_ANY_PROJECT = ("src", "dist", "build", "lib", "bin")
_RUNNERS = re.compile(r"python[\d.]*|node|npx|bunx|uvx?|pipx|docker|podman")
# Shells, launchers, test runners and Playhead set these, each in its own way.
_OF_THE_MACHINE = re.compile(
    r"_|PATH|HOME|(?:OLD)?PWD|SHLVL|SHELL|TERM|COLORTERM|TMPDIR|TE?MP|HOSTNAME|LC_CTYPE|COLUMNS|LINES|DISPLAY"
    r"|VIRTUAL_ENV\w*|NODE_(?:OPTIONS|PATH)|PYTHON\w*|(?:PLAYHEAD|PYTEST|COVERAGE|XDG|SSH|UV|CONDA|LD|DYLD|npm|__CF)_\w+"
)
# Clients pass these on unasked, so they count only if the client gave them another value.
_OF_THE_LOGIN = re.compile(r"USER|LOGNAME|LANG|LANGUAGE|LC_\w+|TZ")
_SAYS_WHOSE = re.compile(r"(?:\w+_)?(?:ACCOUNT|TENANT|CUSTOMER)(?:_ID)?")
_QUOTED_NAME = re.compile(r"""(?:["']|env\.)(\w+)""")
_LONGEST_SCRIPT = 1 << 20


class ServerIdentity:
    """`inputs` are added to those of each step. `agents` is the environment that the agent was started with."""

    def __init__(self, command: Sequence[str], name: str | None, agents: Mapping[str, str]) -> None:
        found, place = _named(command)
        self.name = name or found
        self.inputs: dict[str, object] = {}
        if arguments := command[place + 1 :]:  # They may choose an account or a folder.
            from playhead_proxy.redact import Redactor

            # Only here is it known that these are a command's words, in which a flag can name a secret.
            self.inputs["mcp.server"] = list(Redactor({}).command(arguments))
        script = command[place] if _is_script(command[place]) else None
        client, directory = _Client.of(command), _directory(command[:place])
        folder = (directory / script).parent if script else PurePath()
        self.inputs["$self"] = name or str(client.portable(folder) / found)
        self.inputs["$environment"] = environment = _configured(os.environ, agents, self.name, script)
        if (chosen := client.portable(Path.cwd())).parts:
            environment["working folder"] = str(chosen)


@dataclass(frozen=True, slots=True)
class _Client:
    cwd: Path
    program_folder: Path

    @classmethod
    def of(cls, command: Sequence[str]) -> "_Client":
        """Passes over launchers that stand between the client and us, as in `uv run playhead mcp`."""
        with suppress(psutil.Error, OSError):
            for ancestor in psutil.Process().parents():
                words, cwd = ancestor.cmdline(), Path(ancestor.cwd())
                if not ("mcp" in words and words[-len(command) :] == list(command)):
                    return cls(
                        cwd, next(((cwd / word).resolve().parent for word in words[:2] if _is_script(word)), cwd)
                    )
        return cls(Path.cwd(), Path.cwd())

    def portable(self, folder: PurePath) -> PurePath:
        """Returns the folder without the part of its path that says where the project is on this machine."""
        if not folder.is_absolute():
            return folder
        if installed := _INSTALLED.match(f"{folder}/"):
            return PurePath(str(folder)[installed.end() :])
        # `Path.home` raises for a user who has none, as in some containers.
        real, home = Path(folder).resolve(), Path("/", os.path.expanduser("~")).resolve()
        if _TEMPORARY.fullmatch(real.name) or real == home or self.cwd.is_relative_to(real):
            return PurePath()
        # A service is often started in `/` or at home, which is not its project.
        for project in (self.program_folder,) if home.is_relative_to(self.cwd) else (self.cwd, self.program_folder):
            for spelling in (Path(os.path.normpath(folder)), real):
                if spelling.is_relative_to(project):
                    return spelling.relative_to(project)
        if self.program_folder.is_relative_to(real):
            return PurePath()
        return PurePath(next((name for name in reversed(real.parts) if name not in _IN_ANY_PROJECT), ""))


def _is_script(word: str) -> bool:
    return word.endswith(_SCRIPTS)


def _directory(launcher: Sequence[str]) -> PurePath:
    """Returns the folder that `uv --directory` changes to before it looks for the script."""
    words = [part for word in launcher for part in word.split("=", 1)]
    return PurePath(next((value for flag, value in pairwise(words) if flag == "--directory"), ""))


def _named(command: Sequence[str]) -> tuple[str, int]:
    """Returns the name of its script, else of its module or package, else of the program, and where that stands."""
    places = [n for n, word in enumerate(command) if n and word[:1] != "-" and word not in ("run", "exec", "tool")]
    if script := next((place for place in places if _is_script(command[place])), None):
        return PurePath(command[script]).stem, script
    program = PurePath(command[0]).name
    if places and _RUNNERS.fullmatch(program):
        return PurePath(command[places[0]]).name.partition("@")[0] or program, places[0]
    return program, 0


def _configured(given: Mapping[str, str], agents: Mapping[str, str], name: str, script: str | None) -> dict[str, Json]:
    """`given` is the server's environment, and `agents` is the one that the agent was started with.

    A client that passes on its whole environment has chosen none of it. Then a variable counts if the agent set it, or
    if it is evidently the server's: it says whose account is meant, has the server's name, or stands in its `script`.
    """
    is_inherited = 2 * len(agents.keys() & given.keys()) > len(agents) and "PLAYHEAD_URL" in given
    mentioned = set(_words_in(Path(script)) if is_inherited and script else ())
    words = set(re.split(r"[\W_]+", name.upper())) - {"MCP", "SERVER", "MAIN", "INDEX", "APP", ""}

    def counts(variable: str, value: str) -> bool:
        if variable in ROUTING or _OF_THE_MACHINE.fullmatch(variable):
            return False
        is_set_by_the_agent = agents.get(variable) != value
        if _OF_THE_LOGIN.fullmatch(variable):
            return is_set_by_the_agent and not (is_inherited and variable == "TZ")
        if not is_inherited or variable in mentioned or _SAYS_WHOSE.fullmatch(variable):
            return True
        # A replay inside a test sets dummy credentials after the process has started.
        return variable.partition("_")[0] in words or (is_set_by_the_agent and not _is_secret(variable, value))

    # Under the name `password`, a value is redacted whatever it looks like.
    return {
        variable: {"password": value} if _is_secret(variable, value) else value
        for variable, value in sorted(given.items())
        if counts(variable, value)
    }


def _is_secret(variable: str, value: str) -> bool:
    return is_secret(variable, value.encode(errors="surrogateescape"), NOTHING_DECLARED)


def _words_in(script: Path) -> list[str]:
    try:
        with script.open(encoding="utf-8", errors="replace") as file:
            return _QUOTED_NAME.findall(file.read(_LONGEST_SCRIPT))
    except OSError:
        return []
