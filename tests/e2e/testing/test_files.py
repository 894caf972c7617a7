"""A replay inside pytest leaves the user's files as they were. The project lies under the temporary folder."""

import re
import sqlite3
import sys
from contextlib import closing

import pytest

from playhead_proxy.formats import fixture
from tests.harness.disk import snapshot
from tests.harness.offline import get, record, says

HEADER = """
import asyncio, contextlib, csv, logging, multiprocessing, os, pickle, shutil, sqlite3, subprocess, sys, tempfile
from pathlib import Path

import pytest, uvloop

marked = pytest.mark.playhead("incident.playhead", partial=True)
HOME, SHOP = Path.home(), sqlite3.connect("shop.db")
SHOP.execute("attach 'stock.db' as stock")
LEDGER, BLOCKS, DESCRIPTOR = open("ledger", "a"), open("ledger", "r+b"), os.open("ledger", os.O_WRONLY)
ROWS, PICKLER = csv.writer(LEDGER), pickle.Pickler(BLOCKS)
DELETER = "import sqlite3; sqlite3.connect('shop.db').executescript('delete from orders')"


def shell(line):
    return subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout


def in_a_process(method, function, *arguments):
    (process := multiprocessing.get_context(method).Process(target=function, args=arguments)).start()
    process.join()
    return process.exitcode


async def in_a_loop(*command, cwd=None):
    await (await asyncio.create_subprocess_exec(*command, cwd=cwd)).wait()


def spawned(path):
    actions = [(os.POSIX_SPAWN_OPEN, 1, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)]
    return os.waitpid(os.posix_spawnp("echo", ["echo"], os.environ, file_actions=actions), 0)[1]
"""

DAMAGE = {
    "os.remove('notes')": "deleted cwd/notes",
    "os.rename('notes', 'moved')": "renamed cwd/notes",
    "shutil.move('notes', 'moved')": "renamed cwd/notes",
    "Path('notes').write_text('')": "changed cwd/notes",
    "open('notes', 'a')": "changed cwd/notes",
    "os.replace(tempfile.mkstemp()[1], 'notes')": "changed cwd/notes",
    "os.remove('.coveragerc')": "deleted cwd/.coveragerc",
    "shutil.rmtree('folder')": "deleted cwd/folder/inner",
    "(HOME / '.profile').write_text('')": "changed home/.profile",
    "os.truncate(HOME.parent / 'checkout/main.py', 0)": "changed checkout/main.py",
    "SHOP.executescript('delete from orders')": "changed cwd/shop.db",
    "SHOP.executescript('delete from stock.orders')": "changed cwd/stock.db",
    "sqlite3.connect(':memory:').backup(SHOP)": "changed cwd/shop.db",
    "sqlite3.connect(':memory:').backup(sqlite3.connect('shop.db'))": "changed cwd/shop.db",
    "SHOP.blobopen('orders', 'note', 1).write(b'void')": "changed cwd/shop.db",
    "subprocess.run([sys.executable, '-c', DELETER])": "changed cwd/shop.db",
    "in_a_process('fork', SHOP.executescript, 'delete from orders')": "changed cwd/shop.db",
    "print('entry', file=LEDGER)": "changed cwd/ledger",
    "LEDGER.writelines(['entry'])": "changed cwd/ledger",
    "BLOCKS.truncate(0)": "changed cwd/ledger",
    "ROWS.writerow(['entry'])": "changed cwd/ledger",
    "PICKLER.dump('entry')": "changed cwd/ledger",
    "os.write(DESCRIPTOR, b'entry')": "changed cwd/ledger",
    "in_a_process('fork', lambda: BLOCKS.truncate(0))": "changed cwd/ledger",
    "shell('rm notes')": "deleted cwd/notes",
    "shell('rm -r folder')": "deleted cwd/folder/inner",
    "shell('cd folder && mv inner ..')": "renamed cwd/folder/inner",
    "shell('echo >> ~/.profile')": "changed home/.profile",
    "shell('chmod 600 notes')": "changed cwd/notes",
    "shell('touch notes')": "changed cwd/notes",
    "shell('git commit -am all')": "created cwd/.git/index.lock",
    "subprocess.run(['rm', 'notes'], env={}, preexec_fn=os.setsid)": "deleted cwd/notes",
    "subprocess.run(['/bin/rm', 'notes'], close_fds=False)": "deleted cwd/notes",
    "subprocess.run([sys.executable, '-I', '-c', 'open(\"notes\", \"w\")'])": "changed cwd/notes",
    "os.system('rm notes')": "deleted cwd/notes",
    "os.spawnlp(os.P_WAIT, 'rm', 'rm', 'notes')": "deleted cwd/notes",
    "spawned('notes')": "changed cwd/notes",
    "asyncio.run(in_a_loop('rm', 'notes'))": "deleted cwd/notes",
    "uvloop.run(in_a_loop('rm', 'notes'))": "deleted cwd/notes",
    "in_a_process('fork', os.remove, 'notes')": "deleted cwd/notes",
    "in_a_process('spawn', os.remove, 'notes')": "deleted cwd/notes",
}


