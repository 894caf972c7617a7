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
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from playhead_proxy.demo import standin
from playhead_proxy.errors import PlayheadError

DOLLARS = 1000
OTHER_DOLLARS = 9000
_DIVERGED = 123
# `__main__`, so that the boundary is the `place_order` of whichever agent is started.
BOUNDARIES = ["--boundary", "playhead_proxy.demo.agent:get_price", "--boundary", "__main__:place_order"]
# The last step: had an order been sent, that request would have come after it.
CUT_POINT = ["--live", "place_order", "--check", "steps[-1].output.status == 'refused'"]


@dataclass(frozen=True, slots=True)
class BadRun:
    id: str
    api: str
    output: str


@dataclass(frozen=True, slots=True)
class CutPointReplay:
    output: str
    passed: bool
    asked_to_order: bool
    ran_for_real: list[str]


def tell(store: Path) -> int:
    # Soft wrapping leaves long commands on one line, fit to paste.
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    console.print(
        f"A trading agent is asked to sell ${DOLLARS:,} of ACME. Now and then it sells far more.", style="bold"
    )
    console.print("The model and the broker are local stand-ins: no key, no network, no real trades.", style="dim")
    bad = _record_until_it_fails(console, store)
    if not (_replay(console, store, bad) and _prove_the_fix(console, store, bad)):
        return 1
    _suggest(console, store, bad)
    return 0


def _record_until_it_fails(console: Console, store: Path) -> BadRun:
    console.print("\n1. Record it until it goes wrong", style="bold")
    with standin.serving() as provider:
        options = ["--name", "demo", "--label", f"stand-in={provider.url}", *BOUNDARIES]
        for attempt in range(1, standin.LONGEST_WAIT + 1):
            output = _playhead(store, "record", *options, "--", *agent_command(provider.url, DOLLARS))
            if provider.fills[-1].total > DOLLARS:
                _print_run(console, f"run {attempt}", output, Text("wrong", "bold red"))
                console.print("   The model took dollars for shares. Run it again and it will probably behave.")
                *_, good, bad = _runs(store, provider.url)
                _print_command(console, "See where the two runs part", to_paste(store, "diff", good, bad))
                return BadRun(bad, provider.url, output)
            _print_run(console, f"run {attempt}", output, Text("fine", "green"))
    raise PlayheadError(f"The demo's agent did not fail in {standin.LONGEST_WAIT} runs. Run the demo again.")


def _replay(console: Console, store: Path, bad: BadRun) -> bool:
    console.print(f"\n2. Stop the model and the broker, and replay the bad run ({bad.id})", style="bold")
    output = _playhead(store, "replay", bad.id, "--", *agent_command(bad.api, DOLLARS))
    if output != bad.output:
        _print_run(console, "replay", output, Text("differs", "bold red"))
        console.print("   The replay did not print what the recording printed. That is a bug in Playhead.")
        return False
    _print_run(console, "replay", output, Text("identical", "bold green"))
    console.print("   The same failure, on demand: the agent is unchanged and no order was placed.")
    return True


def _prove_the_fix(console: Console, store: Path, bad: BadRun) -> bool:
    console.print("\n3. Add a guardrail, and replay with place_order live and a check that it refuses", style="bold")
    before, after = (_try(store, bad, fixed=fixed) for fixed in (False, True))
    for label, trial in {"unfixed": before, "fixed": after}.items():
        verdict = Text("check passes", "bold green") if trial.passed else Text("check fails", "red")
        _print_run(console, label, trial.output, verdict)
    is_contained = before.ran_for_real == after.ran_for_real == ["place_order"]
    if before.passed or not after.passed or after.asked_to_order or not is_contained:
        console.print("   The check should fail, then pass, with only place_order live. That is a bug in Playhead.")
        return False
    console.print("   Only place_order ran. All else came from the recording, so nothing left this machine.")
    again = to_paste(store, "replay", *_at_the_cut_point(bad, fixed=True))
    _print_command(console, "Check the fix again", again)
    return True


def _at_the_cut_point(bad: BadRun, *, fixed: bool) -> list[str]:
    return [bad.id, *CUT_POINT, "--", *agent_command(bad.api, DOLLARS, fixed=fixed)]


def _try(store: Path, bad: BadRun, *, fixed: bool) -> CutPointReplay:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "report.json")
        arguments = ["--report", str(file), *_at_the_cut_point(bad, fixed=fixed)]
        output = _playhead(store, "replay", *arguments, may_diverge=True)
        report = json.loads(file.read_bytes())
    return CutPointReplay(
        output,
        passed=not report["diverged"],
        asked_to_order=any(step["name"].endswith("/broker/orders") for step in report["steps"]),
        ran_for_real=[step["name"] for step in report["steps"] if step["outcome"] in ("live", "changed")],
    )


def _suggest(console: Console, store: Path, bad: BadRun) -> None:
    console.print("\n4. Try next", style="bold")
    same, changed = agent_command(bad.api, DOLLARS), agent_command(bad.api, OTHER_DOLLARS)
    suggestions = {
        "List the runs": ["ls"],
        "See the bad run, step by step": ["show", bad.id],
        "Look at it in a browser": ["ui", bad.id],
        "Replay it again": ["replay", bad.id, "--", *same],
        f"Ask for ${OTHER_DOLLARS:,} instead: the replay shows what changed and exits 123": [
            *("replay", bad.id, "--"),
            *changed,
        ],
    }
    for purpose, arguments in suggestions.items():
        _print_command(console, purpose, to_paste(store, *arguments))


def _print_command(console: Console, purpose: str, command: str) -> None:
    console.print(f"   {purpose}", style="dim")
    console.print(f"     {command}", style="cyan")


def _print_run(console: Console, label: str, output: str, verdict: Text) -> None:
    console.print(Text.assemble((f"   {label:<8}", "dim"), f"{output.strip():<58}", verdict))


def _runs(store: Path, api: str) -> list[str]:
    """Returns the demo's runs, oldest first. `last` will not do, since something else may be recording too."""
    runs = [run for run in json.loads(_playhead(store, "ls", "--json")) if run["labels"].get("stand-in") == api]
    return [run["id"][:8] for run in sorted(runs, key=lambda run: run["started"])]


def _playhead(store: Path, verb: str, *arguments: str, may_diverge: bool = False) -> str:
    """Runs the real command line and returns its standard output."""
    # Everything here is on loopback, which a corporate proxy cannot reach.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [sys.executable, "-m", "playhead_proxy", verb, "--store", str(store), *arguments]
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode and not (may_diverge and done.returncode == _DIVERGED):
        raise PlayheadError(f"The demo's `playhead {verb}` exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def agent_command(api: str, dollars: int, *, fixed: bool = False) -> list[str]:
    python = _shortest(Path(sys.executable))
    module = "playhead_proxy.demo.fixed_agent" if fixed else "playhead_proxy.demo.agent"
    return [python, "-m", module, "--api", api, "--dollars", str(dollars)]


def to_paste(store: Path, verb: str, *arguments: str) -> str:
    script = Path(sysconfig.get_path("scripts"), "playhead")
    program = [_shortest(script)] if script.is_file() else [_shortest(Path(sys.executable)), "-m", "playhead_proxy"]
    # PLAYHEAD_STORE may have been set for the demo alone, or for the whole shell. The flag is right either way.
    is_default = store.absolute() == Path(".playhead").absolute() and "PLAYHEAD_STORE" not in os.environ
    words = [*program, verb, *([] if is_default else ["--store", _shortest(store)]), *arguments]
    return " ".join(map(_quoted, words))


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
