"""Every place that takes a replay option accepts and refuses the same values."""

import json
from pathlib import Path
from unittest.mock import Mock

import click
import pytest

from playhead_proxy.cli import playhead
from playhead_proxy.config.replay_options import ReplayOptions, Where, options_in
from playhead_proxy.config.settings import Settings
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals import suite
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Call, Kind, Outcome, Recording, Run, Status, Step, Value
from playhead_proxy.session.options import resolve
from playhead_proxy.sidecar.replaying import ReplayingService
from playhead_proxy.testing.options import Choices

REFUSED = "refused"
RECORDING = Recording(
    Run("id", "run", 0, Status.COMPLETE), [Step("a", Kind.TOOL, "sell", 0, Call({}), Outcome(1, Value(1)))]
)


@pytest.fixture(autouse=True)
def empty_project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def command_line(name, value):
    flag = f"--{name.replace('_', '-')}"
    words = [flag] if value is True else [f"{flag}={each}" for each in (value if isinstance(value, list) else [value])]
    return from_words(words)


def from_words(words):
    given = playhead.commands["replay"].make_context("replay", ["last", *words], obj=Settings()).params
    return resolve(ReplayOptions(**{name: given[name] for name in options_in(Where.REPLAY)}), Rules())


def marker(name, value):
    return Choices.of({name: value}, Path()).options


def control_api(name, value):
    service = ReplayingService(Mock(), RECORDING, resolve(ReplayOptions(), Rules()), list)
    service.start_run("execution", {name: value})
    return service.open_replays()[0].options


def eval_case(name, value):
    case = f'run = "last"\nname = "a"\ncommand = "true"\nchecks = ["exit_code == `0`"]\n{name} = {json.dumps(value)}'
    Path("suite.toml").write_text(f"[[case]]\n{case}")
    return ReplayOptions().with_values(suite.load(Path("suite.toml")).cases[0].subject.options, Where.REPLAY)


def outcome(name, parse, *arguments):
    try:
        return getattr(parse(*arguments), name)
    except (PlayheadError, click.UsageError):
        return REFUSED


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("tolerate", "system,", ("system",)),
        ("tolerate", ["system, model", "system"], ("model", "system")),
        ("tolerate", "", ()),
        ("tolerate", "sistem", REFUSED),
        ("live", "sell", ("sell",)),
        ("live", ["sell", "sell#1"], ("sell", "sell#1")),
        ("live", "kind:nothing", REFUSED),
        ("until", "sell#1", "sell#1"),
        ("until", "kind:nothing", REFUSED),
        ("fault", "sell=timeout", ("sell=timeout",)),
        ("fault", "sell", REFUSED),
        ("fault", "sell=999", REFUSED),
        ("on_miss", "stale", "stale"),
        ("on_miss", "guess", REFUSED),
        ("exact", True, True),
        ("exact", "maybe", REFUSED),
        ("pace", 0.5, 0.5),
        ("pace", -1, REFUSED),
        ("pace", "inf", REFUSED),
        ("check", "diverged", ("diverged",)),
        ("check", "steps[", REFUSED),
        ("no_such_option", "1", REFUSED),
    ],
)
def test_each_place_makes_the_same_of_a_value(name, value, expected):
    places = [command_line, marker, control_api, *([eval_case] if name in ("live", "until") else [])]
    assert [outcome(name, place, name, value) for place in places] == [expected] * len(places)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("tolerate", "system model,", ("model", "system")),
        ("partial", "Yes", True),
        ("partial", "0", False),
        ("partial", "maybe", REFUSED),
        ("pace", "2", 2.0),
        ("clock", "stopped", REFUSED),
    ],
)
def test_a_variable_means_the_same_on_the_command_line_and_in_pytest(monkeypatch, name, text, expected):
    monkeypatch.setenv(f"PLAYHEAD_{name.upper()}", text)
    assert [outcome(name, from_words, []), outcome(name, marker, name, None)] == [expected] * 2


@pytest.mark.parametrize(("value", "expected"), [(1, True), ("1", True), (0, False), ("off", False), (2, REFUSED)])
def test_a_switch_in_the_marker_may_be_a_number_or_the_text_of_a_variable(value, expected):
    assert outcome("partial", marker, "partial", value) == expected


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--allow", "localhost"], "--allow takes HOST:PORT, .* not 'localhost'"),
        (["--stub", "sell=a.json", "--stub", "buy"], "it takes SELECTOR=FILE, and not 'buy'$"),
    ],
)
def test_a_complaint_names_the_option_and_the_one_value_that_is_wrong(words, complaint):
    with pytest.raises((PlayheadError, click.UsageError), match=complaint):
        from_words(words)


def test_a_client_of_the_control_api_cannot_have_a_file_read():
    Path("answer.json").write_text("1")
    assert marker("stub", "sell=answer.json").cuts[0].stub.data == b"1"
    with pytest.raises(PlayheadError, match="no option `stub`"):
        control_api("stub", ["sell=answer.json"])


def test_a_marker_adds_to_the_boundaries_and_paths_of_the_settings_and_replaces_the_rest(tmp_path):
    Path("playhead.toml").write_text('boundaries = ["a:f"]\nwrite = ["a"]\ntolerate = ["model"]\nexact = true')
    options = Choices.of({"boundaries": "b:g", "write": "b", "tolerate": "system"}, Path()).options
    assert (options.boundaries, options.write) == (("a:f", "b:g"), (tmp_path / "a", tmp_path / "b"))
    assert (options.rules.tolerate, options.exact) == ({"system"}, True)
    assert Choices.of({}, Path()).options.boundaries == ("a:f",)


def test_the_variable_for_write_has_a_path_on_each_line(monkeypatch, tmp_path):
    monkeypatch.setenv("PLAYHEAD_WRITE", "my report.xml\nout")
    assert from_words([]).write == (tmp_path / "my report.xml", tmp_path / "out")
