"""The file sandbox: an agent's writes work as they did, and none reaches the disk."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from playhead_proxy.formats import fixture
from playhead_proxy.model import Note
from playhead_proxy.store import Store
from tests.e2e.isolation import machines
from tests.e2e.isolation.enclosed import attempt
from tests.harness.playhead import DIVERGED, FAILED
from tests.harness.process import eventually

only_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set this up")


def wreck(checkout, shared_memory):
    """Prints all that it can see of its own work."""
    home, temporary = Path.home(), Path(tempfile.gettempdir())
    shutil.rmtree(Path(checkout, "lib"))
    os.remove("week.txt")
    Path("notes.txt").write_text("overwritten")
    os.rename("old.txt", "new.txt")
    os.rename("src", "source")
    os.rename("docs", home / "docs")
    shutil.rmtree("build")
    os.mkdir("build")
    (temporary / "draft").write_text("drafted")
    os.replace(temporary / "draft", home / ".config/agent/state")
    os.link("new.txt", home / "linked")
    Path("link/main.py").write_text("edited through a link")
    Path(checkout, "new\nline \udcff").write_text("odd")
    Path(shared_memory).write_text("shared")
    multiprocessing.Lock()
    with sqlite3.connect("memory.db") as database:
        database.executescript("pragma journal_mode = wal; create table t (x); insert into t values (1)")
    database.close()
    subprocess.run("git add -A && git commit -qm second && git log --format=%s && git ls-files", shell=True, check=True)
    for source, target in (("source", home / ".config"), ("missing", "there"), ("new.txt", "source")):
        try:
            os.rename(source, target)
        except OSError as error:
            print(errno.errorcode[error.errno])
    for folder in (home, Path(checkout), Path("source"), Path("build")):
        print(ascii([(str(path), path.is_file() and path.read_text()) for path in sorted(folder.rglob("*"))]))
    print(Path(shared_memory).read_text())


def test_an_agent_that_wrecks_its_files_replays_as_it_ran_and_leaves_the_disk_as_it_was(workplace):
    shared = Path("/dev/shm", workplace.root.name)
    command = workplace.command(wreck, str(workplace.checkout), str(shared))
    before = workplace.disk()

    replayed = workplace.replay(command)

    assert workplace.disk() == before
    assert not shared.exists()
    checkout = workplace.checkout.relative_to(workplace.root)
    assert {path: change for path, change in workplace.files().items() if "/.git/" not in path} == {
        str(shared): "created",
        "cwd/build/x/y.o": "deleted",
        "cwd/docs/d.md": "deleted",
        "cwd/memory.db": "created",
        "cwd/new.txt": "created",
        "cwd/notes.txt": "changed",
        "cwd/old.txt": "deleted",
        "cwd/source/a.py": "created",
        "cwd/source/deep/b.py": "created",
        "cwd/src/a.py": "deleted",
        "cwd/src/deep/b.py": "deleted",
        "cwd/week.txt": "deleted",
        "home/.config/agent/state": "changed",
        "home/docs/d.md": "created",
        "home/linked": "created",
        f"{checkout}/lib/util.py": "deleted",
        f"{checkout}/main.py": "changed",
        f"{checkout}/new\nline \udcff": "created",
    }
    assert "files: sandbox" in replayed.stderr
    assert "discarded: the agent deleted build/x/y.o, docs/d.md, old.txt" in replayed.stderr
    assert "discarded: the agent's changes to .git\n" in replayed.stderr
    try:
        assert replayed.stdout == workplace.direct(command).stdout
    finally:
        shared.unlink(missing_ok=True)
    assert workplace.disk() != before


@pytest.mark.parametrize("user", ["as-we-are", "real-user"])
def test_isolation_guard_gives_up_the_network_namespace_and_keeps_the_sandbox(make_workplace, user):
    workplace = make_workplace(user)
    before = workplace.disk()

    replayed = workplace.replay(workplace.command("rm week.txt; readlink /proc/self/ns/net"), "--isolation", "guard")

    assert replayed.lines == [os.readlink("/proc/self/ns/net")]
    assert (workplace.disk(), workplace.files()) == (before, {"cwd/week.txt": "deleted"})


def test_the_paths_given_to_write_are_really_written_however_the_agent_goes_about_it(workplace):
    script = """
        echo more >> notes.txt
        echo new > draft; mv draft old.txt
        rm week.txt
        mkdir -p reports/unit; echo xml > reports/unit/junit.xml; echo lost > reports/other
        mkdir html; echo page > html/index
        rm -r build; mkdir build; echo fresh > build/z
        echo moved > ~/draft; node -e 'fs.renameSync(process.env.HOME + "/draft", "docs/moved")'
        echo edited > link/main.py
    """
    paths = [
        "notes.txt",
        "old.txt",
        "week.txt",
        "reports/unit/junit.xml",
        "html",
        "build",
        "docs",
        "link/main.py",
        "no",
    ]

    workplace.replay(workplace.command(script), *(f"--write={path}" for path in paths))

    expected = {
        "notes.txt": "notes.txtmore\n",
        "old.txt": "new\n",
        "reports/unit/junit.xml": "xml\n",
        "html/index": "page\n",
        "build/z": "fresh\n",
        "docs/moved": "moved\n",
        "link/main.py": "edited\n",
    }
    assert {name: (workplace.cwd / name).read_text() for name in expected} == expected
    assert [name for name in ("week.txt", "build/x", "reports/other", "no") if (workplace.cwd / name).exists()] == []
    assert workplace.files() == {"cwd/reports/other": "created"}


def test_a_writable_folder_from_the_settings_is_written_while_the_agent_runs(namespaces, playhead):
    (playhead.cwd / "logs").mkdir()
    (playhead.cwd / "playhead.toml").write_text('write = ["logs"]')
    playhead.record(["true"])

    replay = playhead.start("replay", "last", "--", "sh", "-c", "touch logs/early discarded; read line")

    eventually((playhead.cwd / "logs/early").exists)
    assert replay.finish("\n").code == 0
    assert not (playhead.cwd / "discarded").exists()


def test_a_write_that_fails_outside_fails_alike_inside(workplace):
    def agent(home):
        pairs = [("old.txt", "nowhere/"), (".", "../x"), ("src", "src/deep/in"), ("src", "old.txt"), ("src", home)]
        calls = [
            *((os.rename, *pair) for pair in pairs),
            (os.link, "old.txt", f"{home}/.gitconfig"),
            (os.rmdir, "docs"),
        ]
        for function, *paths in [*calls, (os.unlink, "docs"), (os.mkdir, "docs"), (os.link, "src", f"{home}/src")]:
            try:
                function(*paths)
            except OSError as error:
                print(function.__name__, paths, errno.errorcode[error.errno])

    command = workplace.command(agent, str(workplace.home))

    replayed = workplace.replay(command, "--write", "docs")

    assert len(replayed.lines) == 10
    assert replayed.lines == workplace.direct(command).lines


def test_another_programs_socket_cannot_be_reached_through_the_layer(make_workplace):
    def agent(path):
        input()
        attempt(path)

    workplace = make_workplace()
    path = str(workplace.home / "late.sock")
    replay = workplace.playhead.start("replay", "last", "--", *workplace.command(agent, path))
    replay.expect("isolation")

    with socket.create_server(path, family=socket.AF_UNIX):
        assert replay.finish("\n").lines == ["ConnectionRefusedError"]


def test_what_the_user_does_to_the_disk_meanwhile_is_neither_undone_nor_taken_for_the_agents(make_workplace):
    workplace = make_workplace()
    report = ["--report", str(workplace.out / "report.json")]
    agent = ["sh", "-c", "touch src/made ../out/started; read line"]
    replay = workplace.playhead.start("replay", "last", *report, "--write=../out", "--write=notes.txt", "--", *agent)
    eventually((workplace.out / "started").exists)

    (workplace.cwd / "old.txt").replace(workplace.cwd / "notes.txt")
    (workplace.cwd / "src/a.py").write_text("edited")

    assert replay.finish("\n").code == 0
    assert (workplace.cwd / "notes.txt").read_text() == "old.txt"
    assert workplace.files() == {"cwd/src/made": "created"}


def test_a_fixture_cannot_make_a_path_writable(make_workplace):
    workplace = make_workplace()
    with Store.open(workplace.playhead.store) as store:
        recording = store.load(workplace.playhead.runs()[0]["id"])
        asking = replace(recording, notes=[Note("rules", {"write": [str(workplace.cwd)]})])
        (workplace.out / "theirs.playhead").write_text("".join(fixture.dump(asking)))

    refused = workplace.playhead.replay(["rm", "week.txt"], run="../out/theirs.playhead")

    assert "discarded: the agent deleted week.txt" in refused.stderr
    assert (workplace.cwd / "week.txt").exists()


def test_a_live_boundary_is_sandboxed_too(namespaces, playhead):
    def agent():
        import playhead

        playhead.boundary(name="save")(lambda: Path("saved").write_text("text"))()

    playhead.record(agent)
    (playhead.cwd / "saved").unlink()

    assert "discarded: the agent created saved" in playhead.replay(agent, options=["--live", "save"]).stderr
    assert not (playhead.cwd / "saved").exists()


def test_the_layer_can_be_kept_and_checked_and_bytecode_is_no_change(make_workplace):
    workplace = make_workplace()
    script = (
        "mkdir -p __pycache__ ~/.cache; touch __pycache__/a.pyc ~/.cache/x old.txt; mv src lib; echo new > notes.txt"
    )
    kept, command = workplace.out / "kept", workplace.command(script)
    nothing_deleted = '!contains(files[].change, `"deleted"`)'

    replayed = workplace.replay(command, "--keep-files", kept, "--check", nothing_deleted, code=DIVERGED)

    saved = kept / workplace.cwd.relative_to("/")
    assert {str(path.relative_to(saved)): path.read_text() for path in saved.rglob("*") if path.is_file()} == {
        "lib/a.py": "src/a.py",
        "lib/deep/b.py": "src/deep/b.py",
        "notes.txt": "new\n",
    }
    assert {"path": f"{workplace.cwd}/src/a.py", "change": "deleted"} in json.loads(
        (kept / "playhead-files.json").read_text()
    )
    assert f"check failed: {nothing_deleted} is false" in replayed.stderr
    assert "cache" not in replayed.stderr
    assert "is not empty" in workplace.replay(command, "--keep-files", kept, code=FAILED).stderr


@pytest.mark.parametrize("user", ["as-we-are", "real-user"])
def test_redirected_output_and_an_allowed_socket_still_lead_outside(make_workplace, user):
    def agent(path):
        attempt(path)
        subprocess.run("echo reopened >> /dev/stdout; echo nothing > /dev/null", shell=True, check=True)
        os.openpty()

    workplace = make_workplace(user, ["sh", "-c", 'exec "$@" >> log', "sh"])
    path = workplace.home / "db.sock"
    with socket.create_server(str(path), family=socket.AF_UNIX) as server:
        path.chmod(0o777)
        threading.Thread(target=lambda: server.accept()[0].sendall(b"greeted"), daemon=True).start()
        workplace.replay(workplace.command(agent, str(path)), "--allow", path)

    assert (workplace.cwd / "log").read_text() == "greeted\nreopened\n"
    assert workplace.files() == {}


@only_root
def test_mounts_inside_the_working_folder_are_contained_too(workplace):
    volume, single = workplace.root / "srv/volume", workplace.root / "srv/single"
    workplace.put(volume / "data", "data")
    workplace.put(single, "single")
    (workplace.cwd / "a volume").mkdir()
    workplace.give(volume, single, workplace.cwd)
    mounts = f"mount --bind {volume} 'a volume'; mount --bind {single} old.txt; mount --bind -o ro build build"
    script = """
        cat a*/data old.txt; rm a*/data week.txt; echo new | tee old.txt notes.txt > made
        rmdir src || mv -T docs src || echo not empty
        rm -r docs; node -e 'fs.renameSync("src", "lib")'; touch build/x/new || echo read-only; ls . lib
    """
    before, command = workplace.disk(), workplace.command(script)

    replayed = workplace.replay(command, before=machines.after_mounting(mounts))

    assert workplace.disk() == before
    assert workplace.files() == {
        **dict.fromkeys(["cwd/a volume/data", "cwd/week.txt", "cwd/docs/d.md"], "deleted"),
        **dict.fromkeys(["cwd/src/a.py", "cwd/src/deep/b.py"], "deleted"),
        **dict.fromkeys(["cwd/old.txt", "cwd/notes.txt"], "changed"),
        **dict.fromkeys(["cwd/made", "cwd/lib/a.py", "cwd/lib/deep/b.py"], "created"),
    }
    workplace.prefix[:0] = machines.after_mounting(mounts)
    assert replayed.stdout == workplace.direct(command).stdout


@only_root
def test_a_folder_that_the_user_removes_meanwhile_is_not_taken_for_the_agents(make_workplace):
    """Beside a mount, an ordinary user's folders each have an overlay of their own."""
    workplace = make_workplace("real-user")
    mounted = machines.after_mounting("mount --bind docs docs")
    replay = [sys.executable, "-m", "playhead_proxy", "replay", "last", "--report", str(workplace.out / "report.json")]
    agent = ["sh", "-c", "touch made; echo started; read line"]
    running = workplace.playhead.spawn([*mounted, *workplace.prefix, *replay, "--", *agent])
    running.expect("started")

    shutil.rmtree(workplace.cwd / "build")

    assert running.finish("\n").code == 0
    assert workplace.files() == {"cwd/made": "created"}


