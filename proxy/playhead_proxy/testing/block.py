"""`with playhead.replay(...)`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playhead_proxy.testing import Diverged
from playhead_proxy.testing.options import Choices
from playhead_proxy.testing.replaying import Replay


@contextmanager
def replaying(run: str | os.PathLike[str], options: Mapping[str, Any]) -> Iterator[Replay]:
    __tracebackhide__ = True
    replay = Replay(run, Choices.of(options, Path()))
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
