import pytest

from tests.e2e.crash.kills import kill_repeatedly


@pytest.mark.timeout(3600)
def test_a_hundred_kills_under_load_lose_no_acknowledged_step(playhead, origin):
    acknowledged = kill_repeatedly(playhead, origin, 100)

    assert acknowledged >= 100
    print(f"\n100 kills, {acknowledged:,} acknowledged steps, none lost")
