"""scripts/find-python, on machines made of nothing but a fake PATH and HOME."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

FINDER = Path(__file__).parents[3] / "scripts" / "find-python"


class Machine:
    def __init__(self, root: Path) -> None:
        self.root = root

    def program(self, path: str, body: str) -> str:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"#!/bin/sh\n{body}\n")
        file.chmod(0o755)
        return str(file)

    def python(self, path: str, version: tuple[int, int], *, ensurepip: bool = True) -> str:
        """Really runs the finder's probe, while claiming this version and this path."""
        disguise = (
            f"import ensurepip, sys, venv; sys.version_info = {version}; sys._base_executable = sys.argv[1];"
            f"{'' if ensurepip else 'sys.modules.update(ensurepip=None);'} exec(sys.argv[2])"
        )
        return self.program(path, f'exec {shlex.join([sys.executable, "-ISc", disguise])} "$0" "$2"')

    def find(self, *candidates: str, **variables: str) -> subprocess.CompletedProcess[str]:
        environment = {"PATH": str(self.root / "bin"), "HOME": str(self.root / "home"), **variables}
        return subprocess.run([FINDER, *candidates], env=environment, capture_output=True, text=True)

    def found(self, *candidates: str, **variables: str) -> str:
        done = self.find(*candidates, **variables)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.removesuffix("\n")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve() / "a machine")


def test_a_default_python_that_is_new_enough_is_used(machine):
    python = machine.python("bin/python3", (3, 15))
    assert machine.found() == python


def test_a_versioned_name_is_used_when_the_default_is_too_old(machine):
    machine.python("bin/python3", (3, 11))
    python = machine.python("bin/python3.13", (3, 13))
    assert machine.found() == python


def test_a_shim_that_refuses_to_run_leads_to_pyenvs_own_copy(machine):
    machine.program("bin/python3.12", "echo 'pyenv: python3.12: command not found' >&2; exit 127")
    machine.program("bin/pyenv", f"echo '{machine.root}/versions elsewhere'")
    machine.python("versions elsewhere/versions/3.11.7/bin/python3", (3, 11))
    python = machine.python("versions elsewhere/versions/3.12.1/bin/python3", (3, 12))
    assert machine.found() == python


def test_pyenvs_versions_are_found_when_pyenv_is_not_on_the_path(machine):
    python = machine.python("home/.pyenv/versions/miniforge3/bin/python3", (3, 13))
    assert machine.found() == python


def test_uv_is_asked_last(machine):
    python = machine.python("uv/python3.12", (3, 12))
    machine.program("bin/uv", f"[ \"$1 $2\" = 'python find' ] && echo '{python}'")
    assert machine.found() == python


def test_a_python_that_cannot_make_an_environment_is_passed_over(machine):
    machine.python("bin/python3.12", (3, 12), ensurepip=False)
    python = machine.python("bin/python3.13", (3, 13))
    assert machine.found() == python


def test_an_existing_environment_keeps_its_python_unless_it_is_overridden(machine):
    on_path = machine.python("bin/python3.12", (3, 12))
    existing = machine.python("project/.venv/bin/python", (3, 14))
    assert machine.found(existing) == existing
    assert machine.found(existing, PYTHON="python3.12") == on_path


def test_an_override_that_is_too_old_is_an_error_even_if_another_python_would_do(machine):
    machine.python("bin/python3.12", (3, 12))
    old = machine.python("bin/python3", (3, 11))
    done = machine.find(PYTHON=old)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"PYTHON={old} is not a working Python 3.12+" in done.stderr


def test_with_no_suitable_python_one_line_says_how_to_get_one(machine):
    machine.python("bin/python3", (3, 11))
    machine.program("bin/uv", "echo 'error: no interpreter found' >&2; exit 2")
    done = machine.find()
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert "uv python install 3.12" in line
