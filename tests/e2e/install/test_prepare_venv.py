"""When scripts/prepare_venv.py installs, and when it starts again. A shell script plays the environment's pip."""

import os

import pytest

from scripts import prepare_venv


class Checkout:
    def __init__(self, root):
        self.root = root
        self.venv = root / ".venv"
        self.creations = 0

    def create(self, folder, **options):
        self.creations += 1
        (folder / "bin").mkdir()
        python = folder / "bin" / "python"
        python.write_text(f'#!/bin/sh\necho "$@" >> "{self.root}/pip.log"\ntest ! -e "{self.root}/offline"\n')
        python.chmod(0o755)

    def prepare(self, *groups):
        self.venv.mkdir(exist_ok=True)
        prepare_venv.prepare(self.venv, list(groups), pinned=True)

    @property
    def installs(self):
        return (self.root / "pip.log").read_text().splitlines()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[dependency-groups]\ndev = ["a-test-tool"]\n')
    (tmp_path / "constraints.txt").write_text("a-test-tool==1\n")
    checkout = Checkout(tmp_path)
    monkeypatch.setattr(prepare_venv, "PROJECT", tmp_path / "pyproject.toml")
    monkeypatch.setattr(prepare_venv, "CONSTRAINTS", tmp_path / "constraints.txt")
    monkeypatch.setattr(prepare_venv.venv, "create", checkout.create)
    return checkout


def test_the_demo_gets_only_the_product_and_the_tests_add_their_tools_once(checkout):
    for groups in ([], [], ["dev"], ["dev"], []):
        checkout.prepare(*groups)
    assert ["a-test-tool" in install for install in checkout.installs] == [False, True]
    assert all("--constraint" in install for install in checkout.installs)
    assert checkout.creations == 1


@pytest.mark.parametrize("name", ["pyproject.toml", "constraints.txt"])
def test_a_changed_file_is_installed_again_whatever_its_date(checkout, name):
    checkout.prepare()
    file = checkout.root / name
    file.write_text(file.read_text() + "# changed\n")
    os.utime(file, (0, 0))
    checkout.prepare()
    assert (len(checkout.installs), checkout.creations) == (2, 1)


def test_an_install_that_did_not_finish_is_started_again_from_nothing(checkout):
    checkout.prepare()
    (checkout.root / "offline").touch()
    with pytest.raises(SystemExit, match="run make again"):
        checkout.prepare("dev")
    (checkout.root / "offline").unlink()
    checkout.prepare()
    assert checkout.creations == 2


def test_an_environment_that_has_moved_is_built_again(checkout):
    checkout.prepare()
    checkout.venv = checkout.venv.rename(checkout.root / "moved")
    checkout.prepare()
    assert checkout.creations == 2


def test_an_environment_whose_python_is_gone_is_built_again(checkout):
    checkout.prepare()
    (checkout.venv / "bin" / "python").unlink()
    checkout.prepare()
    assert checkout.creations == 2


def test_a_folder_that_is_not_an_environment_is_never_emptied(checkout):
    (checkout.venv / "bin").mkdir(parents=True)
    (checkout.venv / "bin" / "my-tool").touch()
    with pytest.raises(SystemExit, match="not a virtual environment"):
        checkout.prepare()
    assert (checkout.venv / "bin" / "my-tool").exists()
