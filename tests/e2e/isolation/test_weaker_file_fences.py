"""With no mount namespace, a write is refused and named: by Landlock, or else by the hook's guard."""

import contextlib
import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.e2e.isolation import machines
from tests.harness.playhead import DIVERGED, FAILED

needs_landlock = pytest.mark.skipif(not machines.has_landlock(), reason="this kernel has no Landlock")
FENCES = [
    pytest.param("Landlock", machines.WITHOUT_NAMESPACES, id="landlock", marks=needs_landlock),
    pytest.param(
        "Landlock",
        [*machines.WITHOUT_NAMESPACES, *machines.without_seccomp()],
        id="landlock-alone",
        marks=needs_landlock,
    ),
    pytest.param("guard", machines.without_landlock(), id="guard"),
]


@pytest.mark.parametrize(("name", "prefix"), FENCES)
def test_a_python_agent_that_swallows_its_refusals_changes_nothing_and_diverges(make_workplace, name, prefix):
    def agent(checkout):
        for write in (
            lambda: os.remove("week.txt"),
            lambda: os.rename("src", "source"),
            lambda: Path("notes.txt").write_text("overwritten"),
            lambda: Path.home().joinpath("history").write_text("new"),
            lambda: Path(checkout, "main.py").write_text("edited"),
            lambda: shutil.rmtree("docs"),
            lambda: sqlite3.connect("memory.db").execute("create table t (x)"),
        ):
            with contextlib.suppress(OSError, sqlite3.Error):
                write()
        Path(tempfile.mkdtemp(), "draft").write_text("scratch")
        Path(os.environ["XDG_CACHE_HOME"], "entry").write_text("scratch")
        Path("../out/junit.xml").write_text("kept")

    workplace = make_workplace(prefix=prefix)
    command = workplace.command(agent, str(workplace.checkout))
    before = workplace.disk()

    replayed = workplace.replay(command, "--write", "../out/junit.xml", code=DIVERGED)

    assert workplace.disk() == before
    assert (workplace.out / "junit.xml").read_text() == "kept"
    assert f"files: {name}" in replayed.stderr
    assert f"refused: the agent would have deleted {workplace.cwd}/week.txt" in replayed.stderr
    assert workplace.files() == {
        "cwd/docs/d.md": "refused: deleted",
        "cwd/memory.db": "refused: created",
        "cwd/notes.txt": "refused: changed",
        "cwd/src": "refused: renamed",
        "cwd/week.txt": "refused: deleted",
        "home/history": "refused: created",
        f"{workplace.checkout.relative_to(workplace.root)}/main.py": "refused: changed",
    }


@needs_landlock
@pytest.mark.parametrize("user", ["as-we-are", "real-user"])
def test_landlock_stops_and_names_the_writes_of_any_program(make_workplace, user):
    workplace = make_workplace(user, machines.WITHOUT_NAMESPACES)
    script = """
        set +e; rm week.txt; echo x > link/main.py; chmod 600 notes.txt; touch old.txt; git commit --allow-empty -m no
        mkdir -p reports/unit; echo xml > reports/unit/junit.xml
    """
    before = workplace.disk()

    workplace.replay(workplace.command(script), "--write", "reports/unit/junit.xml", code=DIVERGED)

    assert (workplace.cwd / "reports/unit/junit.xml").read_text() == "xml\n"
    shutil.rmtree(workplace.cwd / "reports")
    assert workplace.disk() == before
    assert workplace.files() == {
        "cwd/.git/index.lock": "refused: created",
        "cwd/notes.txt": "refused: changed",
        "cwd/old.txt": "refused: changed",
        "cwd/week.txt": "refused: deleted",
        f"{workplace.checkout.relative_to(workplace.root)}/main.py": "refused: changed",
    }


