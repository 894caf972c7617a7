"""The patterns that a fixture brings along."""

import pickle
import re

import pytest

from playhead_proxy.config import rules as rulebook
from playhead_proxy.config import safe_regex
from playhead_proxy.config.safe_regex import RegexBudget, TooSlow
from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.formats import fixture
from playhead_proxy.formats.fixture.rules import warnings
from playhead_proxy.match.cursor import Cursor
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Note
from playhead_proxy.redact import Redactor
from tests.unit.formats.fixture_samples import exchange, recording

ENDLESS, BAIT = r"(a|aa)+\1b$", "a" * 80 + "b!"
TEXT = "took 12 ms, 7 ms; /users/{id}/a{e} by bo@corp.test\nÅse \ud800 ACCT-991 • xx{}"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(safe_regex, "RESERVE", 0.02)


def carrying(rules, text=BAIT):
    return recording(exchange({"text": text}), notes=[Note("rules", rules)])


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"took \d+ ms", r"(\d+) ms", r"[\w.]+@corp\.test", r"by ([\s\S]*?)$", r"(?i)(?<=acct-)\d{1,9}\b", r"\b\w++"),
        *(r"/{id}/a{e}", r"a\{e}", r"[{]e", r"\N{BULLET} x{,2}", r"x{}", r"(x)?(y*)", r"[^\0-\xff]"),
    ],
)
def test_a_pattern_finds_what_it_does_in_the_settings(pattern):
    sent_to_a_worker = pickle.loads(pickle.dumps(RegexBudget().compile(pattern)))
    expected = [found.regs for found in re.finditer(pattern, TEXT)]
    assert expected and [found.regs for found in sent_to_a_worker.finditer(TEXT)] == expected


def test_an_endless_volatile_pattern_is_refused_by_name(impatient):
    run = carrying({"volatile": [{"pattern": ENDLESS}]})
    with pytest.raises(TooSlow, match=re.escape(f"'{ENDLESS}' in the run's own rules takes too long")):
        Cursor(run.steps, RunContext(0), RunContext(0), with_rules_of(run, Rules()))


def test_an_endless_secret_pattern_lets_no_text_through(impatient):
    secrets = with_rules_of(carrying({"secrets": {"patterns": [ENDLESS]}}), Rules()).secrets
    with pytest.raises(TooSlow):
        Redactor({}, secrets).text(BAIT)


def test_many_texts_that_each_take_a_little_too_long_use_up_the_reserve(impatient):
    pattern = RegexBudget().compile(ENDLESS)
    with pytest.raises(TooSlow):
        for _ in range(10_000):
            pattern.finditer("a" * 18 + "b!")


def test_a_pattern_that_the_user_has_too_is_not_limited():
    table = {"volatile": [{"pattern": ENDLESS}]}
    assert with_rules_of(carrying(table), rulebook.parse(table)).patterns == (re.compile(ENDLESS),)


@pytest.mark.parametrize(
    "pattern", [r"(a{999}){999}", r"((?=(b|a{999})){999})?", r"(){4000000000}", r"[\0-\uffff]" * 50]
)
def test_a_pattern_that_would_take_long_to_compile_is_refused_with_its_line(pattern):
    with pytest.raises(ValueError, match=r"line \d+.*more than 10,000 parts"):
        fixture.load(fixture.dump(carrying({"volatile": [{"pattern": pattern}]})))


@pytest.mark.parametrize(("pattern", "count"), [(ENDLESS, 1), (r"took \d+ ms", 0)])
def test_export_warns_of_a_pattern_that_is_too_slow_for_its_own_run(impatient, pattern, count):
    run = carrying({"volatile": [{"pattern": pattern}]})
    assert len(list(warnings(run, fixture.dump(run)))) == count
