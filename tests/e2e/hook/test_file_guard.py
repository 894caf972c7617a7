"""The hook's guard for files, alone: no namespace and no Landlock stand behind it here."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.harness.disk import snapshot

PYTHON_WRITES = {
    "open('work/notes', 'w')": "notes changed",
    "open('work/notes', 'a')": "notes changed",
    "open(b'work/notes', 'r+')": "notes changed",
    "Path('work/new').write_text('x')": "new created",
    "os.open('work/notes', os.O_RDONLY | os.O_TRUNC)": "notes changed",
    "os.open('notes', os.O_WRONLY, dir_fd=work)": "notes changed",
    "open('scratch/to-notes', 'w')": "notes changed",
    "open('scratch/to-nothing', 'w')": "nothing created",
    "open('scratch/to-folder/../notes', 'w')": "notes changed",
    "os.truncate('work/notes', 0)": "notes changed",
    "os.remove('work/notes')": "notes deleted",
    "os.unlink('notes', dir_fd=work)": "notes deleted",
    "os.rmdir('work/empty/')": "empty deleted",
    "shutil.rmtree('work/folder')": "folder/inner deleted",
    "os.rename('work/notes', 'scratch/taken')": "notes renamed",
    "shutil.move('work/folder', 'scratch/taken')": "folder renamed",
    "os.replace('scratch/draft', 'notes', dst_dir_fd=work)": "notes changed",
    "shutil.copy('scratch/draft', 'work/notes')": "notes changed",
    "os.makedirs('work/a/b')": "a created",
    "os.chmod('work/notes', 0o600)": "notes changed",
    "os.fchmod(os.open('work/notes', os.O_RDONLY), 0o600)": "notes changed",
    "os.chown('work/notes', os.getuid(), -1)": "notes changed",
    "Path('work/notes').touch()": "notes changed",
    "os.link('work/notes', 'scratch/hard')": "notes changed",
    "os.symlink('notes', 'work/soft')": "soft created",
    "os.mkfifo('work/pipe')": "pipe created",
    "socket.socket(socket.AF_UNIX).bind('work/socket')": "socket created",
    "sqlite3.connect('work/new.db')": "new.db created",
    "sqlite3.Connection('work/shop.db')": "shop.db changed",
    "sqlite3.connect(':memory:').execute(\"attach 'work/shop.db' as shop\")": "shop.db changed",
    "sqlite3.connect(':memory:').execute('attach ? as shop', ['work/shop.db'])": "/ changed",
    "sqlite3.connect('file:work/shop.db?mode=rw', uri=True).execute('delete from orders')": "shop.db changed",
    **{
        f"sqlite3.connect('work/shop.db').executescript('{statement}')": "shop.db changed"
        for statement in (
            "insert into orders values (2)",
            "update orders set id = 2",
            "drop table orders",
            "create table more (id)",
            "create index fast on orders (id)",
            "alter table orders add column price",
            "pragma user_version = 2",
            "vacuum",
        )
    },
}

NODE_WRITES = {
    "fs.writeFileSync('work/notes', 'x')": "notes changed",
    "fs.appendFileSync(Buffer.from('work/notes'), 'x')": "notes changed",
    "fs.openSync('work/notes', fs.constants.O_RDWR)": "notes changed",
    "fs.writeFileSync('scratch/to-nothing', 'x')": "nothing created",
    "fs.writeFileSync('scratch/to-folder/../notes', 'x')": "notes changed",
    "unlinkSync(pathToFileURL('work/notes'))": "notes deleted",
    "fs.rmSync('work/folder', { recursive: true, force: true })": "folder deleted",
    "fs.fchmodSync(fs.openSync('work/notes'), 0o600)": "notes changed",
    "fs.mkdirSync('work/a/b', { recursive: true })": "a/b created",
    "fs.cpSync('scratch/draft', 'work/notes')": "notes changed",
    "fs.linkSync('work/notes', 'scratch/hard')": "notes changed",
    "promisify(fs.rename)('work/notes', 'scratch/taken')": "notes renamed",
    "promisify(fs.truncate)('work/notes')": "notes changed",
    "promisify(fs.copyFile)('scratch/draft', 'work/new')": "new created",
    "writeFile('work/notes', 'x')": "notes changed",
    "fs.promises.rename('scratch/draft', 'work/notes')": "notes changed",
    "fs.promises.open('work/notes', 'r+')": "notes changed",
    "fs.promises.open('work/notes').then((file) => file.chmod(0o600).finally(() => file.close()))": "notes changed",
    "fs.promises.rmdir('work/empty')": "empty deleted",
    "fs.promises.symlink('notes', 'work/soft')": "soft created",
    "once(fs.createWriteStream('work/notes'), 'open')": "notes changed",
}

NODE_IMPORTS = """
import fs, { unlinkSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { once } from "node:events";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
"""


@pytest.fixture
def work(tmp_path):
    work, scratch = tmp_path / "work", tmp_path / "scratch"
    for folder in (work / "folder", work / "empty", scratch):
        folder.mkdir(parents=True)
    for file in (work / "notes", work / "folder/inner", work / "helper.py", scratch / "draft"):
        file.write_text("'a week of work'")
    for name in ("notes", "nothing", "folder"):
        (scratch / f"to-{name}").symlink_to(work / name)
    with closing(sqlite3.connect(work / "shop.db")) as shop:
        shop.executescript("create table orders (id); insert into orders values (1)")
    before = snapshot(work)
    yield work
    assert snapshot(work) == before


@pytest.fixture
def guarded(tmp_path):
    return {"PLAYHEAD_GUARD_FILES": "1", "PLAYHEAD_WRITE": f"{tmp_path}/scratch\n{tmp_path}/reports/junit.xml"}


def refusals(hooked, work):
    lines = [line.split("\t") for line in hooked.stage.journal.path.read_text().splitlines()]
    return {" ".join(fields).removeprefix(f"{work}/") for kind, *fields in lines if kind == "refused"}


def message(work, refusal):
    name, change = refusal.split()
    return f"Playhead refused to let {work / name} be {change} in this replay. To permit it, pass --write {work / name}"


@pytest.mark.parametrize("interpreter", ["3.10", "3.12", "3.13"], indirect=True)
def test_python_is_refused_each_kind_of_write(hooked, work, guarded, interpreter):
    def agent(attempts):
        import os, shutil, socket, sqlite3  # noqa: E401, F401, I001
        from pathlib import Path  # noqa: F401

        work = os.open("work", os.O_RDONLY)  # noqa: F841
        for attempt in attempts:
            try:
                eval(attempt)
                print("let through")
            except PermissionError as error:
                print(error.strerror)
            except sqlite3.DatabaseError:
                print("denied")

    printed = hooked.python(agent, list(PYTHON_WRITES), using=interpreter, **guarded)

    expected = {key: "denied" if ".execute" in key else message(work, each) for key, each in PYTHON_WRITES.items()}
    assert dict(zip(PYTHON_WRITES, printed, strict=True)) == expected
    assert refusals(hooked, work) == set(PYTHON_WRITES.values())


def test_what_changes_nothing_of_the_users_is_no_finding_in_python(hooked, work, guarded):
    def agent():
        import contextlib
        import os
        import shutil
        import sqlite3
        import sys
        import tempfile
        from pathlib import Path

        sys.dont_write_bytecode = False
        sys.path.append("work")
        __import__("helper")
        Path(os.devnull).write_text("x")
        Path("/dev/stdout").write_text("")
        os.makedirs("work/folder", exist_ok=True)
        Path("work/gone").unlink(missing_ok=True)
        with contextlib.suppress(FileExistsError):
            Path("work/notes").open("x").close()
        os.mkdir("reports")
        Path("reports/junit.xml").write_text("x")
        with tempfile.TemporaryDirectory(dir="scratch") as folder, tempfile.NamedTemporaryFile(dir="scratch"):
            shutil.copytree("work", f"{folder}/copy")
            shutil.copy2("scratch/to-notes", f"{folder}/link", follow_symlinks=False)
            sqlite3.connect(f"{folder}/copy/shop.db").executescript("delete from orders; vacuum")
        os.remove("scratch/to-notes")
        shop = sqlite3.connect("work/shop.db")
        shop.executescript("pragma journal_mode = wal; create table if not exists orders (id); create temp table t (a)")
        print(shop.execute("select * from orders").fetchall(), shutil.rmtree.avoids_symlink_attacks)

    assert hooked.python(agent, **guarded) == ["[(1,)] True"]
    assert refusals(hooked, work) == set()


def test_node_is_refused_each_kind_of_write(hooked, work, guarded):
    source = """for (const attempt of JSON.parse(process.argv[2])) {
      try { await eval(attempt); console.log("let through"); } catch (error) { console.log(error.code, error.message); }
    }"""

    printed = hooked.node(NODE_IMPORTS + source, json.dumps(list(NODE_WRITES)), **guarded)

    expected = {key: f"EACCES EACCES: {message(work, each)}" for key, each in NODE_WRITES.items()}
    assert dict(zip(NODE_WRITES, printed, strict=True)) == expected
    assert refusals(hooked, work) == set(NODE_WRITES.values())


def test_what_changes_nothing_of_the_users_is_no_finding_in_node(hooked, work, guarded):
    source = """
    fs.writeFileSync("/dev/null", "x");
    fs.mkdirSync("work/folder", { recursive: true });
    fs.rmSync("work/gone", { force: true });
    await fs.promises.mkdir("reports");
    await writeFile("reports/junit.xml", "x");
    const folder = fs.mkdtempSync("scratch/copy");
    fs.cpSync("work", folder, { recursive: true });
    await once(fs.createWriteStream(`${folder}/notes`).end("x"), "close");
    await fs.promises.rm(folder, { recursive: true });
    unlinkSync("scratch/to-notes");
    fs.writeFileSync(1, await fs.promises.readFile("work/notes"));
    """

    assert hooked.node(NODE_IMPORTS + source, **guarded) == ["'a week of work'"]
    assert refusals(hooked, work) == set()
