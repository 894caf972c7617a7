import itertools

import pytest

from playhead_proxy.evals.blame.context import Standing
from playhead_proxy.evals.blame.search import Doubt, Failed, Sample
from tests.unit.evals.blame.simulation import measure, searched


def bad_if(condition: bool) -> Sample:
    return Sample.BAD if condition else Sample.OPPOSITE


def blamed(finding) -> list[tuple[int, ...]]:
    return [cause.parts for cause in finding.causes]


@pytest.mark.parametrize("planted", range(20))
def test_one_passage_among_twenty_is_found_in_thirty_calls(planted):
    finding, calls = searched(lambda removed: bad_if(planted not in removed))
    assert (blamed(finding), finding.doubt) == ([(planted,)], None)
    assert calls <= 30
    assert (finding.causes[0].present.bad, finding.causes[0].absent.opposite) == (5, 5)


@pytest.mark.parametrize("rule", ["either", "both", "spoils", "none"])
def test_a_steady_model_is_always_read_rightly(rule):
    assert measure(rule, 1, 0, runs=40).hits == 1


@pytest.mark.parametrize(("rule", "high", "low"), [("one", 0.9, 0.1), ("one", 0.6, 0), ("either", 0.9, 0.1)])
def test_a_noisy_model_is_mostly_read_rightly(rule, high, low):
    measured = measure(rule, high, low, runs=100)
    assert measured.hits >= 0.9
    assert measured.wrong <= 0.02


def test_a_coin_is_seldom_given_a_cause():
    assert measure("none", 0.5, 0.5, runs=100).wrong <= 0.02


def test_the_part_that_flips_the_check_comes_before_one_that_silences_it():
    finding, _ = searched(lambda removed: Sample.NEITHER if 2 in removed else bad_if(11 not in removed))
    assert blamed(finding) == [(11,), (2,)]
    assert [cause.absent.flips for cause in finding.causes] == [True, False]


def test_the_request_is_never_removed():
    finding, _ = searched(lambda removed: bad_if(3 not in removed), [Standing.CONTEXT] * 3 + [Standing.REQUEST])
    assert (blamed(finding), finding.doubt) == ([], Doubt.NO_PART_MATTERS)


@pytest.mark.parametrize(("asked", "planted"), [(0, 9), (9, 0), (9, 4)])
def test_a_passage_is_told_from_a_request_that_has_no_label(asked, planted):
    standings = [Standing.MAYBE_REQUEST, *[Standing.SAID_BY_USER] * 8, Standing.MAYBE_REQUEST]
    finding, _ = searched(lambda gone: Sample.NEITHER if asked in gone else bad_if(planted not in gone), standings)
    assert blamed(finding) == [(planted,)]


@pytest.mark.parametrize(
    ("answer", "doubt"),
    [
        (lambda _: Sample.OPPOSITE, Doubt.NOT_REPRODUCED),
        (lambda _: Sample.BAD, Doubt.NO_PART_MATTERS),
        (lambda removed: bad_if(len(removed) < 20), Doubt.SPREAD),
        (lambda removed: Failed("HTTP 400") if 7 in removed else Sample.BAD, Doubt.PROVIDER_ERRORS),
    ],
)
def test_it_says_why_it_cannot_tell(answer, doubt):
    finding, _ = searched(answer)
    assert (blamed(finding), finding.doubt) == ([], doubt)


def test_a_passing_error_is_asked_again_and_counts_for_nothing():
    fails = itertools.cycle([True, False, False])
    finding, calls = searched(lambda removed: Failed("HTTP 500") if next(fails) else bad_if(7 not in removed))
    assert blamed(finding) == [(7,)]
    assert calls - finding.errors == searched(lambda removed: bad_if(7 not in removed))[1]


def test_the_cap_keeps_what_was_confirmed_and_nothing_else():
    def answer(removed):
        return bad_if(not removed & {4, 15})

    assert [(blamed(each), each.doubt) for each in (searched(answer, cap=cap)[0] for cap in (18, 33))] == [
        ([], Doubt.CAP),
        ([(4,)], Doubt.CAP),
    ]
