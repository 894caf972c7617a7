"""A pytest plugin for runs of the examples' own tests. It repeats or stubs them, and writes what became of each."""

import json
import sys
from pathlib import Path

import pytest

_OBSERVED = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--observed", type=Path, required=True, help="the file to write")
    parser.addoption("--times", type=int, default=1, help="how often to run each test")
    parser.addoption("--stubbed", action="store_true", help="run no boundary live")


def pytest_configure(config):
    config.stash[_OBSERVED] = []


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Many versions of one agent share this process. Each test file imports the one beside it."""
    with pytest.MonkeyPatch.context() as patch:
        if isinstance(collector, pytest.Module):
            sys.modules.pop(collector.path.stem.removeprefix("test_"), None)
            patch.syspath_prepend(collector.path.parent)
        return (yield)


def pytest_generate_tests(metafunc):
    metafunc.fixturenames.append("repetition")
    metafunc.parametrize("repetition", range(metafunc.config.getoption("times")))


def pytest_collection_modifyitems(config, items):
    """Stubbed, an incident's boundary returns a refusal, and a good run's is served as it was recorded."""
    for item in items if config.getoption("stubbed") else ():
        marker = item.get_closest_marker("playhead")
        boundary = marker.kwargs["live"]
        refusal = [] if boundary == "find_policies" else {"status": "refused"}
        stub = {boundary: refusal} if marker.args == ("incident.playhead",) else None
        item.add_marker(pytest.mark.playhead(live=None, stub=stub), append=False)


@pytest.fixture(autouse=True)
def _replay_for_every_test(playhead):
    return playhead


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    result = yield
    if call.when == "call" or result.failed:
        replay = (item.funcargs or {}).get("playhead")
        item.config.stash[_OBSERVED].append(
            {
                "version": int(item.path.parent.name.removeprefix("version_")),
                "fixture": Path(list(item.iter_markers("playhead"))[-1].args[0]).stem,
                "error": call.excinfo.exconly() if call.excinfo else None,
                "report": replay.report if call.when == "call" else None,
            }
        )
    return result


def pytest_sessionfinish(session):
    session.config.getoption("observed").write_text(json.dumps(session.config.stash[_OBSERVED]))
