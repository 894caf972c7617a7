import mmap
import random
import signal
from dataclasses import replace

from playhead_proxy.model import Status
from playhead_proxy.store import Store, Writer, environment
from tests.unit.store.samples import DONE, RUN, conversation, record, same, step


def test_after_kill_9_a_run_is_interrupted_and_has_every_acknowledged_step(path, spawn):
    child = spawn("""
        writer = Writer(Store.open(path, create=True))
        writer.put_run(RUN)
        for each in conversation(10_000):
            writer.put_step(RUN.id, each).result()
            print()
    """)
    for _ in range(20):
        child.stdout.readline()
    with Store.open(path) as store:
        assert store.run(RUN.id).status is Status.RECORDING
        child.kill()
        child.wait()

        [run] = store.runs()
        assert run.status is store.load(RUN.id).run.status is Status.INTERRUPTED
        assert run.step_count >= 20 + len(child.stdout.read())
        assert same(store.load(RUN.id).steps, conversation(run.step_count))

        with Writer(store) as successor:
            successor.put_run(replace(DONE, id="next")).result()
            assert len(list((path / "writers").iterdir())) == 1
        assert list((path / "writers").iterdir()) == []


def test_a_child_that_outlives_the_writer_does_not_keep_its_run_recording(path, spawn):
    child = spawn("""
        import subprocess, warnings
        warnings.simplefilter("ignore")
        writer = Writer(Store.open(path, create=True))
        writer.put_run(RUN).result()
        subprocess.Popen(["cat"], close_fds=False)
        if os.fork() == 0:
            print("forked")
        sys.stdin.read()
        os._exit(0)
    """)
    child.stdout.readline()
    with Store.open(path) as store:
        assert store.run(RUN.id).status is Status.RECORDING
        child.kill()
        assert child.wait() == -signal.SIGKILL
        assert store.run(RUN.id).status is Status.INTERRUPTED


def test_processes_race_to_create_a_store_and_outgrow_each_others_maps_while_it_is_read(path, spawn, monkeypatch):
    monkeypatch.setattr(environment, "FIRST_MAP_SIZE", 1 << 16)
    code = """
        from playhead_proxy.store import environment
        environment.FIRST_MAP_SIZE = 1 << 16
        print()
        input()
        with Store.open(path, create=True) as store, Writer(store) as writer:
            writer.put_run(replace(RUN, id=sys.argv[2]))
            for each in conversation(40):
                writer.put_step(sys.argv[2], each).result()
                Store.open(path).close()
            writer.put_run(replace(DONE, id=sys.argv[2]))
    """
    children = [spawn(code, name) for name in "abcd"]
    expected = list(conversation(40))
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)

    with Store.open(path) as store:
        while any(child.poll() is None for child in children):
            for run in store.runs():
                assert run.status is not Status.INTERRUPTED
                steps = store.load(run.id).steps
                assert same(steps[-1:], expected[: len(steps)][-1:])

    assert [child.returncode for child in children] == [0] * 4
    with Store.open(path) as store:
        assert all(same(store.load(name).steps, expected) for name in "abcd")


def test_a_killed_reader_does_not_make_the_file_grow(path, store, spawn):
    reader = spawn("""
        from playhead_proxy.store.environment import Environment
        Environment.acquire(path).read(lambda _: input("reading\\n"))
    """)
    reader.stdout.readline()
    reader.kill()
    reader.wait()
    record(path, map(step, range(50)))

    assert (path / "data.mdb").stat().st_size < 40 * mmap.PAGESIZE


def test_a_full_disk_fails_what_does_not_fit_and_nothing_else(path, spawn):
    child = spawn("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        with Store.open(path, create=True) as store, Writer(store) as writer:
            writer.put_run(RUN)
            print(writer.put_step(RUN.id, step(0, random.Random(0).randbytes(500_000))).exception())
            writer.put_step(RUN.id, step(1, random.Random(0).randbytes(5000))).result()
    """)
    assert "Check that its disk has room" in child.stdout.read()
    assert child.wait() == 0
    with Store.open(path) as store:
        assert same(store.load(RUN.id).steps, [step(1, random.Random(0).randbytes(5000))])
