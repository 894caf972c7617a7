from dataclasses import replace

import pytest

from playhead_proxy.evals.results import Labelled, Spent
from playhead_proxy.evals.summary import ComparisonVerdict, percent
from tests.unit.evals.evaluations import passing, series, summary_of


def test_trials_that_left_or_met_an_error_are_in_no_rate():
    (tally,) = summary_of(series("PPPFLLE")).tallies
    assert (tally.trials, tally.graded, tally.left, tally.errors, tally.rate) == (7, 4, 2, 1, 0.75)
    assert (tally.pass_at(2), tally.pass_all(2), tally.pass_at(5)) == (1, 0.5, None)
    assert tally.spent == Spent(7, 700, 70)


@pytest.mark.parametrize(("passed", "n", "least"), [(9, 10, 0.9), (7, 100, 0.07), (3, 10, 0.3), (55, 100, 0.55)])
def test_a_rate_at_the_threshold_meets_it(passed, n, least):
    assert summary_of(passing(passed, n, min_pass_rate=least)).ok
    assert not summary_of(passing(passed - 1, n, min_pass_rate=least)).ok


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (series("PF"), "1 of 2 passed, below the threshold of 100%"),
        (series("PLE"), "1 of 3 trials could be graded, and 50% must be (1 left the recording, 1 error)"),
        (series("EE", min_graded=0, min_pass_rate=0), "0 of 2 trials could be graded (2 errors)"),
        (series("PP", planned=3), "only 2 of 3 trials ran"),
        (series("", planned=3), "only 0 of 3 trials ran"),
    ],
)
def test_a_series_that_is_not_ok_says_why(given, reason):
    summary = summary_of(given)
    assert (summary.ok, summary.reasons) == (False, [f"dollars: {reason}"])


def test_nothing_evaluated_is_not_ok():
    assert not summary_of().ok


def test_a_baseline_beside_a_variant_may_fail_but_must_be_measured():
    fixed = series("PPPP", variant="fix")
    assert summary_of(series("FFFF"), fixed).ok
    assert not summary_of(series("EEEE"), fixed).ok
    assert not summary_of(series("FF", planned=4), fixed).ok
    assert not summary_of(series("FFFF"), fixed, series("FFFF", "alone")).ok


@pytest.mark.parametrize(("passed", "verdict"), [(20, "better"), (12, "inconclusive"), (1, "worse")])
def test_only_worse_is_not_ok(passed, verdict):
    summary = summary_of(passing(10, 20), passing(passed, 20, variant="new"))
    assert summary.comparisons["dollars", "new"].verdict == summary.overall[0].verdict == verdict
    assert len(summary.reasons) == (verdict == "worse")


def test_a_small_loss_in_every_case_is_worse_overall():
    summary = summary_of(*(each for case in "abcde" for each in (passing(9, 10, case), passing(6, 10, case, "new"))))
    assert {each.verdict for each in summary.comparisons.values()} == {ComparisonVerdict.INCONCLUSIVE}
    assert summary.overall[0].difference == pytest.approx(-0.3)
    (reason,) = summary.reasons
    assert reason.startswith("new over 5 cases: worse than the baseline (exact Cochran-Mantel-Haenszel test, p = 0.00")


def test_a_sample_too_small_for_any_verdict_says_so():
    assert "too few" in summary_of(passing(0, 3), passing(3, 3, variant="a")).warnings[0]
    assert not summary_of(passing(2, 4), passing(2, 4, variant="a")).warnings
    # The correction for a second variant uses up what four trials can show.
    assert summary_of(passing(2, 4), passing(2, 4, variant="a"), passing(2, 4, variant="b")).warnings


def test_a_variant_that_loses_far_more_trials_is_warned_of():
    (warning,) = summary_of(passing(10, 20), series("P" * 10 + "L" * 10, variant="new")).warnings
    assert "10 of 20 trials left the recording or met an error, against 0 of the baseline's 20" in warning
    assert not summary_of(passing(10, 20), series("P" * 18 + "LE", variant="new")).warnings


def test_trajectories_are_counted_and_their_fork_is_numbered_as_the_run_is():
    (tally,) = summary_of(series("FPPE", first_step=4)).tallies
    assert [(len(each.trials), each.forks_at) for each in tally.trajectories] == [(2, None), (1, 6)]
    assert tally.forks_at == 6
    assert summary_of(series("PPE")).tallies[0].forks_at is None


def test_a_trajectory_that_stops_short_forks_where_it_stops():
    whole = series("PP")
    short = replace(whole.trials[1], trajectory=whole.trials[1].trajectory[:2])
    assert summary_of(replace(whole, trials=(whole.trials[0], short))).tallies[0].forks_at == 3


def test_the_judge_is_measured_against_itself_and_the_labels():
    judged = series("P")
    judged = replace(judged, trials=(replace(judged.trials[0], votes={"kind": (True,), "true": (True, None, True)}),))
    labelled = (
        Labelled("true", "right", True, (True, True, False)),
        Labelled("true", "lenient", False, (True, True, True)),
        Labelled("true", "tied", True, (True, False)),
        Labelled("true", "mute", True, (True, None)),
    )
    once, rubric = summary_of(judged, labelled=labelled).rubrics
    assert (once.agreement, once.accuracy) == (None, None)
    assert (rubric.votes, rubric.unreadable, rubric.agreement, rubric.accuracy) == (13, 2, 5 / 8, 1 / 3)
    assert (rubric.false_passes, rubric.false_fails, rubric.errors) == (["lenient"], ["tied"], ["mute"])


def test_a_judge_that_is_not_shown_to_work_is_warned_of_and_one_that_is_mute_fails():
    def judged(*votes):
        return summary_of(labelled=tuple(Labelled("true", str(n), True, (each,)) for n, each in enumerate(votes)))

    good, doubtful, mute = judged(*[True] * 10), judged(True, True, False), judged(True, None, None)
    assert [(each.ok, len(each.warnings)) for each in (good, doubtful, mute)] == [(True, 0), (True, 1), (False, 1)]


def test_rounding_never_shows_all_or_none():
    shares = (0, 0.0001, 0.004, 0.9, 0.996, 0.9999, 1)
    assert [percent(each) for each in shares] == ["0%", "<0.1%", "0.4%", "90%", "99.6%", ">99.9%", "100%"]
