"""Moments as people give them to `--since` and `--until`."""

import re
from datetime import datetime, time, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?: ago)?")
_ON_A_DAY = re.compile(r"(today|yesterday|\d{4}-\d\d-\d\d)?[ t]?(?:(\d\d?)(?::(\d\d))?(?::(\d\d))? ?(am|pm)?)?")

EXAMPLES = '2h, 3d, yesterday, "yesterday 15:00", 2026-12-25 or 2026-12-25T14:30+01:00'


def parse(text: str, now: datetime, *, end_of_day: bool) -> float:
    """In the local zone unless it names another. A day with no time stands for its start or its end."""
    plain = " ".join(text.lower().split())
    if plain == "now":
        return now.timestamp()
    if ago := _AGO.fullmatch(plain):
        return (now - timedelta(**{_UNITS[ago[2][0]]: float(ago[1])})).timestamp()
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
