from playhead_proxy.engine.replay.report import Played, Report, ReportEntry, Unplayed
from playhead_proxy.match.miss import Miss
from playhead_proxy.session.messages import report_lines


def test_the_tally_counts_the_unplayed_steps_that_are_listed():
    missed = ReportEntry("search", Played.MISS, miss=Miss("search", "differs", nearest=0))
    unplayed = tuple(Unplayed(position, "search", is_excused=False) for position in range(3))

    *listed, verdict = report_lines(Report((missed,), unplayed))

    assert listed == [f"unplayed: step {number}, search, was never asked for" for number in (2, 3)]
    assert verdict == "the replay diverged: 1 miss, 2 unplayed"


def test_an_excused_step_is_called_skipped():
    report = Report((ReportEntry("search", Played.EXACT, 0),), (Unplayed(1, "trade", is_excused=True),))

    assert list(report_lines(report)) == ["replayed faithfully: 1 exact, 1 skipped"]


def test_an_excused_step_that_a_miss_names_counts_once():
    missed = ReportEntry("search", Played.MISS, miss=Miss("search", "differs", nearest=0))
    report = Report((missed,), (Unplayed(0, "search", is_excused=True),))

    assert list(report_lines(report)) == ["the replay diverged: 1 miss"]
