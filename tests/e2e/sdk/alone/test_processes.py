"""What the SDK imports, and what it carries into child processes."""

import pytest


def test_without_a_sidecar_everything_is_a_no_op(python, sidecar):
    source = """
        import playhead, signal, subprocess
        with playhead.run("r", a=1):
            playhead.pin(v=1)
            playhead.snapshot("s", object())
            print(playhead.boundary(abs)(-1), playhead.replaying(), playhead.flush())
        print(hasattr(subprocess.Popen.__init__, "__wrapped__"))
    """
    result = python(source, PLAYHEAD_URL="")
    assert (result.stdout, result.stderr, sidecar.events) == ("1 False True\nFalse\n", "", [])


def test_importing_the_package_imports_nothing_else(python):
    source = "import sys; before = set(sys.modules); import playhead; print(set(sys.modules) - before)"
    assert python(source).stdout == "{'playhead'}\n"


def test_one_name_of_the_embedding_interface_does_not_load_the_rest(python):
    source = "import sys; from playhead._embedding import now; print(*sorted(m for m in sys.modules if 'playh' in m))"
    assert python(source).stdout == "playhead playhead._embedding playhead._runtime\n"


def test_replay_says_what_to_install_if_only_the_sdk_is_there(python):
    result = python("import playhead; playhead.replay('last')", command=["-S", "agent.py"], code=1)
    assert "needs the full product" in result.stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_have_the_run_and_parent_that_started_them(python, sidecar, method):
    python(f"""
        import multiprocessing, subprocess, sys, playhead
        from concurrent.futures import ProcessPoolExecutor

        @playhead.boundary(name="{{name}}", ignore="work")
        def step(name, work=int):
            work()

        def process():
            child = context.Process(target=step, args=["process"])
            child.start()
            child.join()

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            command = [sys.executable, "-c", "import agent; agent.step('command')"]
            with playhead.run("r"), ProcessPoolExecutor(1, context) as executor, context.Pool(1) as pool:
                step("a", process)
                step("b", lambda: executor.submit(step, "executor").result())
                step("c", lambda: pool.map(step, ["pool"]))
                step("d", lambda: subprocess.run(command))
    """)
    children = {name: parent for name, parent in sidecar.parents().items() if parent}
    assert children == {"process": "a", "executor": "b", "pool": "c", "command": "d"}
    assert {one["run"]["name"] for one in sidecar.steps} == {"r"}
    assert len(sidecar.of_kind("bye")) == 5


def test_sending_imports_nothing_and_looks_nothing_up_since_the_agent_may_fork_meanwhile(python, sidecar):
    python("""
        import sys, playhead

        step = playhead.boundary(name="step")(lambda: None)
        step()
        seen = []
        sys.addaudithook(lambda event, _: event in ("import", "socket.getaddrinfo") and seen.append(event))
        step()
        assert playhead.flush() and not seen, seen
    """)
    assert len(sidecar.steps) == 2
