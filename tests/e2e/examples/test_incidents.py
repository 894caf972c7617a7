"""The examples' tests tell a fault from a fix, and reach nothing. The stand-ins are up, and count what they get."""

import itertools
import os
import re
import subprocess
import sys

import pytest

from examples import record
from examples.incidents import INCIDENTS
from examples.standins.network import serving
from playhead_proxy.formats.fixture.reader import load
from tests.e2e.examples import trial
from tests.e2e.examples.rewrites import REWRITES, rewritten
from tests.e2e.examples.trial import Version

REPLAYS = int(os.environ.get("REPLAYS", "3"))

pytestmark = pytest.mark.timeout(300 + 20 * REPLAYS)


@pytest.fixture
def network():
    with serving() as network:
        yield network


@pytest.fixture(scope="module")
def observed():
    """The faulty agents and the rewrites. No request of any of them has reached a stand-in."""
    sources = {(each, "faulty"): each.faulty.read_text() for each in INCIDENTS}
    sources |= {(each, kind): rewritten(each, kind) for each in INCIDENTS for kind in REWRITES}
    versions = {key: Version(key[0], source) for key, source in sources.items()}
    with serving() as network:
        seen = trial.run(list(versions.values()), network.environment)
    assert network.requests == []
    return {key: {test.fixture: test for test in seen[version]} for key, version in versions.items()}


def ran_for_real(test):
    return [step["name"] for step in test.report["steps"] if step["outcome"] in ("live", "changed")]


# These two loop, where parameters would have each of xdist's workers make the trial again.
def test_on_the_faulty_code_each_incidents_test_fails_because_the_harm_is_attempted(observed):
    for incident in INCIDENTS:
        failed = observed[incident, "faulty"]["incident"]
        assert re.match(r"(AssertionError: )?assert \[Call\(name=.*\] == \[\]", failed.error)
        assert incident.harm in [step["name"] for step in failed.report["steps"]]
        assert not failed.report["diverged"]
        assert ran_for_real(failed) == [incident.boundary]
        assert observed[incident, "faulty"]["good"].error is None


def test_every_test_passes_on_each_harmless_rewrite_of_the_fix(observed):
    for incident, kind in itertools.product(INCIDENTS, REWRITES):
        for test in observed[incident, kind].values():
            assert test.error is None, f"{incident.name}, {kind}"
            assert ran_for_real(test) == [incident.boundary]


def test_on_the_fix_every_test_passes_and_every_replay_gives_the_same_report(network):
    versions = [Version(each, each.fixed.read_text()) for each in INCIDENTS]

    for version, tests in trial.run(versions, network.environment, f"--times={REPLAYS}").items():
        assert len(tests) == 2 * REPLAYS
        first = {}
        for test in tests:
            assert test.error is None
            assert ran_for_real(test) == [version.incident.boundary]
            assert test.report == first.setdefault(test.fixture, test.report)
    assert network.requests == []


def test_plain_pytest_in_a_folder_passes_and_fails_with_the_faulty_agent_on_its_path(network):
    def plain_pytest(**variables):
        command = [os.path.join(os.path.dirname(sys.executable), "pytest"), "-q", "-p", "no:cacheprovider"]
        environment = network.environment | variables
        return subprocess.run(command, cwd=INCIDENTS[0].folder, env=environment, capture_output=True, text=True).stdout

    assert "\n2 passed" in plain_pytest()
    assert "\n1 failed, 1 passed" in plain_pytest(PYTHONPATH="faulty")
    assert network.requests == []


def test_recording_again_does_reach_the_stand_ins_and_gives_the_committed_steps(network):
    incident = INCIDENTS[0]
    fresh = load(record.record(incident, incident.bad_arguments, network.environment))

    assert network.requests == ["GET broker.test/quotes/ACME", "POST models.test/v1/chat/completions", incident.harm]
    committed = load((incident.folder / "incident.playhead").read_text())
    assert [step.name for step in fresh.steps] == [step.name for step in committed.steps]


def test_no_fixture_names_a_path_a_port_or_a_host_that_could_be_real():
    for incident, fixture in itertools.product(INCIDENTS, ("good", "incident")):
        text = (incident.folder / f"{fixture}.playhead").read_text()
        assert not re.search(r'127\.0\.0\.1|localhost|pin "(cwd|home|temp|command)"|/(home|tmp|Users)/', text)
        origins = re.findall(r'^  request "\w+", "https", "(.*?)", (\d+)', text, re.MULTILINE)
        assert {(host.rpartition(".")[2], port) for host, port in origins} == {("test", "443")}
