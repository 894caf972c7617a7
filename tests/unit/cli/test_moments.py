from datetime import UTC, datetime

import pytest

from playhead_proxy.cli import units

NOW = datetime(2026, 12, 25, 10, 0)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2h", datetime(2026, 12, 25, 8, 0)),
        ("90 minutes ago", datetime(2026, 12, 25, 8, 30)),
        ("yesterday", datetime(2026, 12, 24)),
        ("Yesterday 3pm", datetime(2026, 12, 24, 15)),
        ("9:30", datetime(2026, 12, 25, 9, 30)),
        ("2026-12-01 14:30", datetime(2026, 12, 1, 14, 30)),
        ("2026-12-01T14:30:00+01:00", datetime(2026, 12, 1, 13, 30, tzinfo=UTC)),
    ],
)
def test_times_are_read_as_people_write_them(text, moment):
    assert units.parse_moment(text, NOW, end_of_day=False) == moment.timestamp()


def test_until_a_day_includes_that_day():
    assert (
        datetime.fromtimestamp(units.parse_moment("2026-12-01", NOW, end_of_day=True)).strftime("%d %H:%M")
        == "01 23:59"
    )


@pytest.mark.parametrize("text", ["", "5", "soon", "25:00", "01/02/2026"])
def test_what_is_no_time_or_is_ambiguous_is_refused(text):
    with pytest.raises(ValueError, match=r"Invalid|must be in"):
        units.parse_moment(text, NOW, end_of_day=False)
