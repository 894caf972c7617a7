import subprocess
import sys
import time
from pathlib import Path

import pytest

from playhead_proxy.store import Store, compact, verify
from tests.e2e.store.conftest import PRELUDE
from tests.unit.store.samples import RUN, conversation, record, same, step


def test_no_write_is_lost_to_compactions_that_race_with_it(path, spawn):
    record(path, [])
    child = spawn("""
        import time
        for number in range(60):
            with Store.open(path) as store, Writer(store) as writer:
                writer.put_step(RUN.id, step(number)).result()
            time.sleep(0.005)
    """)
    outcomes = set()
    while child.poll() is None:
        outcomes.add(compact(path))
        time.sleep(0.002)

    assert (child.returncode, outcomes) == (0, {True, False})
    with Store.open(path) as store:
        assert same(store.load(RUN.id).steps, map(step, range(60)))


def test_a_compaction_that_is_killed_leaves_the_store_whole_and_the_next_clears_up(path, spawn):
    record(path, conversation(10))
    child = spawn("""
        from playhead_proxy.store import compact
        Path.replace = lambda *_: os.kill(os.getpid(), 9)
        compact(path)
    """)
    assert child.wait() == -9
    assert (verify(path).is_sound, verify(path).steps) == (True, 10)

    assert compact(path)
    assert not (path / "data.mdb.new").exists()


ON_A_SMALL_DISK = """
from contextlib import suppress
from playhead_proxy.store import compact, verify

def fill():
    with suppress(OSError):
        (path / "filler").write_bytes(bytes(4 << 20))

def large(number):
    return step(number, random.Random(number).randbytes(200_000))

with Store.open(path / "store", create=True) as store, Writer(store) as writer:
    writer.put_run(RUN)
    writer.put_step(RUN.id, large(0)).result()
    fill()
    print(writer.put_step(RUN.id, large(1)).exception())
    assert same(store.load(RUN.id).steps, [large(0)])
    (path / "filler").unlink()
    writer.put_step(RUN.id, large(2)).result()
    assert same(store.load(RUN.id).steps, [large(0), large(2)])
fill()
for attempt in (lambda: compact(path / "store"), lambda: Store.open(path / "other", create=True)):
    try:
        attempt()
    except StoreError as error:
        print(error)
assert verify(path / "store").is_sound
"""


def test_a_full_disk_is_called_full_and_the_same_writer_goes_on_once_there_is_room(tmp_path):
    script = 'mount -t tmpfs -o size=2m none "$0" && exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(tmp_path)]
    if sys.platform != "linux" or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")

    command = [*mounted, sys.executable, "-c", PRELUDE + ON_A_SMALL_DISK, str(tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])

    assert result.returncode == 0, result.stderr
    assert ["its disk is full" in line for line in result.stdout.splitlines()] == [True] * 3
