"""A scratch disk with a user's files on it, and replays of agents that work there."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.harness.disk import snapshot
from tests.harness.playhead import Playhead


@dataclass
class Workplace:
    root: Path
    playhead: Playhead
    prefix: list[str]
    owner: int | None = None
    """The ordinary user whose files these are. The root folder and the one above `checkout` stay root's."""

    def __post_init__(self):
        self.cwd, self.home, self.tmp = self.playhead.cwd, self.playhead.home, self.playhead.tmp
        self.checkout, self.out = self.root / "srv" / "check out,a:b\\c", self.root / "out"
        self.playhead.env["PYTHONDONTWRITEBYTECODE"] = "1"
        for name in ("week.txt", "notes.txt", "old.txt", "src/a.py", "src/deep/b.py", "build/x/y.o", "docs/d.md"):
            self.put(self.cwd / name, name)
        self.put(self.home / ".config/agent/state", "state")
        self.put(self.checkout / "main.py", "original")
        self.put(self.checkout / "lib/util.py", "util")
        (self.cwd / "link").symlink_to(self.checkout)
        self.out.mkdir()
        self.put(self.home / ".gitconfig", "[user]\nname = agent\nemail = agent@example.test\n")
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
            subprocess.run(["git", *words], cwd=self.cwd, env=self.playhead.env, check=True)
        self.give(self.cwd, self.home, self.tmp, self.checkout, self.out, self.playhead.store)

    def put(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def give(self, *folders):
        for path in (path for folder in folders for path in (folder, *folder.rglob("*"))):
            if self.owner:
                os.lchown(path, self.owner, self.owner)

    def disk(self):
        return snapshot(self.cwd, self.home, self.tmp, self.root / "srv")

    def command(self, agent, *arguments):
        """A string is a shell script."""
        return (
            ["sh", "-ec", agent, "sh", *map(str, arguments)]
            if isinstance(agent, str)
            else self.playhead.command(agent, *arguments)
        )

    def direct(self, command):
        return self.playhead.direct([*self.prefix, *command])

    def replay(self, command, *options, code=0, before=()):
        words = [
            sys.executable,
            "-m",
            "playhead_proxy",
            "replay",
            "last",
            "--report",
            self.out / "report.json",
            *options,
        ]
        return self.playhead.direct([*before, *self.prefix, *map(str, words), "--", *command], code=code)

    def files(self):
        """From the last report, with paths relative to the root."""
        listed = json.loads((self.out / "report.json").read_text())["files"]
        return {
            file["path"].removeprefix(f"{self.root}/"): ("refused: " if file.get("refused") else "") + file["change"]
            for file in listed
        }
