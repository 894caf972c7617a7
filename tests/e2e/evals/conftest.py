import pytest

from tests.unit.evals.trading import Trader


@pytest.fixture
def trader(origin, playhead):
    return Trader(origin, playhead)
