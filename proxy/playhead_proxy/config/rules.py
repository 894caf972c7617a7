"""Reads rules from the tables of a settings file."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from functools import partial
from urllib.parse import urlsplit

from playhead_proxy.match import canonical
from playhead_proxy.match.rules import Alias, Host, Rules, Selector, Volatile
from playhead_proxy.redact import Declared
from playhead_proxy.text import clip

type Table = Mapping[str, object]
type Place = tuple[str | int, ...]
type Compile = Callable[[str], re.Pattern[str]]

KEYS = ("volatile", "alias", "ignore", "mutates", "read_only", "secrets", "ignore_telemetry")


class ConfigError(ValueError):
    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(problem)
        self.place = place


def parse(table: Table, prefix: str = "", *, compile: Compile = re.compile) -> Rules:
    """Looks only at `KEYS`. Raises `ConfigError`."""
    telemetry = table.get("ignore_telemetry", True)
    if not isinstance(telemetry, bool):
        raise ConfigError(("ignore_telemetry",), "it must be true or false")
    pattern = partial(_pattern, compile)
    return Rules(
        volatile=tuple(_volatile(*each, pattern) for each in _tables(table, "volatile", ("path", "pattern", "step"))),
        aliases=tuple(_alias(*each) for each in _tables(table, "alias", ("recorded", "now"))),
        ignore=_selectors(table, "ignore"),
        ignore_telemetry=telemetry,
        mutates=_selectors(table, "mutates"),
        read_only=_selectors(table, "read_only"),
        secrets=_secrets(table.get("secrets", {}), pattern),
        table_prefix=prefix,
    )


def check_keys(table: Table, known: Collection[str], place: Place = ()) -> None:
    for key in table:
        if key not in known:
            close = get_close_matches(key, known, 1)
            advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
            raise ConfigError((*place, key), f"there is no such key; {advice}")


def _tables(table: Table, name: str, known: tuple[str, ...]) -> Iterator[tuple[Table, Place]]:
    entries = table.get(name, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ConfigError(
            (name,), f"each rule is a table of its own, headed [[{name}]], with {' or '.join(known)} in it"
        )
    for index, entry in enumerate(entries):
        check_keys(entry, known, (name, index))
        yield entry, (name, index)


def _read[T](value: object, place: Place, convert: Callable[[str], T]) -> T:
    if value is None:
        raise ConfigError(place[:-1], f"it needs a {place[-1]}")
    if not isinstance(value, str) or not value:
        raise ConfigError(place, "it must be a string that is not empty")
    try:
        value.encode()  # JSON, unlike TOML, can spell half a surrogate pair.
        return convert(value)
    except (ValueError, re.error, OverflowError, RecursionError) as error:
        raise ConfigError(place, f"{clip(value, 200)!r} is not valid: {error}") from None


def _volatile(entry: Table, place: Place, pattern: Compile) -> Volatile:
    def optional[T](key: str, convert: Callable[[str], T]) -> T | None:
        return _read(entry[key], (*place, key), convert) if key in entry else None

    if "path" not in entry and "pattern" not in entry:
        raise ConfigError(place, "it needs a path or a pattern")
    return Volatile(
        optional("path", canonical.parse_path), optional("pattern", pattern), optional("step", Selector.parse)
    )


def _pattern(compile: Compile, text: str) -> re.Pattern[str]:
    if "\b" in text:
        raise ValueError("between double quotes, \\b is a backspace; put the pattern between single quotes")
    return compile(text)


def _alias(entry: Table, place: Place) -> Alias:
    return Alias(*(_read(entry.get(key), (*place, key), _host) for key in ("recorded", "now")))


def _host(text: str) -> Host:
    url = urlsplit(text if "://" in text else "//" + text)
    if not url.hostname or url.path.strip("/") or " " in text or "*" in text:
        raise ValueError("it must be HOST or HOST:PORT")
    return Host(url.hostname, url.port)


def _selectors(table: Table, name: str) -> tuple[Selector, ...]:
    entries = _tables(table, name, ("step",))
    return tuple(_read(entry.get("step"), (*place, "step"), Selector.parse) for entry, place in entries)


def _secrets(table: object, pattern: Compile) -> Declared:
    if not isinstance(table, dict):
        raise ConfigError(("secrets",), "it must be a table, headed [secrets]")
    check_keys(table, ("env", "headers", "fields", "patterns", "keep"), ("secrets",))

    def listed[T](key: str, convert: Callable[[str], T]) -> tuple[T, ...]:
        values = table.get(key, [])
        return tuple(
            _read(each, ("secrets", key), convert) for each in (values if isinstance(values, list) else [values])
        )

    names = {key: listed(key, str) for key in ("env", "headers", "fields", "keep")}
    return Declared(patterns=listed("patterns", pattern), **names)
