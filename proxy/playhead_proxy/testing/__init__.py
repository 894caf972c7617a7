"""Records and replays inside the current process: the pytest plugin, and `with playhead.replay(...)`.

`plugin` hands each marked test to `marked`, which records it or passes it to `replaying`; a block goes straight
to `replaying`. Both run a session whose proxy is on a thread (`proxy_thread`), with the SDK's hook sending the other
threads to it. `calls` is what a test does with its run, and `scaffold` writes such a test.

What must always hold:
- pytest loads this file and `plugin` in every suite, so they import nothing heavy until a test is marked.
- A divergence fails the test, even if the code swallows the error that it caused.
- A fixture is written whole and redacted, and only if its test passed.
- When a test or block ends, the process has its own variables, clients and libraries back.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

    from playhead_proxy.testing.replaying import Replay

pytest_configs: "list[pytest.Config]" = []
"""The pytest sessions that this process is in, the innermost last."""


class Diverged(AssertionError):
    """The code did not do what the run has."""


def fixture_folder(test_file: Path) -> Path:
    return test_file.parent / "playhead-fixtures" / test_file.stem


def quiet_imports() -> AbstractContextManager[None]:
    """mitmproxy's dependencies warn when they are imported, which would fail a suite that makes errors of warnings."""
    return warnings.catch_warnings(action="ignore")


@contextmanager
def replay(run: str | os.PathLike[str], /, **options: Any) -> "Iterator[Replay]":
    """Answers this process from a run until the block ends. The options are those of the pytest marker."""
    __tracebackhide__ = True
    with quiet_imports():
        from playhead_proxy.testing.options import Choices
        from playhead_proxy.testing.replaying import Replay

    replay = Replay(run, Choices.of(options, Path()), next(reversed(pytest_configs), None))
    error: BaseException | None = None
    with replay.running():
        try:
            with replay.ending():
                yield replay
        except BaseException as raised:
            error = raised
    findings = replay.findings()
    is_done = error is None or (isinstance(error, SystemExit) and not error.code)
    if findings and is_done:
        raise Diverged(replay.verdict(findings))
    if error:
        if findings:
            error.add_note(replay.verdict(findings))
        raise error
