"""The settings file: `playhead.toml`, or `[tool.playhead]` in `pyproject.toml`. None is required."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from playhead_proxy.config import ConfigError, at, rules, tomlfile
from playhead_proxy.config.replay_options import SETTINGS
from playhead_proxy.config.safe_regex import RegexBudget
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Recording

_PREFIX = "tool.playhead."


@dataclass(frozen=True, slots=True)
class Settings:
    rules: Rules = field(default_factory=Rules)
    rule_tables: Mapping[str, object] = field(default_factory=dict)
    """These are the rules as they were written, which an export takes along."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """These are the other keys that the file sets. Each is the default of a flag."""


def with_rules_of(recording: Recording, own: Rules) -> Rules:
    """Adds the rules that a fixture brought along, except those that would let a request out or a secret in."""
    meter, trusted = RegexBudget(), {pattern.pattern: pattern for pattern in own.patterns}
    for note in recording.notes:
        if note.kind == "rules":
            try:
                brought = rules.parse(note.data, compile=lambda text: trusted.get(text) or meter.compile(text))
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
    file = tomlfile.find_settings(folder)
    return load(file) if file else Settings()


def load(file: Path) -> Settings:
    from playhead_proxy.config.keys import SettingsTable
    from playhead_proxy.config.validation import convert

    text, table = tomlfile.read(file)
    tool, prefix = table.get("tool"), ""
    if file.name == "pyproject.toml" or (isinstance(tool, dict) and table.keys() == {"tool"}):
        table, prefix = tool.get("playhead", {}) if isinstance(tool, dict) else {}, _PREFIX
    if isinstance(table, dict):
        table = {key.replace("-", "_"): value for key, value in table.items()}
    try:
        checked = convert(table, SettingsTable)
        parsed, written = rules.parse(table, prefix), rules.rule_tables(table)
        defaults = {key: value for key, value in table.items() if key not in written}
        for key in filter(SETTINGS.__contains__, table):
            with at(key):
                defaults[key] = SETTINGS[key].parse(table[key], file.parent)
    except ConfigError as error:
        raise tomlfile.located(error, file, text, prefix) from None
    if "store" in defaults:
        defaults["store"] = str(file.parent / os.path.expanduser(checked.store))
    return Settings(parsed, written, defaults)
