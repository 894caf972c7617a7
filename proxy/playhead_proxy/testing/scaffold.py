"""The test that `playhead export --pytest` writes. Whatever comes from the run goes into it only as a literal."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import FailureKind, Kind, Recording
from playhead_proxy.session.boundaries import find_definition
from playhead_proxy.session.options import selector_of
from playhead_proxy.testing import calls

_ONE_STEP = '''\
"""Calls today's function with the arguments of one recorded step. The calls that it makes are served."""

{imports}

@pytest.mark.playhead({fixture}, step={step})
def test_{name}(playhead):
{call}

    call = playhead.calls()[0]
    # "live" means that it did just what it did in the recording, and "changed" that it did not.
    # If the recording is of a bug, assert what should have happened instead: see call.input, .output and .error.
    assert call.outcome == "live", call
'''

_IMPORTS = """\
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str((Path(__file__).parent / {root}).resolve()))
"""

_RAISING = """\
    with pytest.raises(Exception):
        playhead.call({target})"""

_COMMAND = '''\
"""Runs the recorded command against its recording, offline."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
# This comes from the recording. Read it before you run the test.
COMMAND = [{command}]


def test_{name}():
    replay = [sys.executable, "-m", "playhead_proxy", "replay", str(HERE / {fixture}), "--", *COMMAND]
    done = subprocess.run(replay, cwd=HERE / {folder}, stdin=subprocess.DEVNULL)
    assert done.returncode == {code}
'''


@dataclass(frozen=True, slots=True)
class Scaffold:
    file: Path
    source: str
    advice: str = ""

    def write(self) -> None:
        try:
            with self.file.open("x", encoding="utf-8") as opened:
                opened.write(self.source)
        except OSError as error:
            raise PlayheadError(f"cannot write {self.file}: {error.strerror}") from None


def scaffold(recording: Recording, fixture: Path, step: str | None) -> Scaffold:
    name = re.sub(r"\W+", "_", fixture.stem, flags=re.ASCII).strip("_").removeprefix("test_") or "run"
    file = fixture.with_name(f"test_{name}.py")
    if os.path.lexists(file) or file == fixture:
        raise PlayheadError(f"{file} exists, and nothing was written. Choose another name, or leave out --pytest")
    boundaries = [calls.position_of(recording, step)] if step is not None else calls.boundaries_in(recording)
    if not boundaries:
        return _of_command(recording, fixture, file, name)
    tools = [position for position in boundaries if recording.steps[position].kind is Kind.TOOL]
    return _of_step(recording, (tools or boundaries)[-1], fixture, file, name)


def _of_step(recording: Recording, position: int, fixture: Path, file: Path, name: str) -> Scaffold:
    step = recording.steps[position]
    found = find_definition(step.name, recording.run.pins, Path.cwd())
    target = _literal(f"{found.module}:{found.function}" if found else step.name)
    failure = step.outcome.failure if step.outcome else None
    has_raised = failure is not None and failure.kind is FailureKind.EXCEPTION
    source = _ONE_STEP.format(
        imports=_IMPORTS.format(root=_literal(os.path.relpath(found.root if found else ".", file.parent))),
        fixture=_literal(fixture.name),
        step=_literal(selector_of(recording, position)),
        name=name,
        call=(_RAISING if has_raised else "    playhead.call({target})").format(target=target),
    )
    advice = f"no file under {Path.cwd()} defines {step.name}: import it in the test, and pass it to call()"
    return Scaffold(file, source, "" if found else advice)


def _of_command(recording: Recording, fixture: Path, file: Path, name: str) -> Scaffold:
    command = list(recording.run.pins.command or ())
    if not command:
        raise PlayheadError("this run has neither a boundary nor a command, so there is no test to write for it")
    is_this_python = command[0] in (sys.executable, "python", "python3")
    words = ["sys.executable" if is_this_python else _literal(command[0]), *map(_literal, command[1:])]
    source = _COMMAND.format(
        command=", ".join(words),
        name=name,
        fixture=_literal(fixture.name),
        folder=_literal(os.path.relpath(".", file.parent)),
        code=int(recording.run.exit_code or 0),
    )
    return Scaffold(file, source, "the test runs the recorded command: read it first")


def _literal(text: str) -> str:
    """`repr` escapes whatever could end the string or hide from a reader."""
    spelled = repr(text)
    return spelled if '"' in text or "'" in text else f'"{spelled[1:-1]}"'
