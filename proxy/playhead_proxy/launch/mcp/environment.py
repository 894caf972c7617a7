"""The part of a server's environment that counts in matching: what the client configured, not what the machine has."""

import re
from collections.abc import Mapping
from pathlib import Path

from playhead_proxy.launch.environment import proxy_variables
from playhead_proxy.model import Json
from playhead_proxy.redact.environment import is_secret
from playhead_proxy.redact.names import NOTHING_DECLARED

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


def configured(given: Mapping[str, str], agents: Mapping[str, str], name: str, script: str | None) -> dict[str, Json]:
    """`given` is the server's environment, and `agents` is the one that the agent was started with.

    A client that passes on its whole environment has chosen none of it. Then a variable counts if the agent set it, or
    if it is evidently the server's: it says whose account is meant, has the server's name, or stands in its `script`.
    """
    is_inherited = 2 * len(agents.keys() & given.keys()) > len(agents) and "PLAYHEAD_URL" in given
    mentioned = set(_words_in(Path(script)) if is_inherited and script else ())
    words = set(re.split(r"[\W_]+", name.upper())) - {"MCP", "SERVER", "MAIN", "INDEX", "APP", ""}
    routing = proxy_variables("", Path())

    def counts(variable: str, value: str) -> bool:
        if variable in routing or _OF_THE_MACHINE.fullmatch(variable):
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
