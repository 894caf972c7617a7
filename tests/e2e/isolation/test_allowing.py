"""What `--allow` lets through the namespace."""

import shutil
import socket
import subprocess
from hashlib import sha256

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation.network.namespace import Namespace
from playhead_proxy.server.address import Address
from tests.e2e.isolation.enclosed import attempt, require_namespace
from tests.harness.process import eventually


def test_an_allowed_port_is_reached_however_it_is_spelled_and_no_other_port_is(as_anyone, database):
    port = database.port
    allow = [f"localhost:{port}", f"127.0.0.1:{port}", f"db.test:{port}"]
    destinations = [("localhost", port), ("127.0.0.1", port), ("db.test", port), ("db.test", 1)]
    outcome = as_anyone.run(attempt, *destinations, allow=allow, names={"db.test": "127.0.0.1"})

    assert outcome.lines == ["hello", "hello", "hello", "ConnectionRefusedError"]
    assert outcome.blocked == [("127.0.0.1", 1)]
    assert database.connections == 3


def test_an_address_that_is_not_loopback_is_relayed_and_reported_by_its_name(enclosed, playhead):
    """Two namespaces, one in the other. The outer one plays the network."""

    def network(command):
        require_namespace()
        with socket.create_server(("", 543)) as server, subprocess.Popen(command):
            for _ in range(2):
                with server.accept()[0] as connection:
                    connection.sendall(connection.getsockname()[0].encode())

    destinations = [("db.test", 543), ("192.0.2.8", 543), ("db.test", 22)]
    inner = enclosed.command(
        attempt, *destinations, allow=["db.test:543", "192.0.2.8:543"], names={"db.test": "192.0.2.7"}
    )
    (playhead.cwd / inner[-1]).rename(playhead.cwd / "inner.py")
    outcome = enclosed.run(network, [inner[0], "inner.py"])

    assert outcome.lines == ["192.0.2.7", "192.0.2.8", "ConnectionRefusedError", '[["db.test", 22]]']


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_resolver_that_skips_the_hosts_file_gets_the_same_answers(enclosed, database):
    def agent(script):
        require_namespace()
        subprocess.run(["node", "-e", script], check=True)

    script = """(async () => { for (const name of ["db.test", "other.test"])
        console.log(await dns.promises.resolve4(name).then(String, error => error.code)) })()"""
    outcome = enclosed.run(agent, script, allow=[f"db.test:{database.port}"], names={"db.test": "127.0.0.1"})

    assert (outcome.lines, outcome.blocked) == (["127.0.0.1", "ENOTFOUND"], [("other.test", None)])


def test_a_server_may_speak_first_and_answer_after_a_half_close(enclosed, database):
    def agent(port):
        with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile() as replies:
            print(replies.readline().strip())
            connection.sendall(bytes(range(256)) * 40_000)
            connection.shutdown(socket.SHUT_WR)
            print(replies.read())

    outcome = enclosed.run(agent, database.port, allow=[database.address])

    assert outcome.lines == ["hello", sha256(bytes(range(256)) * 40_000).hexdigest()]


def test_what_the_agent_sends_as_it_exits_is_delivered(enclosed, database):
    def agent(port):
        connection = socket.create_connection(("127.0.0.1", port))
        connection.recv(100)
        connection.sendall(b"COMMIT" * 500_000)

    enclosed.run(agent, database.port, allow=[database.address])

    assert eventually(lambda: database.received) == [b"COMMIT" * 500_000]


def test_an_allowed_server_that_is_down_resets_the_connection_and_is_not_reported(enclosed, closed_port):
    outcome = enclosed.run(attempt, ("127.0.0.1", closed_port), allow=[f"127.0.0.1:{closed_port}"])

    assert (outcome.lines, outcome.blocked) == (["ConnectionResetError"], [])


def test_an_allowed_name_that_does_not_resolve_is_the_users_error(namespaces, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", fail)

    with (
        pytest.raises(PlayheadError, match=r"--allow names nowhere\.test, which does not resolve"),
        Namespace.create([Address("nowhere.test", 5432)], tmp_path),
    ):
        pass
