"""What a run depended on: noted while recording, and restored in replay where that can be done."""

import os
import platform
import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from playhead_proxy.engine import expiry
from playhead_proxy.launch.journal import Listener
from playhead_proxy.model import Json, Run
from playhead_proxy.redact import PLACEHOLDER, Declared, Redactor, safe_credentials

_SEEDS = {"hash_seed": "PYTHONHASHSEED", "random_seed": "PLAYHEAD_RANDOM_SEED"}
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


def gather(command: Sequence[str], redactor: Redactor) -> dict[str, Json]:
    hash_seed = os.environ.get("PYTHONHASHSEED", "")
    pins: dict[str, Json] = {
        "command": redactor.command(command),
        "cwd": os.getcwd(),
        "home": str(Path.home()),
        "temp": tempfile.gettempdir(),
        "platform": f"{platform.system()} {platform.machine()}",
        "playhead": version("playhead"),
        # Drawn anew for each recording, so that pinning hides no order of iteration that production would see.
        "hash_seed": int(hash_seed) if hash_seed.isdecimal() else secrets.randbelow(2**32 - 1) + 1,
        "random_seed": secrets.randbelow(2**32),
        **zone(),
        "credentials": redactor.credentials(),
    }
    if commit := _git("rev-parse", "HEAD"):
        pins |= {"commit": commit, "dirty": bool(_git("status", "--porcelain", "--untracked-files=no"))}
    return pins


class Reported:
    """The pins that the agent's first Python and Node processes report through the journal."""

    def __init__(self, changed: Callable[[Mapping[str, Json]], None] = lambda _: None) -> None:
        self.pins: dict[str, Json] = {}
        self._changed = changed
        self.listeners: dict[str, Listener] = {
            "python": lambda fields: self._first("python", lambda: of_python(fields[0], fields[1:])),
            "node": lambda fields: self._first("node", lambda: {"node": fields[0]}),
        }

    def _first(self, runtime: str, pins: Callable[[], dict[str, Json]]) -> None:
        if runtime not in self.pins:
            self.pins |= pins()
            self._changed(self.pins)


def of_python(version: str, path: Sequence[str]) -> dict[str, Json]:
    """From the names of the `.dist-info` folders on an interpreter's path, which is quicker than asking it."""
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, path):
        for found in Path(folder).glob("*-*.dist-info"):
            name, _, release = found.stem.partition("-")
            packages.setdefault(name.lower().replace("_", "-"), release)
    # As a list, so that a package called `secret` is not taken for a field of that name.
    return {"python": version, "packages": [f"{name}=={release}" for name, release in sorted(packages.items())]}


def restored(pins: Mapping[str, Json]) -> dict[str, Json]:
    """The pins that a replay takes over from its recording."""
    return {name: pins[name] for name in (*_SEEDS, "timezone", "utc_offset") if name in pins}


def seed_variables(pins: Mapping[str, Json]) -> dict[str, str]:
    seeds = {variable: pins.get(name) for name, variable in _SEEDS.items()}
    return {variable: str(seed) for variable, seed in seeds.items() if type(seed) is int and 0 <= seed < 2**32}


def restored_variables(
    run: Run, present: Mapping[str, str], declared: Declared, *, recorded_clock: bool = False
) -> dict[str, str]:
    """Pins may come from a stranger's file, so each is checked. A credential that is `present` is left alone."""
    now = run.started if recorded_clock else time.time()
    pins, elapsed = run.pins, expiry.Elapsed(run.started, now, (run.ended or run.started) - run.started)
    dummies = _dummies(pins, declared)
    variables = {name: expiry.in_text(dummy, elapsed) for name, dummy in dummies.items() if not present.get(name)}
    variables |= seed_variables(pins)
    zone = pins.get("timezone")
    if isinstance(zone, str) and _ZONE.fullmatch(zone) and ".." not in zone:
        variables["TZ"] = zone
    return variables


def replayable(
    now: Mapping[str, Json], source: Mapping[str, Json], boundaries: Sequence[str], declared: Declared
) -> dict[str, Json]:
    """The pins of a saved replay. Without these, a replay of it would lack its dummies and run its tools for real."""
    credentials = _dummies(source, declared) | _dummies(now, declared)
    return {**now, "credentials": credentials} | ({"boundaries": list(boundaries)} if boundaries else {})


def _dummies(pins: Mapping[str, Json], declared: Declared) -> dict[str, str]:
    return safe_credentials(pins["credentials"], declared) if "credentials" in pins else _usual_credentials(pins)


def _usual_credentials(pins: Mapping[str, Json]) -> dict[str, str]:
    """A sidecar never saw the agent's environment, but it saw whom the agent called."""
    models = pins.get("models")
    entries = [each for each in models if isinstance(each, Mapping)] if isinstance(models, list) else []
    names = (
        name for each in entries for name in _USUAL_VARIABLES.get(str(each.get("provider")), "OPENAI_API_KEY").split()
    )
    return dict.fromkeys(names, PLACEHOLDER)


def zone() -> dict[str, Json]:
    return {"timezone": _local_zone(), "utc_offset": time.localtime().tm_gmtoff}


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