@only_root
def test_an_ordinary_user_has_the_same_rights_to_the_files_of_others_as_outside(make_workplace):
    workplace = make_workplace("real-user")
    far = workplace.root / "srv/team"
    for number in range(400):  # More than are looked at before the agent starts.
        (far / str(number % 20) / str(number) / "deeper").mkdir(parents=True)
    grouped, common, closed = far / "7/7/deeper/grouped", far / "9/9/deeper/common", far / "9/9/deeper/closed"
    for folder, mode, group in ((grouped, 0o770, machines.OTHER_GROUP), (common, 0o777, 0), (closed, 0o755, 0)):
        workplace.put(folder / "file", "theirs\n")
        for path in (folder, folder / "file"):
            os.chown(path, 0, group)
            path.chmod(mode)
    script = """
        for folder in "$1" "$2"; do (cd "$folder"; echo mine >> file; mv file moved; cat moved; mkdir new; ls); done
        touch "$3/new" || rm -f "$3/file" || echo denied
    """
    before, command = workplace.disk(), workplace.command(script, grouped, common, closed)

    replayed = workplace.replay(command)

    assert workplace.disk() == before
    assert replayed.lines == workplace.direct(command).lines == [*["theirs", "mine", "moved", "new"] * 2, "denied"]


def test_the_working_folder_may_be_the_root_and_a_write_may_be_large(workplace):
    script = 'pwd; cd "$1"; head -c 200000000 /dev/zero > large; wc -c < large; rm week.txt'
    before = workplace.disk()
    workplace.prefix += ["env", "-C", "/"]

    replayed = workplace.replay(workplace.command(script, workplace.cwd))

    assert replayed.lines == ["/", "200000000"]
    assert (workplace.disk(), workplace.files()) == (before, {"cwd/large": "created", "cwd/week.txt": "deleted"})