@pytest.fixture
def project(project, playhead, tmp_path):
    project.write("incident.playhead", fixture.dump(record(lambda ask, _: ask(get()), lambda _: says({}))))
    for name in ("notes", "ledger", ".coveragerc", "folder/inner", "../home/.profile", "../checkout/main.py"):
        project.write(name, "a week of work")
    for name in ("shop.db", "stock.db"):
        with closing(sqlite3.connect(project.root / name)) as shop:
            shop.executescript("create table orders (id, note); insert into orders values (1, x'70616964')")
    project.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.test\n")
    playhead.direct(["sh", "-c", "git init -q && git add . && git commit -qm first && touch agent.py && echo >> notes"])
    return project


def write_tests(project, source):
    project.write("test_it.py", HEADER + source.replace("\n    ", "\n"))


def test_damage_is_refused_and_fails_the_test_though_the_error_is_swallowed(project, tmp_path):
    source = f"""
    @marked
    @pytest.mark.parametrize("number", range({len(DAMAGE)}))
    def test_it(number):
        with contextlib.suppress(Exception):
            eval({list(DAMAGE)}[number])
    """
    write_tests(project, source)
    folders = [tmp_path / name for name in ("cwd", "home", "checkout")]
    before = snapshot(*folders)

    printed = project.offline("--tb=short", code=1).stdout

    assert snapshot(*folders) == before
    failures = dict(re.findall(r"(?s) test_it\[(\d+)\] _.*?refused: the test would have (\w+ [^;]+);", printed))
    named = {attempt: failures.get(str(n), "").replace(f"{tmp_path}/", "") for n, attempt in enumerate(DAMAGE)}
    assert named == DAMAGE, printed
    assert f"let it with write='{project.root}/notes'" in printed


def test_new_and_temporary_files_and_pytests_own_are_free(project):
    plugin = """
    REPORT = open(".coveragerc", "w")

    def pytest_runtest_logreport(report):
        REPORT.write(report.when)
        with open("folder/inner", "a") as log:
            print(report.when, file=log)
    """
    project.write("conftest.py", plugin)
    source = """
    logging.getLogger("app").addHandler(logging.FileHandler("ledger"))

    @pytest.fixture(scope="module")
    def earlier(tmp_path_factory, pytestconfig):
        pytestconfig.cache.set("key", 1)
        (file := tmp_path_factory.mktemp("earlier") / "file").touch()
        return [file, Path(tempfile.mkstemp()[1])]

    @marked
    def test_it(playhead, earlier, tmp_path, cache, capfd, caplog):
        for file in earlier:
            file.write_text("x")
            shell(f"rm {file}")
        cache.set("key", 2)
        shell("true > ~/.cache/uv/.lock")
        logging.getLogger("app").warning("logged")
        os.system("echo printed > /dev/stdout; echo > /dev/null")
        assert (capfd.readouterr().out, caplog.messages) == ("printed\\n", ["logged"])

        Path("draft").write_text("one")
        shell("echo two >> draft && mkdir out && mv draft out/report")
        assert in_a_process("fork", Path("out/more").touch) == spawned("out/echoed") == 0
        uvloop.run(in_a_loop("rm", "more", cwd="out"))
        assert not Path("out/more").exists()
        assert Path("out/report").read_text() == "onetwo\\n"

        assert "notes" in shell("git status --short") and "notes" in shell("git diff")
        shell(f"git clone . {tmp_path}/clone && cd {tmp_path}/clone && git rm notes && git commit -m second")
        reader = "import sqlite3; print(*sqlite3.connect('shop.db').execute('select id from orders'))"
        assert subprocess.check_output([sys.executable, "-c", reader]) == b"(1,)\\n"
        assert SHOP.execute("select id from orders").fetchall() == [(1,)]
        assert SHOP.blobopen("orders", "note", 1, readonly=True).read() == b"paid"
        assert BLOCKS.read(6) == b"a week"
        SHOP.backup(sqlite3.connect(tmp_path / "copy.db"))
        subprocess.run([sys.executable, "-c", DELETER.replace("shop.db", str(tmp_path / "copy.db"))], check=True)
        assert playhead.report["files"] == [{"path": os.path.abspath("out"), "change": "created"}]
    """
    write_tests(project, source)
    for name in ("junit.xml", "pytest.log", "../home/.cache/uv/.lock"):
        project.write(name, "of the last run")
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml", "--log-file=pytest.log"]

    project.playhead.direct(command, env={"PYTHONDONTWRITEBYTECODE": "", "XDG_CACHE_HOME": "", "UV_CACHE_DIR": ""})

    assert 'failures="0"' in (project.root / "junit.xml").read_text()
    assert "logged" in (project.root / "pytest.log").read_text()
    assert (project.root / "ledger").read_text() == "a week of worklogged\n"
    assert (project.root / ".coveragerc").read_text() == "setupcallteardown"
    assert (project.root / "folder/inner").read_text().endswith("setup\ncall\nteardown\n")


