"""Replay inside the current process: `playhead.replay`, and the pytest plugin.

pytest imports this package in every suite, so it imports nothing until a replay is asked for.
"""

import os
import warnings
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

    from playhead_proxy.testing.replaying import Replay

sessions: "list[pytest.Config]" = []
"""The pytest sessions that this process is in, the innermost last."""


class Diverged(AssertionError):
    """The code did not do what the run has."""


def quiet_imports() -> AbstractContextManager[None]:
    """mitmproxy's dependencies warn when they are imported, which would fail a suite that makes errors of warnings."""
    return warnings.catch_warnings(action="ignore")


def replay(run: str | os.PathLike[str], /, **options: Any) -> "AbstractContextManager[Replay]":
    """Answers this process from a run until the block ends. docs/testing.md lists the options."""
    with quiet_imports():
        from playhead_proxy.testing.block import replaying

    return replaying(run, options)
