"""Typed values out of a suite's tables."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from playhead_proxy.config import tomlfile
from playhead_proxy.config.rules import ConfigError, Place, Table, check_keys
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Json
from playhead_proxy.text import decode_text

_ANY = 10**15


@dataclass(frozen=True, slots=True)
class Fields:
    """Each method raises `ConfigError`."""

    table: Table
    folder: Path
    """What the names of files are relative to."""
    place: Place = ()

    def __contains__(self, key: str) -> bool:
        return key in self.table

    def only(self, known: Collection[str]) -> None:
        check_keys(self.table, known, self.place)

    def wrong(self, key: str, problem: str) -> ConfigError:
        return ConfigError((*self.place, key) if key in self.table else self.place, problem)

    def converted[T](self, key: str, convert: Callable[[], T]) -> T:
        try:
            return convert()
        except ConfigError:
            raise
        except (ValueError, PlayheadError) as error:
            raise self.wrong(key, str(error)) from None

    def text(self, key: str, *, may_be_empty: bool = False) -> str | None:
        value = self.table.get(key)
        if value is not None and not (isinstance(value, str) and (value.strip() or may_be_empty)):
            raise self.wrong(key, "it must be a string" + " that is not empty" * (not may_be_empty))
        return value

    def needed(self, key: str) -> str:
        if (text := self.text(key)) is None:
            raise self.wrong(key, f"it needs {'an' if key.startswith(('a', 'e', 'i', 'o')) else 'a'} {key}")
        return text

    def variable(self, key: str) -> str | None:
        name = self.text(key)
        if name and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise self.wrong(key, "it must be the name of an environment variable, and not the key itself")
        return name

    def file_text(self, key: str) -> str | None:
        name = self.text(key)
        return name and self.converted(key, lambda: decode_text(tomlfile.raw(self.folder / name)))

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.table.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) and "\0" not in each for each in values):
            raise self.wrong(key, "it must be a list of strings")
        return tuple(map(str, values))

    def switch(self, key: str) -> bool:
        if not isinstance(value := self.table.get(key, False), bool):
            raise self.wrong(key, "it must be true or false")
        return value

    def whole(self, key: str, default: int, most: int = _ANY) -> int:
        value = self.table.get(key, default)
        if type(value) is not int or not 1 <= value <= most:
            raise self.wrong(key, f"it must be a whole number from 1 {'up' if most == _ANY else f'to {most:,}'}")
        return value

    def number(self, key: str, default: float, most: float = 1) -> float:
        value = self.table.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
            raise self.wrong(key, f"it must be a number from 0 to {most:g}")
        return float(value)

    def json(self, key: str) -> Json:
        try:
            value: Json = json.loads(json.dumps(self.table[key], allow_nan=False))
        except (TypeError, ValueError):
            raise self.wrong(key, "JSON has no such value; put a date or a time between quotes") from None
        return value

    def inner(self, key: str) -> "Fields":
        if not isinstance(table := self.table.get(key, {}), dict):
            raise self.wrong(key, "it must be a table")
        return Fields(table, self.folder, (*self.place, key))

    def each(self, key: str, within: str = "") -> Iterator["Fields"]:
        tables = self.table.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise self.wrong(key, f"each one is a table of its own, headed [[{within}{key}]]")
        return (Fields(table, self.folder, (*self.place, key, index)) for index, table in enumerate(tables))
