"""What a run's pinned command says about the agent's code. A pin is data: nothing here runs or imports it.

What a run depended on: noted while recording, and restored in replay where that can be done.
"""

import os
import platform
import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path, PurePath

from playhead_proxy.engine.replay import expiry
from playhead_proxy.model import Pins, Run
from playhead_proxy.redact import PLACEHOLDER, Declared, Redactor, safe_credentials
from playhead_proxy.session.agent_env import Listener


def script_of(pins: Pins) -> str:
    """The name under which the run's `__main__` could be imported. Empty if that is not known."""
    for flag, word in pairwise(["", *(pins.command or ())]):
        if flag == "-m":
            return word
        if word.endswith(".py"):
            return PurePath(word).stem
    return ""


_USUAL_VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
    "bedrock": "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY",
    "cohere": "CO_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "groq": "GROQ_API_KEY OPENAI_API_KEY",
    "mistral": "MISTRAL_API_KEY OPENAI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY OPENAI_API_KEY",
}
_ZONE = re.compile(r"[A-Za-z<][\w+\-/:,.<>]{0,63}", re.ASCII)


def gather(command: Sequence[str], redactor: Redactor) -> Pins:
    hash_seed = os.environ.get("PYTHONHASHSEED", "")
    commit = _git("rev-parse", "HEAD")
    return replace(
        zone(),
        command=tuple(redactor.command(command)),
        cwd=os.getcwd(),
        home=str(Path.home()),
        temp=tempfile.gettempdir(),
        platform=f"{platform.system()} {platform.machine()}",
        playhead=version("playhead"),
        # Drawn anew for each recording, so that pinning hides no order of iteration that production would see.
        hash_seed=int(hash_seed) if hash_seed.isdecimal() else secrets.randbelow(2**32 - 1) + 1,
        random_seed=secrets.randbelow(2**32),
        credentials=redactor.credentials(),
        commit=commit or None,
        dirty=bool(_git("status", "--porcelain", "--untracked-files=no")) if commit else None,
    )


class Reported:
    """The pins that the agent's first Python and Node processes report through the journal."""

    def __init__(self, changed: Callable[[Pins], None] = lambda _: None) -> None:
        self.pins = Pins()
        self._changed = changed
        self.listeners: dict[str, Listener] = {"python": self._python, "node": self._node}

    def _python(self, fields: list[str]) -> None:
        if self.pins.python is None:
            self._add(of_python(fields[0], fields[1:]))

    def _node(self, fields: list[str]) -> None:
        if self.pins.node is None:
            self._add(Pins(node=fields[0]))

    def _add(self, pins: Pins) -> None:
        self.pins |= pins
        self._changed(self.pins)


def of_python(version: str, path: Sequence[str]) -> Pins:
    """From the names of the `.dist-info` folders on an interpreter's path, which is quicker than asking it."""
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, path):
        for found in Path(folder).glob("*-*.dist-info"):
            name, _, release = found.stem.partition("-")
            packages.setdefault(name.lower().replace("_", "-"), release)
    return Pins(python=version, packages=tuple(f"{name}=={release}" for name, release in sorted(packages.items())))


def restored(pins: Pins) -> Pins:
    """The pins that a replay takes over from its recording."""
    return Pins(
        hash_seed=pins.hash_seed, random_seed=pins.random_seed, timezone=pins.timezone, utc_offset=pins.utc_offset
    )


def seed_variables(pins: Pins) -> dict[str, str]:
    seeds = {"PYTHONHASHSEED": pins.hash_seed, "PLAYHEAD_RANDOM_SEED": pins.random_seed}
    return {variable: str(seed) for variable, seed in seeds.items() if seed is not None and 0 <= seed < 2**32}


def restored_variables(
    run: Run, present: Mapping[str, str], declared: Declared, *, recorded_clock: bool = False
) -> dict[str, str]:
    """Pins may come from a stranger's file, so each is checked. A credential that is `present` is left alone."""
    now = run.started if recorded_clock else time.time()
    pins, elapsed = run.pins, expiry.Elapsed(run.started, now, (run.ended or run.started) - run.started)
    dummies = _dummies(pins, declared)
    variables = {name: expiry.in_text(dummy, elapsed) for name, dummy in dummies.items() if not present.get(name)}
    variables |= seed_variables(pins)
    zone = pins.timezone
    if zone and _ZONE.fullmatch(zone) and ".." not in zone:
        variables["TZ"] = zone
    return variables


def replayable(now: Pins, source: Pins, boundaries: Sequence[str], declared: Declared) -> Pins:
    """The pins of a saved replay. Without these, a replay of it would lack its dummies and run its tools for real."""
    credentials = _dummies(source, declared) | _dummies(now, declared)
    return now | Pins(credentials=credentials, boundaries=tuple(boundaries) or None)


def _dummies(pins: Pins, declared: Declared) -> dict[str, str]:
    return _usual_credentials(pins) if pins.credentials is None else safe_credentials(pins.credentials, declared)


def _usual_credentials(pins: Pins) -> dict[str, str]:
    """A sidecar never saw the agent's environment, but it saw whom the agent called."""
    providers = (model.provider for model in pins.models or ())
    names = (name for each in providers for name in _USUAL_VARIABLES.get(each, "OPENAI_API_KEY").split())
    return dict.fromkeys(names, PLACEHOLDER)


def zone() -> Pins:
    return Pins(timezone=_local_zone(), utc_offset=time.localtime().tm_gmtoff)


def _local_zone() -> str:
    """This process's time zone, as a value for TZ."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if not setting.startswith("/"):
        return setting or "UTC"
    if name := str(Path(setting).resolve()).partition("zoneinfo/")[2]:
        return name
    now = time.localtime()
    hours, minutes = divmod(abs(now.tm_gmtoff) // 60, 60)
    # TZ counts hours westward.
    return f"<{now.tm_zone}>{'-' if now.tm_gmtoff > 0 else '+'}{hours}:{minutes:02}"


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
