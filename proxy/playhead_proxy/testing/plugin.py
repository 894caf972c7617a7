"""The pytest plugin. Every suite loads this file, so the rest is imported only for a test that is marked."""

import os
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.testing import Diverged, fixture_folder, pytest_configs, quiet_imports

if TYPE_CHECKING:
    from playhead_proxy.testing.marked import InProcessRecording, MarkedTest
    from playhead_proxy.testing.replaying import Replay

_MODES = ("once", "all", "none")
_MODE = pytest.StashKey[str]()
_TEST = pytest.StashKey["MarkedTest"]()
_NEWS = "playhead news"


def pytest_addoption(parser: pytest.Parser) -> None:
    about = (
        "record fixtures that are missing (once), again (all) or never (none). Default: none if CI is set, else once"
    )
    parser.getgroup("playhead").addoption("--playhead-record", choices=_MODES, help=about)
    parser.addini("playhead_record", about)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "playhead(path=None, *, live, stub, fault, until, step, check, ...): answer this test from a recorded run",
    )
    pytest_configs.append(config)
    config.add_cleanup(lambda: pytest_configs.remove(config))
    is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    chosen = (
        config.getoption("playhead_record") or os.environ.get("PLAYHEAD_RECORD") or config.getini("playhead_record")
    )
    if chosen and chosen not in _MODES:
        raise pytest.UsageError(f"PLAYHEAD_RECORD and playhead_record are one of {', '.join(_MODES)}, not {chosen!r}")
    config.stash[_MODE] = chosen or ("none" if is_ci else "once")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, Any]:
    named = early_config.known_args_namespace.file_or_dir or early_config.getini("testpaths") or [".", "tests", "test"]
    paths = [Path(str(each).partition("::")[0]).absolute() for each in named]
    with _credentials(file for path in paths for file in (_tests_in(path) if os.path.isdir(path) else [path])):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    files = [collector.path] if isinstance(collector, pytest.Module) else []
    if isinstance(collector, pytest.Directory) and os.path.exists(collector.path / "conftest.py"):
        files = _tests_in(collector.path)
    with _credentials(files):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    # Fixtures of a wider scope are set up before the replay begins.
    with _credentials([item.path] if item.get_closest_marker("playhead") else []):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, Any, Any]:
    result = yield
    if item.get_closest_marker("playhead"):
        _begin(item)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: "pytest.FixtureDef[Any]", request: Any) -> Generator[None, Any, Any]:
    if isinstance(request.node, pytest.Item) and request.node.get_closest_marker("playhead"):
        _begin(request.node)
    return (yield)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    try:
        result = yield
    except BaseException as error:
        if (judged := _judged(item, error)) is error:
            raise
        if judged:
            raise judged from error
        return None
    if judged := _judged(item, None):
        raise judged
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    try:
        result = yield
    finally:
        if test := item.stash.get(_TEST, None):
            del item.stash[_TEST]
    if test:
        with _plainly():
            test.after_teardown(lambda news: item.add_report_section("teardown", _NEWS, news + "\n"))
    return result


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    with _unguarded():
        report = yield
    if (test := item.stash.get(_TEST, None)) and report.when == "call":
        test.has_passed = report.passed and not test.has_failed
        test.has_failed = not test.has_passed
        if test.said:
            report.sections.append(("playhead", "\n".join(test.said)))
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_logreport() -> Generator[None, Any, Any]:
    with _unguarded():
        return (yield)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for report in terminalreporter.stats.get("", ()):
        for title, text in report.sections if getattr(report, "when", "") == "teardown" else ():
            if _NEWS in title:
                terminalreporter.write_line(f"playhead: {text.rstrip()}")


@pytest.fixture
def playhead(request: pytest.FixtureRequest) -> "Replay | InProcessRecording":
    """The test's replay or recording: `calls(name)`, `call(function, step=...)`, `report`."""
    return _begin(request.node).subject


def _begin(item: pytest.Item) -> "MarkedTest":
    if _TEST not in item.stash:
        with quiet_imports():
            from playhead_proxy.testing.marked import MarkedTest

        with _plainly():
            item.stash[_TEST] = test = MarkedTest(item, item.config.stash[_MODE])
        item.addfinalizer(test.stop)
    return item.stash[_TEST]


def _judged(item: pytest.Item, error: BaseException | None) -> BaseException | None:
    test = item.stash.get(_TEST, None)
    return test.after_body(error) if test else error


@contextmanager
def _plainly() -> Iterator[None]:
    """These messages need no traceback."""
    try:
        yield
    except (PlayheadError, Diverged) as error:
        raise pytest.fail.Exception(f"playhead: {error}", pytrace=False) from None


def _unguarded() -> AbstractContextManager[None]:
    """Other plugins write their reports between a test's phases, while its replay is on."""
    files = sys.modules.get("playhead._hook.file_guard")
    return files.lifted() if files else nullcontext()


def _tests_in(folder: Path) -> list[Path]:
    return [*folder.glob("test_*.py"), *folder.glob("*_test.py")]


def _credentials(files: Iterable[Path]) -> AbstractContextManager[None]:
    if marked := [file for file in files if _has_fixtures(file)]:
        from playhead_proxy.testing.credentials import supplied

        return supplied(marked)
    return nullcontext()


def _has_fixtures(file: Path) -> bool:
    try:
        return file.suffix == ".py" and (b"mark.playhead" in file.read_bytes() or fixture_folder(file).is_dir())
    except OSError:
        return False
