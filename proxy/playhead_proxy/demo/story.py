"""The demo's acts: record until the agent fails, replay the failure offline, prove a fix, and say what to try next.

The commands that it prints must work when pasted into the shell that started it, so programs are named by path. PATH is
no guide: `make` and `uv run` start the demo from an environment that the user's shell has never activated.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from playhead_proxy.demo import standin
from playhead_proxy.errors import PlayheadError
from playhead_proxy.session import DIVERGED

DOLLARS = 1000
OTHER_DOLLARS = 9000
# `__main__`, so that the boundary is the `place_order` of whichever agent is started.
BOUNDARIES = ["--boundary", "playhead_proxy.demo.agent:get_price", "--boundary", "__main__:place_order"]
# The last step: had an order been sent, that request would have come after it.
CUT_POINT = ["--live", "place_order", "--check", "steps[-1].output.status == 'refused'"]


class Story:
    def __init__(self, store: Path) -> None:
        self._store, self._api = store, ""
        # Soft wrapping leaves long commands on one line, fit to paste.
        self._print = Console(highlight=False, markup=False, emoji=False, soft_wrap=True).print

    def tell(self) -> int:
        asked = f"A trading agent is asked to sell ${DOLLARS:,} of ACME."
        self._print(f"{asked} Now and then it sells far more.", style="bold")
        self._print("The model and the broker are local stand-ins: no key, no network, no real trades.", style="dim")
        with standin.serving() as provider:
            self._api = provider.url
            bad, output = self._record_until_it_fails(provider)
        if not (self._replay(bad, output) and self._prove_the_fix(bad)):
            return 1
        self._print("\n4. Try next", style="bold")
        self._suggest("List the runs", "ls")
        self._suggest("See the bad run, step by step", "show", bad)
        self._suggest("Look at it in a browser", "ui", bad)
        self._suggest("Replay it again", "replay", bad, *self._agent())
        purpose = f"Ask for ${OTHER_DOLLARS:,} instead: the replay shows what changed and exits {DIVERGED}"
        self._suggest(purpose, "replay", bad, *self._agent(dollars=OTHER_DOLLARS))
        return 0

    def _record_until_it_fails(self, provider: standin.StandInServer) -> tuple[str, str]:
        """Returns the bad run's id, and what the agent printed."""
        self._print("\n1. Record it until it goes wrong", style="bold")
        label = f"stand-in={self._api}"
        for attempt in range(1, standin.LONGEST_WAIT + 1):
            output = _playhead(self._store, "record", "--name", "demo", "--label", label, *BOUNDARIES, *self._agent())
            if provider.fills[-1] > DOLLARS:
                self._print_run(f"run {attempt}", output, "wrong", "bold red")
                self._print("   The model took dollars for shares. Run it again and it will probably behave.")
                # `last` will not do, since something else may be recording too.
                runs = json.loads(_playhead(self._store, "ls", "--json", "--label", label))
                bad, good, *_ = (run["id"][:8] for run in runs)
                self._suggest("See where the two runs part", "diff", good, bad)
                return bad, output
            self._print_run(f"run {attempt}", output, "fine", "green")
        raise PlayheadError(f"The demo's agent did not fail in {standin.LONGEST_WAIT} runs. Run the demo again.")

    def _replay(self, bad: str, recorded: str) -> bool:
        self._print(f"\n2. Stop the model and the broker, and replay the bad run ({bad})", style="bold")
        output = _playhead(self._store, "replay", bad, *self._agent())
        if output != recorded:
            self._print_run("replay", output, "differs", "bold red")
            self._print("   The replay did not print what the recording printed. That is a bug in Playhead.")
            return False
        self._print_run("replay", output, "identical", "bold green")
        self._print("   The same failure, on demand: the agent is unchanged and no order was placed.")
        return True

    def _prove_the_fix(self, bad: str) -> bool:
        self._print("\n3. Add a guardrail, and replay with place_order live and a check that it refuses", style="bold")
        before, after = self._try("unfixed", bad, "agent"), self._try("fixed", bad, "fixed_agent")
        live = [step["name"] for step in before["steps"] + after["steps"] if step["outcome"] in ("live", "changed")]
        has_ordered = any(step["name"].endswith("/broker/orders") for step in after["steps"])
        if not before["diverged"] or after["diverged"] or has_ordered or live != ["place_order"] * 2:
            self._print("   The check should fail, then pass, with only place_order live. That is a bug in Playhead.")
            return False
        self._print("   Only place_order ran. All else came from the recording, so nothing left this machine.")
        self._suggest("Check the fix again", "replay", bad, *CUT_POINT, *self._agent("fixed_agent"))
        return True

    def _try(self, label: str, bad: str, agent: str) -> Any:
        """Replays an agent at the cut-point, prints how that went, and returns the report."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "report.json")
            arguments = ["--report", str(file), bad, *CUT_POINT, *self._agent(agent)]
            output = _playhead(self._store, "replay", *arguments, may_diverge=True)
            report = json.loads(file.read_bytes())
        verdict = ("check fails", "red") if report["diverged"] else ("check passes", "bold green")
        self._print_run(label, output, *verdict)
        return report

    def _agent(self, name: str = "agent", dollars: int = DOLLARS) -> list[str]:
        python = _shortest(Path(sys.executable))
        return ["--", python, "-m", f"playhead_proxy.demo.{name}", "--api", self._api, "--dollars", str(dollars)]

    def _print_run(self, label: str, output: str, verdict: str, style: str) -> None:
        self._print(Text.assemble((f"   {label:<8}", "dim"), f"{output.strip():<58}", (verdict, style)))

    def _suggest(self, purpose: str, verb: str, *arguments: str) -> None:
        script, store = Path(sysconfig.get_path("scripts"), "playhead"), self._store
        program = [_shortest(script)] if script.is_file() else [_shortest(Path(sys.executable)), "-m", "playhead_proxy"]
        # PLAYHEAD_STORE may have been set for the demo alone, or for the whole shell. The flag is right either way.
        is_default = store.absolute() == Path(".playhead").absolute() and "PLAYHEAD_STORE" not in os.environ
        words = [*program, verb, *([] if is_default else ["--store", _shortest(store)]), *arguments]
        self._print(f"   {purpose}", style="dim")
        self._print(f"     {' '.join(map(_quoted, words))}", style="cyan")


def _playhead(store: Path, verb: str, *arguments: str, may_diverge: bool = False) -> str:
    """Runs the real command line and returns its standard output."""
    # Everything here is on loopback, which a corporate proxy cannot reach.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [sys.executable, "-m", "playhead_proxy", verb, "--store", str(store), *arguments]
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode and not (may_diverge and done.returncode == DIVERGED):
        raise PlayheadError(f"The demo's `playhead {verb}` exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def _quoted(word: str) -> str:
    """`shlex` spells each single quote with five characters, which makes a check unreadable."""
    return f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)


def _shortest(path: Path) -> str:
    """Links stay unresolved: a virtual environment's python is a link, and is found only through it."""
    path = path.absolute()
    if not path.is_relative_to(Path.cwd()):
        return str(path)
    relative = path.relative_to(Path.cwd())
    # A shell looks a bare name up in PATH, and a leading dash reads as a flag.
    return str(relative) if len(relative.parts) > 1 and not str(relative).startswith("-") else f"./{relative}"
