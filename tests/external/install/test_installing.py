"""Installs as a user would, into new environments outside the checkout. Run with `make test-install`."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.e2e.demo.printed import paste, suggested_commands

pytestmark = pytest.mark.timeout(600)

ROOT = Path(__file__).parents[3]
PACKAGES = ["sdk/playhead", "addons/playhead_addons", "proxy/playhead_proxy"]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("PLAYHEAD_", "PYTHONPATH", "GIT_"))
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_wheel(project, into):
    """By way of a source distribution, which therefore has to be complete too."""
    run(sys.executable, "-m", "build", "--outdir", into, project, cwd=into)
    [wheel] = into.glob("*.whl")
    return wheel


def install(target, folder):
    venv.create(folder / "env", symlinks=True, with_pip=True)
    run("env/bin/python", "-m", "pip", "install", "--no-compile", target, cwd=folder)


def files_of(source, packages):
    folders = [source / package for package in packages]
    return {str(file.relative_to(folder.parent)) for folder in folders for file in folder.rglob("*") if file.is_file()}


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it stands, plus a file that is not Python."""
    copy = tmp_path_factory.mktemp("source")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    (copy / "sdk/playhead/not_python.cjs").write_text("module.exports = {};\n")
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", *settings, "commit", "--no-verify", "--message", "Snapshot", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    return build_wheel(source, tmp_path_factory.mktemp("dist"))


def test_the_products_wheel_holds_every_file_of_the_three_packages_and_no_other(source, wheel):
    assert files_in(wheel) == files_of(source, PACKAGES)


def test_the_sdks_wheel_holds_every_file_of_the_sdk_and_no_other(source, tmp_path):
    assert files_in(build_wheel(source / "sdk", tmp_path)) == files_of(source, ["sdk/playhead"])


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_its_suggestions_work_once_installed(origin, source, wheel, tmp_path):
    install(wheel if origin == "wheel" else f"git+{source.as_uri()}", tmp_path)
    location = run("env/bin/python", "-c", "import playhead_proxy; print(playhead_proxy.__file__)", cwd=tmp_path)
    assert Path(location.strip()).is_relative_to(tmp_path.resolve())

    output = run("env/bin/playhead", "demo", cwd=tmp_path)

    assert "identical" in output
    assert [paste(line, tmp_path, ENVIRONMENT).returncode for line in suggested_commands(output)] == [0, 0, 0, 123]


def test_the_sdk_installs_alone(source, tmp_path):
    install(source / "sdk", tmp_path)
    installed = json.loads(run("env/bin/python", "-m", "pip", "list", "--format=json", cwd=tmp_path))
    assert {package["name"].replace("_", "-") for package in installed} == {"pip", "playhead-sdk"}
    run("env/bin/python", "-c", "import playhead", cwd=tmp_path)
    assert not (tmp_path / "env/bin/playhead").exists()
