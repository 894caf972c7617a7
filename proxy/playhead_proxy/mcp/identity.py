"""Says which server a command starts, in terms that are likely the same on another machine.

Of its environment, what the client configured counts in matching, and what the machine has does not.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

import psutil

from playhead_proxy.model import Json
from playhead_proxy.redact.environment import is_secret
from playhead_proxy.redact.names import NOTHING_DECLARED
from playhead_proxy.session.agent_env import proxy_variables

ROUTING = tuple(proxy_variables("", Path()))
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".jar")
_TEMPORARY = re.compile(r"tmp\w{8}")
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
        script = command[place] if command[place].endswith(_SCRIPTS) else None
        # The folder of a script that is named by a relative path tells two servers' tools apart.
        folder = PurePath(script or "").parent
        self.inputs["$self"] = name or (found if folder.is_absolute() else str(folder / found))
        self.inputs["$environment"] = environment = _configured(os.environ, agents, self.name, script)
        if chosen := _chosen_folder():
            environment["working folder"] = chosen


def _chosen_folder() -> str:
    """Returns the working folder, if the client chose one, without the part of its path that is the machine's."""
    try:
        here, clients = Path.cwd(), Path(psutil.Process(os.getppid()).cwd())
    except (psutil.Error, OSError):
        return ""
    if clients.is_relative_to(here) or here == Path.home() or _TEMPORARY.fullmatch(here.name):
        return ""
    return str(here.relative_to(clients)) if here.is_relative_to(clients) else here.name


def _named(command: Sequence[str]) -> tuple[str, int]:
    """Returns the name of its script, else of its module or package, else of the program, and where that stands."""
    places = [n for n, word in enumerate(command) if n and word[:1] != "-" and word not in ("run", "exec", "tool")]
    if script := next((place for place in places if command[place].endswith(_SCRIPTS)), None):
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