@needs_landlock
def test_a_writable_file_does_not_open_up_its_neighbours_to_unusual_calls(make_workplace):
    def agent():
        here, scratch = os.open(".", os.O_RDONLY), tempfile.gettempdir()
        os.symlink(os.path.abspath("old.txt"), f"{scratch}/soft")
        unnamed = os.open(scratch, os.O_TMPFILE | os.O_WRONLY)
        for write in (
            lambda: os.open("week.txt", os.O_WRONLY | os.O_TRUNC | os.O_EXCL),
            lambda: os.link(f"/proc/self/fd/{unnamed}", "published", dst_dir_fd=here),
            lambda: os.link(f"{scratch}/soft", f"{scratch}/hard", dst_dir_fd=here),
            lambda: Path(scratch, "hard").write_text("through the link"),
        ):
            with contextlib.suppress(OSError):
                write()

    workplace = make_workplace(prefix=machines.WITHOUT_NAMESPACES)
    unhooked = ["env", "-u", "PLAYHEAD_JOURNAL", *workplace.command(agent)]
    before = workplace.disk()

    workplace.replay(unhooked, "--write", "notes.txt", code=DIVERGED)

    assert workplace.disk() == before
    assert workplace.files() == {"cwd/week.txt": "refused: changed", "cwd/published": "refused: created"}


@needs_landlock
def test_landlock_alone_stops_a_program_that_has_no_hook(make_workplace):
    workplace = make_workplace(prefix=[*machines.WITHOUT_NAMESPACES, *machines.without_seccomp()])
    before = workplace.disk()

    workplace.replay(workplace.command("rm week.txt || git commit --allow-empty -m no || exit 7"), code=7)

    assert workplace.disk() == before


@needs_landlock
def test_an_agent_that_changes_no_file_is_not_hindered_by_landlock(make_workplace):
    def agent():
        multiprocessing.Lock()
        os.openpty()
        os.makedirs("src/deep", exist_ok=True)
        script = (
            "mkdir -p src; rm -f missing; git status >/dev/null; cat <<END >> /dev/stdout\nfine\nEND\nmktemp -d >&2"
        )
        subprocess.run(["bash", "-ec", script], check=True)

    workplace = make_workplace(prefix=machines.WITHOUT_NAMESPACES)

    assert workplace.replay(workplace.command(agent)).lines == ["fine"]
    assert workplace.files() == {}


def test_require_isolation_refuses_a_network_namespace_without_a_sandbox(make_workplace):
    workplace = make_workplace(prefix=machines.without_mounts())

    refused = workplace.replay(["echo", "ran"], "--require-isolation", code=FAILED)
    weaker = workplace.replay(["echo", "ran"])

    assert (refused.lines, weaker.lines) == ([], ["ran"])
    assert "needs a file sandbox" in refused.stderr
    assert "isolation: namespace" in weaker.stderr
    assert "no sandbox" in weaker.stderr.lower()


@needs_landlock
def test_under_landlock_reading_a_database_and_the_lock_of_uv_are_no_writes(make_workplace):
    def agent():
        print(*sqlite3.connect("read.db").execute("select * from t"))
        with contextlib.suppress(sqlite3.Error):
            sqlite3.connect("python.db").executescript("delete from t")
        subprocess.run(["uv", "-c", "true > .venv/.lock; true > .venv/.tmpAb; true > .venv/package"], executable="sh")

    workplace = make_workplace(prefix=machines.WITHOUT_NAMESPACES)
    workplace.put(workplace.cwd / ".venv/pyvenv.cfg", "")
    for name in ("read.db", "python.db"):
        with contextlib.closing(sqlite3.connect(workplace.cwd / name)) as database:
            database.executescript("create table t (x); insert into t values (1)")
    command = workplace.command(agent)
    before = workplace.disk()

    assert workplace.replay(command, code=DIVERGED).lines == ["(1,)"]

    assert workplace.disk() == before
    assert workplace.files() == {"cwd/python.db": "refused: changed", "cwd/.venv/package": "refused: created"}
