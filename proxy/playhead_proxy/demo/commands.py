"""The demo's command lines, spelt so that they also work when pasted into the shell that started it.

Programs are named by path. PATH is no guide: `make` and `uv run` start the demo from an environment that the user's
shell has never activated.
"""

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

# `__main__`, so that the boundary is the `place_order` of whichever agent is started.
BOUNDARIES = ["--boundary", "playhead_proxy.demo.agent:get_price", "--boundary", "__main__:place_order"]
# The last step: had an order been sent, that request would have come after it.
CUT_POINT = ["--live", "place_order", "--check", "steps[-1].output.status == 'refused'"]


def agent(api: str, dollars: int, *, fixed: bool = False) -> list[str]:
    python = _shortest(Path(sys.executable))
    module = "playhead_proxy.demo.fixed_agent" if fixed else "playhead_proxy.demo.agent"
    return [python, "-m", module, "--api", api, "--dollars", str(dollars)]


def to_run(store: Path, verb: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", "playhead_proxy", verb, "--store", str(store), *arguments]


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
