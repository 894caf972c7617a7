"""The settings file: `playhead.toml`, or `[tool.playhead]` in `pyproject.toml`. None is required."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from playhead_proxy.config import tomlfile
from playhead_proxy.config.rules import KEYS, ConfigError, Table, check_keys, parse
from playhead_proxy.config.safe_regex import RegexBudget
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Recording

_PREFIX = "tool.playhead."
_OUR_TABLE = re.compile(rb'tool\s*\.\s*"?playhead\b|\[tool\][^\[]*\nplayhead\s*[=.]')


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _is_factor(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


_SWITCH = ("true or false", lambda value: isinstance(value, bool))
# What stands in for a flag of the same name.
_DEFAULTS: dict[str, tuple[str, Callable[[object], bool]]] = {
    "store": ("the name of a folder", lambda value: isinstance(value, str)),
    "remote": ('a URL, as in "s3://bucket/prefix"', lambda value: isinstance(value, str)),
    "pace": ("a number, 0 or more", _is_factor),
    "exact": _SWITCH,
    "partial": _SWITCH,
    "tolerate": ('a list, as in ["system"]', _is_texts),
    "boundaries": ('a list, as in ["tools:place_order"]', _is_texts),
    "clock": ('"recorded" or "real"', lambda value: value in ("recorded", "real")),
    "allow": ('a list, as in ["localhost:5432"]', _is_texts),
    "write": ('a list, as in ["junit.xml"]', lambda value: isinstance(value, list) and _is_texts(value) and all(value)),
    "isolation": ('"auto" or "guard"', lambda value: value in ("auto", "guard")),
    "require_isolation": _SWITCH,
}


@dataclass(frozen=True, slots=True)
class Settings:
    rules: Rules = field(default_factory=Rules)
    rule_tables: Table = field(default_factory=dict)
    """The rules as they were written."""
    defaults: Mapping[str, object] = field(default_factory=dict)


def with_rules_of(recording: Recording, own: Rules) -> Rules:
    """Adds the rules that a fixture brought along. It is untrusted, so none that lets a request out or a secret in."""
    meter, trusted = RegexBudget(), {pattern.pattern: pattern for pattern in own.patterns}
    for note in recording.notes:
        if note.kind == "rules":
            try:
                brought = parse(note.data, compile=lambda text: trusted.get(text) or meter.compile(text))
            except ConfigError as error:
                place = ".".join(map(str, error.place))
                raise PlayheadError(f"run {recording.run.id} has a wrong rule, {place}: {error}") from None
            secrets = {
                name: getattr(own.secrets, name) + getattr(brought.secrets, name)
                for name in ("headers", "fields", "patterns")
            }
            own = replace(
                own,
                volatile=tuple(dict.fromkeys(own.volatile + brought.volatile)),
                aliases=own.aliases + brought.aliases,
                ignore=own.ignore + brought.ignore,
                ignore_telemetry=own.ignore_telemetry and brought.ignore_telemetry,
                mutates=own.mutates + brought.mutates,
                secrets=replace(own.secrets, **secrets),
            )
    return own


def find(folder: Path) -> Settings:
    """The nearest file in this folder or above it, as far as the top of its git repository."""
    for each in (folder, *folder.parents):
        if (each / "playhead.toml").is_file():
            return load(each / "playhead.toml")
        project = each / "pyproject.toml"
        # Somebody else's pyproject.toml need not be valid.
        if project.is_file() and _OUR_TABLE.search(tomlfile.raw(project).replace(b"\0", b"")):
            return load(project)
        if (each / ".git").exists():
            break
    return Settings()


def load(file: Path) -> Settings:
    text, document = tomlfile.read(file)
    tool = document.get("tool")
    nested = file.name == "pyproject.toml" or (isinstance(tool, dict) and document.keys() == {"tool"})
    table = (tool.get("playhead", {}) if isinstance(tool, dict) else {}) if nested else document
    prefix = _PREFIX * nested
    try:
        if not isinstance(table, dict):
            raise ConfigError((), "it must be a table")
        return _settings({key.replace("-", "_"): value for key, value in table.items()}, prefix, file.parent)
    except ConfigError as error:
        raise tomlfile.located(error, file, text, prefix) from None


def _settings(table: Table, prefix: str, folder: Path) -> Settings:
    check_keys(table, (*_DEFAULTS, *KEYS))
    defaults = {key: value for key, value in table.items() if key in _DEFAULTS}
    for key, value in defaults.items():
        expected, is_valid = _DEFAULTS[key]
        if not is_valid(value):
            raise ConfigError((key,), f"it must be {expected}")
    if isinstance(store := defaults.get("store"), str):
        defaults["store"] = str(folder / os.path.expanduser(store))
    if isinstance(paths := defaults.get("write"), list):
        defaults["write"] = [str(folder.absolute() / os.path.expanduser(path)) for path in paths]
    return Settings(parse(table, prefix), {key: table[key] for key in KEYS if key in table}, defaults)