@only_root
@pytest.mark.parametrize("user", ["as-we-are", "real-user"])
def test_the_root_file_system_may_be_an_overlay_as_in_a_container(make_workplace, user, tmp_path):
    workplace = make_workplace(user)
    container = f"""
        cd {tmp_path}; mount -t tmpfs tmpfs .; cd {tmp_path}; mkdir upper work root
        mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
        for folder in /proc /dev {workplace.out}; do mount --rbind $folder root$folder; done
        cd root; pivot_root . .; umount -l .; cd {workplace.cwd}
        "$@"; cat week.txt; ls -d src; exit
    """
    command = workplace.command(
        "rm -r week.txt build; mkdir build; node -e 'fs.renameSync(`src`, `lib`)'; ls lib build"
    )

    replayed = workplace.replay(command, before=machines.after_mounting(container))

    assert replayed.lines == ["build:", "", "lib:", "a.py", "deep", "week.txtsrc"]
    assert workplace.files()["cwd/week.txt"] == "deleted"


@only_root
def test_a_write_to_a_mount_that_takes_no_overlay_is_refused_and_named(make_workplace, tmp_path):
    workplace = make_workplace()
    # The kernel stacks file systems no more than two deep.
    stacked = f"""
        mount -t tmpfs tmpfs {tmp_path}
        for n in 1 2; do
            mkdir {tmp_path}/upper$n {tmp_path}/work$n
            mount -t overlay overlay -o lowerdir=docs,upperdir={tmp_path}/upper$n,workdir={tmp_path}/work$n docs
        done
    """
    command = workplace.command("rm docs/d.md week.txt || cat docs/d.md")

    replayed = workplace.replay(command, before=machines.after_mounting(stacked), code=DIVERGED)

    assert replayed.lines == ["docs/d.md"]
    assert workplace.files() == {"cwd/week.txt": "deleted", "cwd/docs/d.md": "refused: deleted"}


