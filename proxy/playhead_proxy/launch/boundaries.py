"""`--boundary`: functions that the start-up hook makes boundaries, with no edit to the agent."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from playhead_proxy.errors import PlayheadError
from playhead_proxy.launch.commands import script_of
from playhead_proxy.launch.journal import Listener
from playhead_proxy.model import Pins

KINDS = ("tool", "retrieval", "memory", "llm", "http")

_DOTTED = r"[^\W\d][\w-]*(?:\.[^\W\d]\w*)*"
_SPEC = re.compile(rf"{_DOTTED}:{_DOTTED}(?:=(?:{'|'.join(KINDS)}))?")


class Boundaries:
    def __init__(self, specs: Sequence[str]) -> None:
        for spec in specs:
            if not _SPEC.fullmatch(spec):
                raise PlayheadError(
                    f"the boundary {spec!r} is not MODULE:FUNCTION or MODULE:Class.method, "
                    f"with or without =KIND, one of {', '.join(KINDS)}"
                )
        self.specs = list({spec.partition("=")[0]: spec for spec in specs}.values())
        self.variables = {"PLAYHEAD_BOUNDARIES": "\n".join(self.specs)}
        self._unapplied = {
            spec.partition("=")[0]: "no Python process of the agent imported that module" for spec in specs
        }
        self.listeners: dict[str, Listener] = {"boundary": self._applied, "no-boundary": self._refused}

    @staticmethod
    def pinned(pins: Pins) -> list[str]:
        """A pin can only stop a function from running, so it may come from a stranger's file."""
        return [spec for spec in pins.boundaries or () if _SPEC.fullmatch(spec)]

    @classmethod
    def for_replay(cls, pins: Pins, command: Sequence[str], added: Sequence[str], waived: Sequence[str]) -> Self:
        """A boundary in the recorded script is also one in a copy of that script under another name."""
        was, script = script_of(pins), next((Path(word) for word in reversed(command) if word.endswith(".py")), None)
        try:
            source = script.read_text(errors="replace") if script and script.stem != was else ""
        except OSError:
            source = ""
        specs = []
        for spec in cls.pinned(pins):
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
