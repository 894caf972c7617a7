import sys


def test_python_reports_each_value_that_it_makes_up(hooked):
    def agent():
        import inspect
        import os
        import pickle
        import secrets
        import tempfile
        from uuid import NAMESPACE_DNS, uuid1, uuid4, uuid5

        assert pickle.loads(pickle.dumps(uuid4)) is uuid4
        assert str(inspect.signature(secrets.token_hex)) == "(nbytes=None)"
        uuid5(NAMESPACE_DNS, "derived, not made up")
        print(uuid4(), uuid1(node=1), secrets.token_hex(nbytes=8), secrets.token_urlsafe(), sep="\n")
        print(os.path.basename(tempfile.mkdtemp(prefix="job-", dir=".")).removeprefix("job-"))

    assert hooked.python(agent) == hooked.journal("made")
    assert len(hooked.journal("made")) == 5


def test_node_reports_each_value_that_it_makes_up_but_not_a_key(hooked):
    printed = hooked.node("""
        import assert from "node:assert";
        import { randomBytes, randomUUID } from "node:crypto";
        import { mkdtemp, mkdtempSync, promises } from "node:fs";
        import { createRequire } from "node:module";
        import { promisify } from "node:util";

        const key = randomBytes(32);
        assert.deepStrictEqual(key, Buffer.from(key));
        const uuids = [randomUUID(), crypto.randomUUID(), createRequire(import.meta.url)("crypto").randomUUID()];
        console.log([...uuids, randomBytes(8).toString("hex")].join("\\n"));
        for (const make of [mkdtempSync, promisify(mkdtemp), promises.mkdtemp]) console.log((await make("a")).slice(1));
    """)

    assert printed == hooked.journal("made")
    assert len(printed) == 7


def draw_everywhere():
    import os
    import random
    import subprocess

    print(random.random(), flush=True)
    for _ in range(2):
        subprocess.run([sys.executable, "-c", "import random; print(random.random())"], check=True)
        if not os.fork():
            print(random.random(), flush=True)
            os._exit(0)
        os.wait()


def test_every_process_has_its_own_stream_and_the_same_seed_repeats_them_all(make_hooked):
    first, again, other = (make_hooked().python(draw_everywhere, PLAYHEAD_RANDOM_SEED=seed) for seed in "778")

    assert first == again
    assert len(set(first + other)) == 10


def test_math_random_is_seeded_in_the_same_way(make_hooked):
    source = "for (let n = 0; n < 1000; n++) console.log(Math.random())"
    run = make_hooked()
    first, sibling, again = (hooked.node(source, PLAYHEAD_RANDOM_SEED="7") for hooked in (run, run, make_hooked()))

    assert first == again
    assert len(set(first + sibling)) == 2000
    assert {int(float(number) * 10) for number in first} == set(range(10))


def test_an_agents_own_seed_wins(hooked):
    program = "import random; random.seed(42); print(random.random())"

    assert hooked.run(sys.executable, "-c", program, PLAYHEAD_RANDOM_SEED="7") == ["0.6394267984578837"]
