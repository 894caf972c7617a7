"""A time is left out of an answer only if it says when the reply was made."""

from datetime import UTC, datetime

import pytest

from playhead_proxy.match.answers import answer
from playhead_proxy.model import Kind, Outcome, Step
from tests.harness.offline import get, says

NOW = datetime(2026, 12, 25, 14, 30, tzinfo=UTC).timestamp()


def told(**reply):
    return answer(Step("id", Kind.HTTP, "account", NOW, get(), Outcome(NOW + 1, says(reply))))


@pytest.mark.parametrize(
    ("one", "other"),
    [(NOW, NOW + 1), ("2026-12-25T14:30:00Z", "2026-12-25T14:30:01Z"), ("2026-12-25 23:30:00", "2026-12-25 23:30:01")],
)
def test_the_time_of_the_reply_does_not_count_in_any_zone(one, other):
    assert told(created=one, balance=1) == told(created=other, balance=1) != told(created=other, balance=2)


@pytest.mark.parametrize(("one", "other"), [("2019-03-01", "2021-07-15"), (1_500_000_000, 1_600_000_000), ("", "x")])
def test_the_day_on_which_an_account_was_created_counts(one, other):
    assert told(created=one) != told(created=other)
