"""What a run depended on. It is noted while recording, and restored in replay where that can be done."""

import logging
import os
import platform
import re
import secrets
import subprocess
import sys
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
from playhead_proxy.session.agent_env import AgentEnv
from playhead_proxy.wire.providers import provider_named

_ZONE = re.compile(r"[A-Za-z<][\w+\-/:,.<>]{0,63}", re.ASCII)
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")

logger = logging.getLogger(__name__)

_SEED_SETTING = os.environ.get("PYTHONHASHSEED", "")
OWN_HASH_SEED = int(_SEED_SETTING) if _SEED_SETTING.isdecimal() and not sys.flags.ignore_environment else None
"""This process's. It is read on import, before a replay sets the variable for child processes."""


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


def script_of(pins: Pins) -> str:
    """Gives the name under which the run's `__main__` could be imported, or "" if that is not known."""
    for flag, word in pairwise(["", *(pins.command or ())]):
        if flag == "-m":
            return word
        if word.endswith(".py"):
            return PurePath(word).stem
    return ""


def default_name(pins: Pins) -> str:
    """Names a run after the script or module that its command runs, or else after the program."""
    command = pins.command or ("",)
    for flag, word in pairwise(command):
        if flag == "-m" and "python" in command[0]:
            return word
        if flag != "-c" and word.endswith(_SCRIPTS) and "://" not in word:
            return Path(word).stem
    return Path(command[0]).name


class Reported:
    """The pins that the agent's first Python and Node processes report through the journal."""

    def __init__(self, agent: AgentEnv | None, on_change: Callable[[Pins], None] = lambda _: None) -> None:
        self.pins = Pins()
        self._on_change = on_change
        if agent and agent.is_this_process:
            self.pins = of_python(sys.version.split()[0], sys.path)
        elif agent:
            agent.journal.listen({"python": self._python, "node": self._node})

    def _python(self, fields: list[str]) -> None:
        if self.pins.python is None:
            self.pins |= of_python(fields[0], fields[1:])
            logger.debug("the hook runs in Python %s, with %d packages", fields[0], len(self.pins.packages or ()))
            self._on_change(self.pins)

    def _node(self, fields: list[str]) -> None:
        if self.pins.node is None:
            self.pins |= Pins(node=fields[0])
            logger.debug("the hook runs in Node %s", fields[0])
            self._on_change(self.pins)


def of_python(version: str, path: Sequence[str]) -> Pins:
    """Reads the names of the `.dist-info` folders on an interpreter's path, which is quicker than asking it."""
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, path):
        for found in Path(folder).glob("*-*.dist-info"):
            name, _, release = found.stem.partition("-")
            packages.setdefault(name.lower().replace("_", "-"), release)
    return Pins(python=version, packages=tuple(f"{name}=={release}" for name, release in sorted(packages.items())))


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
    """Completes a saved replay's pins. Otherwise a replay of it would lack its dummies and run its tools for real."""
    credentials = _dummies(source, declared) | _dummies(now, declared)
    return now | Pins(credentials=credentials, boundaries=tuple(boundaries) or None)


def _dummies(pins: Pins, declared: Declared) -> dict[str, str]:
    return _usual_credentials(pins) if pins.credentials is None else safe_credentials(pins.credentials, declared)


def _usual_credentials(pins: Pins) -> dict[str, str]:
    """A sidecar never saw the agent's environment, but it saw whom the agent called."""
    providers = (provider_named(model.provider) for model in pins.models or ())
    names = (name for each in providers for name in each.dummy_variables or ("OPENAI_API_KEY",))
    return dict.fromkeys(names, PLACEHOLDER)


def zone() -> Pins:
    return Pins(timezone=_local_zone(), utc_offset=time.localtime().tm_gmtoff)


def _local_zone() -> str:
    """Gives this process's time zone, as a value for TZ."""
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
    except (OSError, subprocess.SubprocessError) as error:
        logger.debug("git %s gave no answer: %s", arguments[0], type(error).__name__)
        return ""
    return done.stdout.decode(errors="replace").strip()
