"""Times as people write them, and whether one was read off the clock during a run.

`PATTERN` only finds what looks like a time. `readings` then lists every way in which the text could name a moment of a
given window. Two values are the same clock when they have a way in common: the same spelling, in the same zone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_ZONES = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3,
    "IST": 5.5, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4,
    "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9, "HST": -10,
}  # fmt: skip
_ALSO = {"CST": (8,), "IST": (1, 2)}  # China; Ireland and Israel
_DAY = 86400.0
_LONGEST = 300
"""More than `PATTERN` can match. A whole id, of any length, may be asked about too."""


def _names(names: list[str]) -> str:
    return "(?i:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names) + ")(?![A-Za-z])"


_MONTH, _WEEKDAY = _names(_MONTHS), _names(_WEEKDAYS)
_SPACE = r"(?:[ \u00a0\u202f]|\\u202f)"  # Node puts a narrow space before "PM", and JSON may escape it.
_MERIDIEM = rf"{_SPACE}?(?:[AP]M|[ap]m|[ap]\.m\.)(?![A-Za-z])"
_OFFSET = r"(?:[+-]\d\d:?\d\d|(?<=GMT|UTC)[+-]\d\d?(?::\d\d)?)"
_ZONE = rf" ?(?:(?:{'|'.join(_ZONES)})?{_OFFSET}|(?:{'|'.join(_ZONES)})(?![A-Za-z]))(?: \([A-Za-z ]{{3,40}} Time\))?"
# Three digits after a comma or in a file name may be an amount or a counter. They are milliseconds only in a log line.
_LOGGED = r",\d{3}(?= (?:- |\[|DEBUG|INFO|WARN|ERROR|CRITICAL))"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:\.\d{{1,9}}|{_LOGGED})?)?(?:{_MERIDIEM})?(?:{_ZONE})?"
_FILE_TIME = r"[T_-]\d\d[-_.]?\d\d(?:[-_.]?\d\d(?:[-_.]\d{6}|[-.]\d{3}(?=Z))?)?Z?(?![0-9A-Za-z:])"
_ORDINAL = r"\d\d?(?:st|nd|rd|th)?"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d-\d\d-\d\d",
    r"\d{4}年\d\d?月\d\d?日",
    rf"{_ORDINAL}(?: of | |-){_MONTH}(?:(?:,? |-)\d{{4}})?",
    rf"{_MONTH}\.?  ?{_ORDINAL}(?!\d)(?:,? \d{{4}})?",
    rf"{_MONTH},? \d{{4}}",
)
_DATE = "|".join(_DATES)
_FORMS = (
    rf"{_WEEKDAY} {_MONTH}  ?\d\d? {_TIME} \d{{4}}",  # ctime() and `date`
    rf"(?:\d{{4}}-\d\d-\d\d|(?:19|20)\d{{6}}){_FILE_TIME}",
    rf"(?:{_TIME}(?:,| on)? )?(?:{_WEEKDAY},? (?:the )?)?(?:{_DATE})(?!\d)(?:,? {_WEEKDAY}| \({_WEEKDAY}\))?"
    rf"(?:(?:T|_|,? |,? at | - ){_TIME})?(?:,? {_WEEKDAY}| \({_WEEKDAY}\))?",
    rf"(?:{_WEEKDAY},? )?{_TIME}",
    r"(?:\d{13}|\d{10})\.\d{1,9}",
    rf"(?i:(?<=today is )|(?<=it is )|(?<=day: )|(?<=week: )|(?<=week is )){_WEEKDAY}",
)
PATTERN = "|".join(_FORMS)
"""Epoch numbers and `20261225` are found as runs of digits, with the ids."""
FIRST_LETTERS = tuple(name[:3] for name in _MONTHS + _WEEKDAYS)
"""Whatever `PATTERN` matches starts with a digit, or with one of these in some case."""

_EPOCH = re.compile(r"(\d{10}(?:\d{3}){0,3})(?:\.(\d+))?")
_PACKED = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:[T_-]?(\d\d)[-_.]?(\d\d)(?:[-_.]?(\d\d)(?:[-_.](\d{3,6}))?)?)?(Z?)")
_CLOCK_FACE = re.compile(
    rf"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?({_MERIDIEM})?"
    rf"(?: ?[A-Z]{{0,4}}?({_OFFSET})| ?([A-Z]{{1,4}})(?![A-Za-z]))?"
)
# What may change between two readings of one clock.
_VARYING = re.compile(
    rf"(?<=:\d\d)[.,]\d+|\([A-Za-z ]+ Time\)|({_WEEKDAY})|({_MONTH})|(?i:[ap]\.?m\.?)|{'|'.join(_ZONES)}"
    rf"|(?:(?<=:\d\d)|(?<=[A-Z ])){_OFFSET}|(?<=\d{{3}}){_OFFSET}$"
    r"|( *\d+)(?:st|nd|rd|th)?"
)


@dataclass(frozen=True, slots=True)
class Window:
    """The time in which a clock could have been read, and the zone of whoever read it."""

    start: float
    end: float
    zone: tzinfo = UTC

    def holds(self, moment: float, precision: float) -> bool:
        # A reading is cut off at its precision, or, if that is a second or less, perhaps rounded.
        return self.start - precision < moment <= self.end + min(precision, 1) / 2 + 0.001


@dataclass(frozen=True, slots=True)
class Way:
    spelling: str
    zone: str
    has_time: bool
    """False for a bare date."""


@dataclass(frozen=True, slots=True)
class _Face:
    """A time of day as it was written."""

    seconds: float = 0.0
    precision: float = _DAY
    zone: str = ""

    def is_in(self, window: Window, day: date, zone: tzinfo) -> bool:
        if self.precision == _DAY or self.seconds > _DAY:  # It has no time, or an impossible one.
            return self.precision == _DAY
        moment = datetime(day.year, day.month, day.day, tzinfo=zone) + timedelta(seconds=self.seconds)
        # The hour in which summer time ends comes twice.
        return any(window.holds(moment.replace(fold=fold).timestamp(), self.precision) for fold in (0, 1))


type _Day = tuple[int | None, int | None, int | None]


def readings(text: str, window: Window) -> set[Way]:
    ways: set[Way] = set()
    if len(text) > _LONGEST:
        return ways
    if epoch := _EPOCH.fullmatch(text):
        unit = 10.0 ** (10 - len(epoch[1]))
        if window.holds(float(text) * unit, max(unit / 10 ** len(epoch[2] or ""), 1e-6)):
            ways.add(Way(f"epoch {len(epoch[1])}", "utc", has_time=True))
    for spelling, day, weekday, face in _parse(text):
        for label, zone in _zones(face.zone, window):
            if any(face.is_in(window, each, zone) for each in _days(day, weekday, window, zone)):
                ways.add(Way(spelling, label, face.precision < _DAY))
    return ways


def in_the_other_season(ways: set[Way]) -> set[Way]:
    """The same ways with a stated offset an hour more or less, as when summer time has begun or ended."""
    stated = (way for way in ways if way.zone[0] in "+-")
    return {replace(way, zone=f"{int(way.zone) + hour:+}") for way in stated for hour in (-3600, 3600)}


def looks_like_a_time(text: str) -> bool:
    return bool(_EPOCH.fullmatch(text) or re.fullmatch(PATTERN, text))


def _parse(text: str) -> Iterator[tuple[str, _Day, int | None, _Face]]:
    if packed := _PACKED.fullmatch(text):
        year, month, day = map(int, packed.groups()[:3])
        face = _face(packed[4], packed[5], packed[6], packed[7], packed[8]) if packed[4] else _Face()
        yield re.sub(r"\d", "0", text), (year, month, day), None, face
        return
    face, rest = _Face(), text
    if found := _CLOCK_FACE.search(text):
        hour, meridiem = found[1], (found[5] or "").lower()
        if meridiem:
            hour = str(int(hour) % 12 + 12 * ("p" in meridiem))
        face = _face(hour, found[2], found[3], found[4], found[6] or found[7] or "")
        rest = f"{text[: found.start()]} {text[found.end() :]}"
    spelling = _VARYING.sub(lambda part: "WMN"[part.lastindex - 1] if part.lastindex else "", text)
    weekday, named_month = _index(_WEEKDAY, _WEEKDAYS, rest), _index(_MONTH, _MONTHS, rest)
    for order, calendar_day in _calendar_days(re.findall(r"\d+", rest), named_month):
        yield f"{order} {spelling}", calendar_day, weekday, face


def _face(hour: str, minute: str, second: str | None, fraction: str | None, zone: str) -> _Face:
    seconds = int(hour) * 3600 + int(minute) * 60 + float(f"{second or 0}.{fraction or 0}")
    if int(hour) > 23 or int(minute) > 59 or int(second or 0) > 60:
        seconds = float("inf")
    return _Face(seconds, max(10.0 ** -len(fraction or ""), 1e-6) if second else 60, zone)


def _index(pattern: str, names: list[str], text: str) -> int | None:
    found = re.search(pattern, text)
    return [name[:3] for name in names].index(found[0][:3].lower()) if found else None


def _calendar_days(digits: list[str], named_month: int | None) -> Iterator[tuple[str, _Day]]:
    """Each order in which the numbers could be a year, a month and a day. None stands for a part left out."""
    numbers = [int(number) for number in digits]
    if named_month is not None:
        years, days = [n for n in numbers if n > 31], [n for n in numbers if n <= 31]
        if len(years) <= 1 and len(days) <= 1:
            yield "named", (next(iter(years), None), named_month + 1, next(iter(days), None))
    elif not numbers:
        yield "none", (None, None, None)
    elif len(numbers) == 3 and len(digits[0]) == 4:
        yield "ymd", (numbers[0], numbers[1], numbers[2])
    elif len(numbers) == 3:
        year = numbers[2] + 2000 * (len(digits[2]) == 2)
        yield "mdy", (year, numbers[0], numbers[1])
        yield "dmy", (year, numbers[1], numbers[0])


def _zones(written: str, window: Window) -> Iterator[tuple[str, tzinfo]]:
    if not written:
        yield "utc", UTC
        yield "local", window.zone
        return
    local = [datetime.fromtimestamp(moment, window.zone) for moment in (window.start, window.end)]
    if stated := re.fullmatch(r"([+-])(\d\d?):?(\d\d)?", written):
        offset = int(stated[1] + "1") * timedelta(hours=int(stated[2]), minutes=int(stated[3] or 0))
    elif written in _ZONES:
        offset = timedelta(hours=_ZONES[written])
    else:
        return
    if abs(offset) < timedelta(hours=24):
        yield f"{offset.total_seconds():+.0f}", timezone(offset)
    for hours_east in _ALSO.get(written, ()):
        yield f"{hours_east * 3600:+}", timezone(timedelta(hours=hours_east))
    for moment in local:
        # Summer time may have begun or ended between the recording and the replay.
        if offset == moment.utcoffset() or written == moment.tzname():
            yield "local", timezone(moment.utcoffset() or timedelta())


def _days(day: _Day, weekday: int | None, window: Window, zone: tzinfo) -> Iterator[date]:
    """The days of the window that agree with what was written."""
    first, last = (datetime.fromtimestamp(moment, zone).date() for moment in (window.start, window.end + 1))
    for ordinal in range(max(first.toordinal(), last.toordinal() - 366), last.toordinal() + 1):
        each = date.fromordinal(ordinal)
        actual = (each.year, each.month, each.day, each.weekday())
        if all(part in (None, value) for part, value in zip((*day, weekday), actual, strict=True)):
            yield each