def test_the_doctors_replays_leave_only_what_its_live_run_wrote(namespaces, playhead):
    playhead.cli("doctor", "--", "sh", "-c", "echo ran >> log", code=1)

    assert (playhead.cwd / "log").read_text() == "ran\n"


def test_a_rename_between_top_level_folders_works_exactly_where_it_does_outside(workplace):
    def agent(far):
        for source, target in (("src", f"{far}/src"), (f"{far}/theirs", "notes.txt")):
            try:
                os.rename(source, target)
            except OSError as error:
                print(errno.errorcode[error.errno])
        print(sorted(map(str, Path(far).rglob("*"))), Path("notes.txt").read_text(), os.path.exists("src"))

    with tempfile.TemporaryDirectory(dir="/var/tmp") as far:
        workplace.put(Path(far, "theirs"), "from afar")
        workplace.give(Path(far))
        command = workplace.command(agent, far)

        replayed = workplace.replay(command)

        assert os.listdir(far) == ["theirs"]
        assert replayed.lines == workplace.direct(command).lines


def test_what_others_put_in_a_new_writable_folder_meanwhile_stays(make_workplace):
    workplace = make_workplace()
    agent = ["sh", "-c", "mkdir reports; touch reports/first ../out/started; read line"]
    replay = workplace.playhead.start("replay", "last", "--write=../out", "--write=reports", "--", *agent)
    eventually((workplace.out / "started").exists)

    workplace.replay(workplace.command("mkdir reports; touch reports/second"), "--write=reports")
    workplace.put(workplace.cwd / "reports/mine", "a week of work")

    assert replay.finish("\n").code == 0
    assert sorted(os.listdir(workplace.cwd / "reports")) == ["first", "mine", "second"]


