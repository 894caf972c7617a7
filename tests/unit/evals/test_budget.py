import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from playhead_proxy.evals.budget import Budget, Stopped
from playhead_proxy.evals.results import Spent


def test_threads_that_reserve_more_than_they_use_spend_the_cap_and_no_more():
    budget = Budget(calls=1000)

    def spend(wanted):
        with suppress(Stopped):
            while granted := budget.reserve(wanted):
                budget.settle(granted, Spent(min(granted, 3)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(spend, [1, 1, 1, 2, 5, 20, 20, 400]))
    assert (budget.spent.calls, budget.stopped) == (1000, "the cap of 1,000 calls was reached")


def test_replies_without_counts_use_up_the_cap_on_tokens_too():
    budget = Budget(tokens=100)
    budget.settle(budget.reserve(), Spent(1, uncounted=1), guessed_tokens=100)
    with pytest.raises(Stopped, match="100 tokens"):
        budget.reserve()


def test_a_pause_holds_every_thread_until_the_budget_is_stopped():
    budget = Budget()
    budget.pause(3600)
    threading.Timer(0.05, budget.stop, ["so"]).start()
    with pytest.raises(Stopped, match="so"):
        budget.reserve()
