import pytest

from playhead_proxy.match.cursor import Hit
from playhead_proxy.match.miss import Miss
from tests.unit.match.pairs import HARMLESS, REAL
from tests.unit.match.scene import reasons, replay, served

SEEDS = range(5)


def test_the_table_has_at_least_forty_pairs_of_each_kind():
    assert min(len(HARMLESS), len(REAL)) >= 40


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_difference_is_served_and_explained(name):
    reason, agent = HARMLESS[name]
    for seed in SEEDS:
        results = replay(agent, seed=seed)
        assert served(results), [result.lines() for result in results if isinstance(result, Miss)]
        assert reasons(results) == ({reason} if reason else set())


@pytest.mark.parametrize("name", [name for name, (reason, _) in HARMLESS.items() if reason])
def test_exact_accepts_no_explanation_and_shows_the_difference(name):
    last = replay(HARMLESS[name][1], exact=True)[-1]
    assert isinstance(last, Miss)
    assert last.differences


@pytest.mark.parametrize("name", REAL)
def test_a_real_change_is_a_miss_that_shows_it(name):
    for seed in SEEDS:
        *before, last = replay(REAL[name], seed=seed)
        assert all(isinstance(result, Hit) for result in before)
        assert isinstance(last, Miss), last
        assert last.differences or "nothing like it" in last.problem
        assert all(each.recorded != each.actual for each in last.differences)
