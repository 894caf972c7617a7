"""Dates, times and durations as ISO 8601 text, which is what matching recognises as a time."""

import re
from typing import Any

from playhead._values.classes import descends
from playhead._values.contract import Get, Put, Refusal, TagForm, Tagged, expect

_ZONE_KEY = r"[A-Za-z][\w+-]{0,30}(/[\w+-]{1,30}){0,3}"
_DURATION = r"(-?)P(\d{1,9})DT(\d{1,5})(?:\.(\d{6}))?S"


def _write_moment(value: Any, put: Put) -> Tagged:
    data: Tagged = {"$value": value.isoformat()}
    zone = value.tzinfo
    if descends(type(zone), "zoneinfo", "ZoneInfo") and zone.key is not None:
        data["$zone"] = zone.key
    elif descends(type(zone), "datetime", "timezone") and zone.tzname(None) != str(type(zone)(zone.utcoffset(None))):
        data["$zone_name"] = put(zone.tzname(None), ".tzinfo")
    if value.fold:
        data["$fold"] = 1
    return data


def _moment_form(name: str) -> TagForm:
    def read(data: Tagged, get: Get) -> object:
        import datetime

        value = getattr(datetime, name).fromisoformat(expect(data["$value"], str))
        if "$zone" in data:
            value = value.replace(tzinfo=_zone(expect(data["$zone"], str)))
        elif "$zone_name" in data:
            value = value.replace(tzinfo=datetime.timezone(value.utcoffset(), expect(get(data["$zone_name"]), str)))
        return value.replace(fold=expect(data.get("$fold", 0), int))

    return TagForm(name, "datetime", name, _write_moment, read)


def _zone(key: str) -> object:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if not re.fullmatch(_ZONE_KEY, key, re.ASCII):
        raise Refusal("it is malformed: that is not the name of a time zone")
    try:
        return ZoneInfo(key)
    except ZoneInfoNotFoundError:
        raise Refusal(f"this machine does not know the time zone {key}. Install tzdata") from None


def _read_date(data: Tagged, get: Get) -> object:
    from datetime import date

    return date.fromisoformat(expect(data["$value"], str))


def _write_duration(value: Any, put: Put) -> Tagged:
    size = abs(value)
    fraction = f".{size.microseconds:06}" if size.microseconds else ""
    return {"$value": f"{'-' if value.days < 0 else ''}P{size.days}DT{size.seconds}{fraction}S"}


def _read_duration(data: Tagged, get: Get) -> object:
    from datetime import timedelta

    if not (match := re.fullmatch(_DURATION, expect(data["$value"], str))):
        raise Refusal("it is malformed: a duration such as P1DT30S was expected")
    size = timedelta(int(match[2]), int(match[3]), int(match[4] or 0))
    return -size if match[1] else size


FORMS = (
    _moment_form("datetime"),
    _moment_form("time"),
    TagForm("date", "datetime", "date", lambda value, put: {"$value": value.isoformat()}, _read_date),
    TagForm("timedelta", "datetime", "timedelta", _write_duration, _read_duration),
)
