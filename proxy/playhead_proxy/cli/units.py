"""Lengths of time, sizes and moments, as people give them to `--max-age`, `--max-size`, `--since` and `--until`."""

import re
from datetime import datetime, time, timedelta

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?")
_PREFIXES = "kmgt"
_SIZE = re.compile(rf"(\d{{1,18}}(?:\.\d+)?) ?(?:([{_PREFIXES}])(i)?b?|b)")
_ON_A_DAY = re.compile(r"(today|yesterday|\d{4}-\d\d-\d\d)?[ t]?(?:(\d\d?)(?::(\d\d))?(?::(\d\d))? ?(am|pm)?)?")
MOMENT_EXAMPLES = '2h, 3d, yesterday, "yesterday 15:00", 2026-12-25 or 2026-12-25T14:30+01:00'


def parse_duration(text: str) -> float:
    """Gives seconds. A bare number is refused: whoever means days by `7` must not lose a week's runs."""
    if not (found := _DURATION.fullmatch(text.strip().lower())):
        raise ValueError(f"{text!r} is not a length of time such as 90s, 30m, 12h, 7d or 2w")
    return float(found[1]) * _SECONDS[found[2][0]]


def parse_size(text: str) -> int:
    """Gives bytes. As in Kubernetes, `G` is a power of 1000 and `Gi` one of 1024."""
    if not (found := _SIZE.fullmatch(text.strip().lower())):
        raise ValueError(f"{text!r} is not a size such as 500MB, 2GB or 1.5GiB")
    power = _PREFIXES.index(found[2]) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def spell_size(size: int) -> str:
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if size >= 1000**power:
            return f"{size / 1000**power:.1f} {unit}"
    return f"{size} B"


def parse_moment(text: str, now: datetime, *, end_of_day: bool) -> float:
    """The moment is in the local zone unless it names another. A day with no time stands for its start or its end."""
    plain = " ".join(text.lower().split())
    if plain == "now":
        return now.timestamp()
    if ago := _DURATION.fullmatch(plain.removesuffix(" ago")):
        return (now - timedelta(seconds=parse_duration(ago[0]))).timestamp()
    found = _ON_A_DAY.fullmatch(plain)
    if not found or not (found[1] or found[3] or found[5]):
        return datetime.fromisoformat(text.strip()).timestamp()
    day, hour, minute, second, meridiem = found.groups()
    date = now.date() - timedelta(days=day == "yesterday")
    if day and day[0].isdigit():
        date = datetime.fromisoformat(day).date()
    if hour is None:
        return datetime.combine(date, time.max if end_of_day else time.min).timestamp()
    hours = int(hour) % 12 + 12 * (meridiem == "pm") if meridiem else int(hour)
    return datetime.combine(date, time(hours, int(minute or 0), int(second or 0))).timestamp()