@only_root
def test_a_link_that_the_agent_leaves_at_a_writable_path_deletes_nothing(make_workplace):
    workplace = make_workplace()
    workplace.put(workplace.cwd / "docs/y.o", "a week of work")
    before = workplace.disk()
    command = workplace.command("mv build old; mkdir build; ln -s ../docs build/x")

    replayed = workplace.replay(command, "--write=build/x", code=FAILED)

    assert f"cannot write {workplace.cwd}/build/x" in replayed.stderr
    assert workplace.disk() == before


def test_a_writable_folder_that_the_agent_removes_is_gone(workplace):
    workplace.replay(workplace.command("rm -r build"), "--write=build")

    assert not (workplace.cwd / "build").exists()


@pytest.mark.parametrize("user", ["as-we-are", "real-user"])
def test_a_later_replay_removes_the_layer_of_one_that_was_killed(make_workplace, user):
    workplace = make_workplace(user)
    replay = [sys.executable, "-m", "playhead_proxy", "replay", "last", "--", "sh", "-c"]
    killed = workplace.playhead.spawn([*workplace.prefix, *replay, "mkdir -m 0 closed; echo started; read line"])
    killed.expect("started")
    if not (layers := list(workplace.tmp.glob("playhead-layer-*"))):
        pytest.skip("the temporary folder is in memory, so the layer is elsewhere")

    workplace.replay(["true"])
    assert list(workplace.tmp.glob("playhead-layer-*")) == layers

    killed.signal_group(signal.SIGKILL)
    killed.wait()
    workplace.replay(["true"])
    assert list(workplace.tmp.glob("playhead-layer-*")) == []


def test_files_that_the_agent_made_unreadable_are_listed_kept_and_written(workplace):
    script = """
        echo one > closed; echo two > result; mkdir -p box/inner; echo three > box/inner/file; echo four > src/new
        chmod 0 closed result box/inner/file box/inner box src
    """
    kept, before = workplace.out / "kept", workplace.disk()

    workplace.replay(workplace.command(script), "--keep-files", kept, "--write=result")

    created = dict.fromkeys(["cwd/closed", "cwd/box/inner/file", "cwd/src/new"], "created")
    assert workplace.files() == {**created, "cwd/src": "changed"}
    saved = kept / workplace.cwd.relative_to("/")
    for path, text in (
        (saved / "closed", "one"),
        (workplace.cwd / "result", "two"),
        (saved / "box/inner/file", "three"),
    ):
        assert path.stat().st_mode & 0o777 == 0
        path.chmod(0o600)
        assert path.read_text() == f"{text}\n"
    assert (saved / "src/new").read_text() == "four\n"
    (workplace.cwd / "result").unlink()
    assert workplace.disk() == before


def count_calls():
    """Prints how many functions Playhead calls, in all of its threads, for each file that an agent creates."""
    from contextlib import ExitStack
    from itertools import count

    from playhead_proxy.isolation.fences import Isolation, isolated

    def calls(files):
        counter = count()
        with ExitStack() as stack:
            threading.setprofile_all_threads(lambda frame, event, _: event in ("call", "c_call") and next(counter))
            fences = stack.enter_context(
                isolated(Isolation(), Path(stack.enter_context(tempfile.TemporaryDirectory())))
            )
            fences.start(["sh", "-c", f"for n in $(seq {files}); do : > $n; done"], os.environ).wait()
            assert len(fences.files.finish(None)) == files
        return next(counter)

    calls(1)
    print((calls(1001) - calls(1)) // 1000)


def test_a_new_file_costs_an_ordinary_user_little_work(make_workplace):
    """The sandbox is to add under 50 ms. Calls are counted, since time depends on the machine's load."""
    workplace = make_workplace("mapped-user")

    assert int(workplace.direct(workplace.command(count_calls)).stdout) < 60
