"""The demo's three acts: record until the agent fails, replay the failure offline, say what to try next."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from playhead_proxy.demo import commands, standin
from playhead_proxy.errors import PlayheadError

DOLLARS = 1000
OTHER_DOLLARS = 9000


@dataclass(frozen=True, slots=True)
class BadRun:
    id: str
    api: str
    output: str


def tell(store: Path) -> int:
    # Soft wrapping leaves long commands on one line, fit to paste.
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    console.print(
        f"A trading agent is asked to sell ${DOLLARS:,} of ACME. Now and then it sells far more.", style="bold"
    )
    console.print("The model and the broker are local stand-ins: no key, no network, no real trades.", style="dim")
    bad = _record_until_it_fails(console, store)
    if not _replay(console, store, bad):
        return 1
    _suggest(console, store, bad)
    return 0


def _record_until_it_fails(console: Console, store: Path) -> BadRun:
    console.print("\n1. Record it until it goes wrong", style="bold")
    with standin.serving() as provider:
        agent = commands.agent(provider.url, DOLLARS)
        for attempt in range(1, standin.LONGEST_WAIT + 1):
            output = _playhead(store, "record", "--name", "demo", "--label", f"stand-in={provider.url}", "--", *agent)
            if provider.fills[-1].total > DOLLARS:
                _print_run(console, f"run {attempt}", output, Text("wrong", "bold red"))
                console.print("   The model took dollars for shares. Run it again and it will probably behave.")
                return BadRun(_newest_run(store, provider.url), provider.url, output)
            _print_run(console, f"run {attempt}", output, Text("fine", "green"))
    raise PlayheadError(f"The demo's agent did not fail in {standin.LONGEST_WAIT} runs. Run the demo again.")


def _replay(console: Console, store: Path, bad: BadRun) -> bool:
    console.print(f"\n2. Stop the model and the broker, and replay the bad run ({bad.id})", style="bold")
    output = _playhead(store, "replay", bad.id, "--", *commands.agent(bad.api, DOLLARS))
    if output != bad.output:
        _print_run(console, "replay", output, Text("differs", "bold red"))
        console.print("   The replay did not print what the recording printed. That is a bug in Playhead.")
        return False
    _print_run(console, "replay", output, Text("identical", "bold green"))
    console.print("   The same failure, on demand: the agent is unchanged and no order was placed.")
    return True


def _suggest(console: Console, store: Path, bad: BadRun) -> None:
    console.print("\n3. Try next", style="bold")
    same, changed = commands.agent(bad.api, DOLLARS), commands.agent(bad.api, OTHER_DOLLARS)
    suggestions = {
        "List the runs": ["ls"],
        "See the bad run, step by step": ["show", bad.id],
        "Replay it again": ["replay", bad.id, "--", *same],
        f"Ask for ${OTHER_DOLLARS:,} instead: the replay shows what changed and exits 123": [
            *("replay", bad.id, "--"),
            *changed,
        ],
    }
    for purpose, arguments in suggestions.items():
        console.print(f"   {purpose}", style="dim")
        console.print(f"     {shlex.join(commands.to_paste(store, *arguments))}", style="cyan")


def _print_run(console: Console, label: str, output: str, verdict: Text) -> None:
    console.print(Text.assemble((f"   {label:<8}", "dim"), f"{output.strip():<58}", verdict))


def _newest_run(store: Path, api: str) -> str:
    """Not `last`: something else may be recording into the same store."""
    runs = [run for run in json.loads(_playhead(store, "ls", "--json")) if run["labels"].get("stand-in") == api]
    return str(max(runs, key=lambda run: run["started"])["id"])[:8]


def _playhead(store: Path, verb: str, *arguments: str) -> str:
    """Runs the real command line and returns its standard output."""
    # Everything here is on loopback, which a corporate proxy cannot reach.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = commands.to_run(store, verb, *arguments)
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise PlayheadError(f"The demo's `playhead {verb}` exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout
