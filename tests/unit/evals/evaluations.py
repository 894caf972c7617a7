"""Evaluations written as strings: P is a trial that passed, F failed, L left the recording, E met an error."""

from playhead_proxy.evals.results import BASELINE, Evaluation, Result, Series, Spent, Trial
from playhead_proxy.evals.summary import summarize

RESULTS = {"P": Result.PASSED, "F": Result.FAILED, "L": Result.LEFT, "E": Result.ERROR}
QUOTE = 'model → get_quote({"symbol":"ACME"})', "get_quote"
STORIES = {
    "P": ((), (*QUOTE, 'model → place_order({"qty":5})', "place_order")),
    "F": (("tool_calls[0].arguments.qty < `100` is false",), (*QUOTE, 'model → place_order({"qty":1000})')),
    "L": (("get_news is not in the recording",), ('model → get_news({"symbol":"ACME"})',)),
    "E": (("the provider answered 503",), ()),
}


def series(letters, case="dollars", variant=BASELINE, **settings):
    trials = tuple(
        Trial(number, RESULTS[letter], f"{number:016x}", *STORIES[letter], spent=Spent(1, 100, 10), seconds=0.5)
        for number, letter in enumerate(letters, 1)
    )
    return Series(case, variant, trials=trials, **{"planned": len(letters), **settings})


def passing(passed, n, case="dollars", variant=BASELINE, **settings):
    return series("P" * passed + "F" * (n - passed), case, variant, **{"min_pass_rate": 0, **settings})


def summary_of(*series, **settings):
    return summarize(Evaluation("5eed5eed5eed5eed", "suite.toml", 1_790_000_000, 12.5, series, **settings))
