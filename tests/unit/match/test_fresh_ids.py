"""What counts as evidence of a fresh id when one run, or both, had no start-up hook."""

from itertools import product

import pytest

from playhead_proxy.match import ids
from playhead_proxy.match.ids import Draws
from tests.unit.match.pairs import HARMLESS, REAL
from tests.unit.match.scene import call, replay, served

BLIND = [("recording",), ("replay",), ("recording", "replay")]
CONSTANTS = [name for name in REAL if name.startswith("a constant") and ", now" not in name]
FRESH = ["idempotency key", "request_id that a reply echoed", "client-made tool-call id", "temporary name of an upload"]


@pytest.mark.parametrize(("name", "blind"), list(product(CONSTANTS, BLIND)))
def test_a_changed_constant_misses_with_no_hook_too(name, blind):
    assert not served(replay(REAL[name], blind=blind))


@pytest.mark.parametrize(("name", "blind"), list(product(FRESH, BLIND[:2])))
def test_the_hook_in_one_run_speaks_for_the_run_that_had_none(name, blind):
    assert served(replay(HARMLESS[name][1], blind=blind))


def test_an_id_that_holds_its_time_needs_no_hook():
    assert served(replay(lambda w: call(body={"request_id": f"req_{w.uuid7()}"}), blind=BLIND[2]))


@pytest.mark.parametrize(
    ("id", "form", "time"),
    [
        # The first three are the test vectors of RFC 9562.
        ("C232AB00-9414-11EC-B3C8-9F6BDECED846", "uuid1", 1645557742),
        ("1EC9414C-232A-6B00-B3C8-9F6BDECED846", "uuid6", 1645557742),
        ("017F22E2-79B0-7CC3-98C4-DC0C0C07398F", "uuid7", 1645557742),
        ("01ARYZ6S41TSV4RRFFQ69G5FAV", "ulid", 1469918176.385),
        ("507f1f77bcf86cd799439011", "object id", 1350508407),
    ],
)
def test_the_time_in_an_id_is_read(id, form, time):
    assert ids.minted(id)[form][0] == pytest.approx(time, abs=0.001)


def test_a_short_text_among_many_draws_is_no_evidence():
    few, many = Draws(), Draws()
    few.add(["text", "482913"])
    for number in range(480_000, 490_000):
        many.add(["text", str(number)])

    assert "482913" in few
    assert "482913" not in many


def test_a_garbled_line_of_the_journal_is_passed_over():
    draws = Draws()
    for fields in (["bytes", "zz"], ["fraction", "7"], ["fraction", "inf"], ["bytes", "0123456789abcdef"]):
        draws.add(fields)

    assert "0123456789abcdef" in draws
