"""Finds the run that the shim was started in, and makes the environment that its server gets there.

An MCP client passes a server little more than HOME and PATH, so the run is looked for among the shim's ancestors.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from playhead._embedding import ControlClient, Unreachable
from playhead_proxy.errors import PlayheadError
from playhead_proxy.mcp.identity import ROUTING
from playhead_proxy.session import discovery

_MODE_TIMEOUT_S = 5.0
_FOR_THE_HOOK = re.compile(r"NODE_OPTIONS|PLAYHEAD_(?:JOURNAL|PROXY|CA|GUARD|ALLOW|GUARD_FILES|WRITE)")
_FOR_SCRATCH_SPACE = ("TMPDIR", "XDG_CACHE_HOME", "npm_config_cache", "GIT_OPTIONAL_LOCKS")


class ParentRun:
    """`variables` are the agent's."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables, self.url, self.token = variables, variables["PLAYHEAD_URL"], variables.get("PLAYHEAD_TOKEN", "")

    @classmethod
    def find(cls) -> "ParentRun | None":
        """Returns the nearest run, so that two at once, or one inside another, are kept apart."""
        return next((cls(variables) for variables in _environments() if variables.get("PLAYHEAD_URL")), None)

    def mode(self) -> str:
        """The mode is never guessed: a wrong guess would start the server in a replay."""
        if (mode := self.variables.get("PLAYHEAD_MODE")) in ("record", "replay"):
            return mode
        try:
            answer = ControlClient(self.url, self.token).request("mode", None, _MODE_TIMEOUT_S)
        except Unreachable as error:
            raise PlayheadError(
                f"cannot ask {self.url} whether this is a replay, so the server was not started: {error}. "
                "Set PLAYHEAD_MODE for the agent."
            ) from None
        return "record" if answer.get("mode") == "record" else "replay"

    def at_the_start(self) -> Mapping[str, str]:
        """Returns the environment that the agent was started with: that of the outermost process in the run."""
        found: Mapping[str, str] = {}
        for ancestor in psutil.Process().parents():
            with suppress(psutil.Error, OSError):
                variables, published = ancestor.environ(), discovery.read(ancestor)
                if variables.get("PLAYHEAD_URL") == self.url:
                    found = variables
                elif not found and published.get("PLAYHEAD_URL") == self.url:  # A test, in which the run began later.
                    return variables | published
        return found

    def for_recorded_server(self) -> dict[str, str]:
        """The server is kept off the proxy. Its requests would be steps of no call, which no replay would ask for."""
        routed = {name for name in ROUTING if "proxy" in name.lower() and "PLAYHEAD_PROXY" in os.environ}
        return {
            name: value for name, value in os.environ.items() if not (name in routed or name.startswith("PLAYHEAD_"))
        }

    def for_live_server(self) -> dict[str, str]:
        """The server is put behind the proxy and the hook, so what it reaches for is refused by name, or allowed."""
        passed = (*ROUTING, *(_FOR_SCRATCH_SPACE if "PLAYHEAD_GUARD_FILES" in self.variables else ()))
        variables = self.for_recorded_server() | {
            name: value for name, value in self.variables.items() if name in passed or _FOR_THE_HOOK.fullmatch(name)
        }
        if journal := variables.get("PLAYHEAD_JOURNAL"):
            paths = str(Path(journal).with_name("python")), os.environ.get("PYTHONPATH")
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return variables


def _environments() -> Iterator[Mapping[str, str]]:
    yield dict(os.environ)
    for ancestor in psutil.Process().parents():
        yield discovery.read(ancestor)
        with suppress(psutil.Error, OSError):
            yield ancestor.environ()