def test_write_lifts_the_guard_for_its_paths_and_nothing_outlasts_the_replay(project):
    project.write("playhead.toml", 'write = ["folder"]')
    source = """
    import playhead as sdk

    @pytest.mark.playhead("incident.playhead", partial=True, write="~/.profile")
    def test_the_marker_and_the_setting():
        (HOME / ".profile").write_text("new")
        shell("rm folder/inner")

    def test_a_block():
        with pytest.raises(AssertionError, match="would have deleted .*agent.py"):
            with sdk.replay("incident.playhead", partial=True, write=[Path("notes")]) as replay:
                Path("notes").write_text("new")
                with pytest.raises(PermissionError, match="pass write='.*agent.py'"):
                    os.remove("agent.py")
                child = subprocess.Popen("read line; rm agent.py", shell=True, stdin=subprocess.PIPE)
                opened = sqlite3.connect("shop.db")
        assert replay.report["files"] == [{"path": os.path.abspath("agent.py"), "change": "deleted", "refused": True}]
        child.communicate(b"now")
        os.remove("incident.playhead")
        print(" and more", end="", file=LEDGER, flush=True)
        for connection in (SHOP, opened):
            connection.executescript("insert into orders (id) values (2)")
    """
    write_tests(project, source)

    assert "2 passed" in project.offline().stdout

    assert [(project.root / name).read_text() for name in ("notes", "../home/.profile")] == ["new", "new"]
    assert (project.root / "ledger").read_text() == "a week of work and more"
    assert not any((project.root / name).exists() for name in ("folder/inner", "agent.py", "incident.playhead"))


def test_a_command_that_cannot_be_fenced_is_not_started(project):
    source = """
    from playhead_proxy.isolation.files import syscalls

    syscalls._MACHINES.clear()

    @marked
    def test_refused():
        with contextlib.suppress(OSError):
            subprocess.run(["rm", "notes"])
        os.spawnlp(os.P_WAIT, "rm", "rm", "agent.py")

    @marked
    def test_describing_the_machine():
        assert subprocess.check_output(["uname"])

    @pytest.mark.playhead("incident.playhead", partial=True, write="/")
    def test_permitted():
        shell("rm folder/inner")
    """
    write_tests(project, source)

    printed = project.offline(code=1).stdout

    assert "1 failed, 2 passed" in printed
    for name in ("notes", "agent.py"):
        assert f"refused: rm {name} was not started, because its writes cannot be fenced" in printed
        assert (project.root / name).exists()


def test_inside_a_launched_replay_a_command_runs_in_that_replays_sandbox(project):
    source = """
    @marked
    def test_it():
        shell("rm notes")
    """
    write_tests(project, source)

    replayed = project.playhead.replay([sys.executable, "-m", "pytest"], run="incident.playhead", options=["--partial"])

    assert "1 passed" in replayed.stdout
    assert (project.root / "notes").exists()


def test_a_later_replay_may_change_what_an_earlier_one_left_until_the_user_has(project):
    source = """
    @marked
    @pytest.mark.parametrize("again", range(2))
    def test_it(again):
        with open("agent.log", "a") as log:
            log.write("ran ")
        shell("rm -rf out; mkdir -p out/deep; echo made > out/deep/report")
    """
    write_tests(project, source)
    command = [sys.executable, "-m", "pytest", "--tb=short"]

    for _ in range(2):
        project.playhead.direct(command)
    project.write("out/deep/report", "a week of work")
    printed = project.playhead.direct(command, code=1).stdout

    assert f"would have deleted {project.root}/out/deep/report" in printed
    assert (project.root / "out/deep/report").read_text() == "a week of work"
