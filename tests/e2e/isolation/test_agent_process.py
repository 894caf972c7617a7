"""Inside the namespace the agent is the process that it would have been outside."""

import os
import pty
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from playhead_proxy.isolation.helper import Unavailable
from playhead_proxy.isolation.network.namespace import Namespace
from playhead_proxy.isolation.process import CannotStart
from tests.harness.process import PATIENCE

# Signals 1 to 28. Of the rest, glibc keeps two for itself and ignores them in whatever it spawns.
SIGNALS = "grep -E '^Sig(Ign|Blk)' /proc/self/status | cut -c 1-8,18-"
DESCRIBE = f"id -u; id -g; pwd; umask; ls /proc/self/fd; {SIGNALS}; cat <&7"


def test_the_agent_keeps_its_identity_directory_signals_and_descriptors_and_gains_none(as_anyone, playhead):
    (playhead.cwd / "inherited").write_text("from the shell\n")
    shell = ["sh", "-c", 'trap "" HUP; exec "$@" 7<inherited', "sh"]
    outside = playhead.direct([*shell, *as_anyone.prefix, "sh", "-c", DESCRIBE])
    inside = playhead.direct([*shell, *as_anyone.command(["sh", "-c", DESCRIBE])])

    assert inside.lines[:-1] == outside.lines
    assert outside.lines[-1] == "from the shell"


def test_the_agent_is_the_process_returned_and_gets_exactly_its_words_and_variables(namespaces, tmp_path, capfdbinary):
    script = 'printf "%s " $$ "$1"; cat /proc/$$/environ'
    environment = {"PATH": os.defpath, "ODD": "\udcff=é", "LONG": "x" * 100_000}
    with Namespace.create([], tmp_path) as namespace:
        agent = namespace.helper.become(["sh", "-c", script, "sh", "\udcfe"], environment)
        assert agent.wait() == 0

    variables = "".join(f"{name}={value}\0" for name, value in environment.items())
    assert capfdbinary.readouterr().out == os.fsencode(f"{agent.pid} \udcfe {variables}")


def test_the_listener_is_reached_from_inside(namespaces, tmp_path):
    with Namespace.create([], tmp_path) as namespace:
        client = f"import socket; socket.create_connection({namespace.listener.getsockname()}).send(b'GET')"
        assert namespace.helper.become([sys.executable, "-c", client], os.environ).wait() == 0
        with namespace.listener.accept()[0] as connection:
            assert (connection.recv(10), connection.proto) == (b"GET", socket.IPPROTO_TCP)


@pytest.mark.parametrize(("program", "code"), [("no-such-agent", 127), (os.devnull, 126)])
def test_a_command_that_cannot_start_says_so_and_leaves_nothing_behind(namespaces, tmp_path, program, code):
    us = psutil.Process()
    before = (us.children(), us.num_fds())
    with pytest.raises(CannotStart, match=program) as failure, Namespace.create([], tmp_path) as namespace:
        namespace.helper.become([program], os.environ)

    assert failure.value.exit_code == code
    assert (us.children(), us.num_fds(), list(tmp_path.iterdir())) == (*before, [])


def test_another_system_has_no_namespace(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")

    with pytest.raises(Unavailable, match="only Linux"), Namespace.create([], tmp_path):
        pass


def test_pdb_and_ctrl_c_work_on_a_terminal(as_anyone, playhead):
    def agent():
        shares = 6
        breakpoint()
        print("sleeping", shares)
        while True:
            time.sleep(0.05)

    keyboard, terminal = pty.openpty()
    screen = bytearray()

    def type_after(prompt, keys):
        while prompt not in screen:
            assert select.select([keyboard], [], [], PATIENCE)[0], screen
            screen.extend(os.read(keyboard, 4096))
        os.write(keyboard, keys)

    command = ["setsid", "--ctty", *as_anyone.command(agent)]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, cwd=playhead.cwd, env=playhead.env, **streams) as session:
        os.close(terminal)
        try:
            type_after(b"(Pdb)", b"p shares * 1111\n")
            type_after(b"6666", b"shares = 7\ncontinue\n")
            # After `continue`, pdb takes Ctrl-C for a request to stop again.
            type_after(b"sleeping 7", b"\x03")
            type_after(b"Program interrupted", b"import os; os._exit(9)\n")
            assert session.wait(PATIENCE) == 9
        finally:
            with suppress(ProcessLookupError):
                os.killpg(session.pid, signal.SIGKILL)
            os.close(keyboard)
