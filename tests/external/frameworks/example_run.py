"""An example agent in a test's working directory: recorded, edited and replayed."""

import json
from collections.abc import Sequence

from tests.harness.playhead import Playhead
from tests.harness.process import Result

MESSAGES = ["Where is order A-1?", "Please refund it."]
WRITES_SHOW = ("--write", ".")
"""Keeps what a replayed agent writes, so that a tool which ran leaves its file."""


class ExampleRun:
    def __init__(self, playhead: Playhead, command: Sequence[str], credentials: dict[str, str]) -> None:
        self.playhead, self.command, self.credentials = playhead, list(command), credentials
        self.ledger = playhead.cwd / "refunds.txt"

    def record(self, messages: Sequence[str] = MESSAGES) -> Result:
        self.messages = messages
        return self.playhead.record(self.command, *messages, env=self.credentials)

    def replay(self, *options: str, code: int = 0) -> Result:
        """With no credentials, and requiring that no stand-in is reached."""
        options = (*WRITES_SHOW, "--report", "report.json", *options)
        return self.playhead.replay(self.command, *self.messages, options=options, code=code)

    def played(self, name: str) -> list[dict]:
        steps = json.loads((self.playhead.cwd / "report.json").read_text())["steps"]
        return [step for step in steps if step["name"] == name]

    def tools(self) -> list[dict]:
        return [step for step in self.playhead.steps() if step["kind"] == "tool"]

    def edit(self, old: str, new: str, file: str = "agent.py") -> None:
        source = self.playhead.cwd / file
        assert old in source.read_text()
        source.write_text(source.read_text().replace(old, new))
