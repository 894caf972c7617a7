"""Lengths of time and numbers of bytes, as people give them to `--max-age` and `--max-size`."""

import re
from typing import Any

import click

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?")
_PREFIXES = "kmgt"
_SIZE = re.compile(rf"(\d{{1,18}}(?:\.\d+)?) ?(?:([{_PREFIXES}])(i)?b?|b)")


class DurationType(click.ParamType[float]):
    """In seconds. A bare number is refused: whoever means days by `7` must not lose a week's runs."""

    name = "DURATION"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if isinstance(value, float):
            return value
        found = _DURATION.fullmatch(str(value).strip().lower())
        if not found:
            self.fail(f"{value!r} is not a length of time such as 90s, 30m, 12h, 7d or 2w", param, ctx)
        return float(found[1]) * _SECONDS[found[2][0]]


class SizeType(click.ParamType[int]):
    """In bytes. As in Kubernetes, `G` is a power of 1000 and `Gi` one of 1024."""

    name = "SIZE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if type(value) is int and value >= 0:
            return value
        found = _SIZE.fullmatch(str(value).strip().lower())
        if not found:
            self.fail(f"{value!r} is not a size such as 500MB, 2GB or 1.5GiB", param, ctx)
        power = _PREFIXES.index(found[2]) + 1 if found[2] else 0
        return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


DURATION = DurationType()
SIZE = SizeType()


def spell_size(size: int) -> str:
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if size >= 1000**power:
            return f"{size / 1000**power:.1f} {unit}"
    return f"{size} B"
