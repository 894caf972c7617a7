"""The hook is in every process, and no process can tell."""

import shutil
import sys

import pytest

from playhead_proxy.session import agent_env

EVERYTHING = {"PLAYHEAD_RANDOM_SEED": "1", "PLAYHEAD_CLOCK_SHIFT": "1", "PLAYHEAD_GUARD": "1"}


@pytest.mark.parametrize("interpreter", ["2.7", "3.6", "3.9", "3.10", "3.13"], indirect=True)
def test_any_python_starts_and_runs_the_sitecustomize_that_it_had(make_hooked, interpreter, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("mark = 'theirs'\nprint('customised')\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    hooked = make_hooked()

    program = "import sitecustomize, sys; print(sitecustomize.mark); print(sys.version_info >= (3, 10))"
    *said, supported = hooked.run(interpreter, "-c", program, **EVERYTHING)

    assert said == ["customised", "theirs"]
    assert len(hooked.journal("python")) == (supported == "True")


@pytest.mark.parametrize("interpreter", ["3.10", "3.13"], indirect=True)
def test_the_hook_imports_nothing_that_an_agents_file_could_be_named_after(hooked, interpreter):
    def loaded(**env):
        return set(hooked.run(interpreter, "-c", "import sys; print(*sys.modules, sep='\\n')", **env))

    for env in (EVERYTHING, {"PLAYHEAD_MODE": "record"}):
        added = loaded(**env) - loaded(PLAYHEAD_JOURNAL="")
        assert {name.partition(".")[0] for name in added} <= {"playhead", "__future__"}


def test_an_agents_own_module_with_a_patched_name_is_left_as_it_is(hooked):
    for name in ("secrets", "random", "ssl", "socket"):
        (hooked.folder / f"{name}.py").write_text(f"mine = {name!r}\n")

    program = "import secrets, random, ssl, socket; print(secrets.mine, random.mine, ssl.mine, socket.mine)"

    assert hooked.run(sys.executable, "-c", program, **EVERYTHING) == ["secrets random ssl socket"]


def test_a_patched_module_has_its_usual_loader_and_survives_a_reload(hooked):
    def agent():
        import importlib.machinery
        import importlib.util

        found = importlib.util.find_spec("uuid").loader
        print(isinstance(found, importlib.machinery.SourceFileLoader), "def uuid4" in found.get_source("uuid"))
        import uuid

        print(type(uuid.__loader__).__name__, uuid.__spec__.loader is uuid.__loader__)
        print(importlib.reload(uuid).uuid4())

    *said, made = hooked.python(agent)

    assert said == ["True True", "SourceFileLoader True"]
    assert hooked.journal("made") == [made]


def test_node_keeps_its_options_and_finds_a_preload_whose_path_has_spaces(make_hooked, tmp_path, monkeypatch):
    moved = shutil.copytree(agent_env._PRELOAD.parent, tmp_path / 'my "own" files')
    monkeypatch.setattr(agent_env, "_PRELOAD", moved / "preload.cjs")
    monkeypatch.setenv("NODE_OPTIONS", "--title=desk")
    hooked = make_hooked()

    title, version = hooked.node("console.log(process.title); console.log(process.versions.node)")

    assert (title, hooked.journal("node")) == ("desk", [version])


def test_a_process_that_outlives_its_run_starts_as_if_there_were_none(hooked):
    hooked.stage.journal.path.unlink()

    assert hooked.run(sys.executable, "-c", "import uuid; print(hasattr(uuid.uuid4, '__wrapped__'))") == ["False"]
    assert hooked.node("console.log(String(Math.random).includes('native'))", **EVERYTHING) == ["true"]
