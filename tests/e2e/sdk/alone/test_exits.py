"""Events reach the sidecar however the process forks or ends."""

import signal

import pytest

AGENT = """
import os, signal, sys, playhead

@playhead.boundary
def step(number):
    return number

for number in range(50):
    step(number)
"""

KILL = "os.kill(os.getpid(), signal.SIGTERM)"


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("", 0),
        ("1 / 0", 1),
        ("os._exit(3)", 3),
        ("os.execv(sys.executable, [sys.executable, '-c', ''])", 0),
        (f"assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL; {KILL}", -signal.SIGTERM),
        (f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(4)); {KILL}", 4),
        (f"signal.signal(signal.SIGTERM, lambda *_: (signal.signal(15, signal.SIG_DFL), {KILL})); {KILL}", -15),
    ],
    ids=["return", "exception", "_exit", "exec", "SIGTERM", "own handler", "handler that dies of it"],
)
def test_nothing_is_lost_however_the_process_ends(python, sidecar, ending, code):
    python(AGENT + ending, code=code)
    assert [event["seq"] for event in sidecar.events] == list(range(1, 102))
    assert sidecar.events[-1]["event"] == "bye"


def test_a_step_in_a_late_exit_handler_is_kept(python, sidecar):
    python("import atexit; atexit.register(lambda: step(50))" + AGENT)
    assert [step["returned"] for step in sidecar.steps] == list(range(51))
    assert {event["process"] for event in sidecar.events} == {event["process"] for event in sidecar.of_kind("bye")}


def test_a_forked_child_sends_its_own_events_and_none_of_its_parents(python, sidecar):
    python(AGENT + "if os.fork() == 0:\n    step(50)\n    os._exit(0)\nos.wait()")
    assert sorted(step["returned"] for step in sidecar.steps) == list(range(51))
    assert len(sidecar.of_kind("bye")) == 2


def test_a_fork_waits_until_the_sidecars_name_has_been_looked_up(python, sidecar):
    source = """
        import os, socket, threading, playhead
        real, resolver, begun, forking = socket.getaddrinfo, threading.Lock(), threading.Event(), threading.Event()

        def getaddrinfo(*arguments, **options):
            with resolver:
                begun.set()
                forking.wait()
                return real(*arguments, **options)

        socket.getaddrinfo = getaddrinfo
        step = playhead.boundary(lambda value: value, name="step")
        step("parent")
        begun.wait()
        os.register_at_fork(before=forking.set)
        if os.fork() == 0:
            if not resolver.locked():
                step("child")
            os._exit(0)
        os.wait()
    """
    python(source, PLAYHEAD_URL=sidecar.url.replace("127.0.0.1", "localhost"))
    assert sorted(step["returned"] for step in sidecar.steps) == ["child", "parent"]


def test_a_child_that_is_terminated_as_it_starts_still_dies(python):
    ending = """
for _ in range(20):
    if (child := os.fork()) == 0:
        signal.pause()
    os.kill(child, signal.SIGTERM)
    assert os.wait()[1] == signal.SIGTERM
"""
    assert python(AGENT + ending + "print('all died')").stdout == "all died\n"


def test_a_stop_verdict_ends_the_process_with_its_output_written(python, sidecar):
    sidecar.verdicts["step"] = {"verdict": "stop"}
    assert python("print('so far')" + AGENT + "print('too far')", PLAYHEAD_MODE="replay").stdout == "so far\n"


def test_the_mode_is_asked_for_and_the_token_is_sent(python, sidecar):
    sidecar.mode = "replay"
    assert "ReplayMiss" in python(AGENT, code=1, PLAYHEAD_MODE="", PLAYHEAD_TOKEN="sesame").stderr
    assert sidecar.authorizations == {"Bearer sesame"}


def test_no_body_runs_while_the_mode_is_unknown(python, dead_url):
    source = """
        import asyncio, playhead
        from playhead.asgi import PlayheadMiddleware

        async def app(*_):
            print("ran")

        request = {"type": "http", "method": "POST", "path": "/pay", "headers": []}
        for call in (
            playhead.boundary(lambda: print("ran")),
            lambda: asyncio.run(playhead.boundary(app)()),
            lambda: asyncio.run(PlayheadMiddleware(app)(request, None, None)),
            playhead.replaying,
        ):
            try:
                call()
            except playhead.ReplayMiss as miss:
                print("refused", "PLAYHEAD_MODE=record" in str(miss))
    """
    assert python(source, PLAYHEAD_URL=dead_url, PLAYHEAD_MODE="").stdout == "refused True\n" * 4
