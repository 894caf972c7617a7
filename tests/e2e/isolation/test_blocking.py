"""What the namespace stops, and which of it is reported."""

import socket
import subprocess
from pathlib import Path

import pytest

from playhead_proxy.isolation.network.loopback import machine_addresses
from playhead_proxy.isolation.network.namespace import Namespace
from tests.e2e.isolation.enclosed import Enclosed, attempt, require_namespace

needs_ipv6 = pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="this kernel has no IPv6")


def test_every_destination_is_refused_and_reported_once(as_anyone, database):
    destinations = [("192.0.2.7", 5432), ("orders.test", 443), ("127.0.0.1", database.port)]
    outcome = as_anyone.run(attempt, *destinations * 2)

    assert outcome.lines == ["ConnectionRefusedError", "gaierror", "ConnectionRefusedError"] * 2
    assert outcome.blocked == [("192.0.2.7", 5432), ("orders.test", None), ("127.0.0.1", database.port)]
    assert database.connections == 0


@needs_ipv6
def test_ipv6_is_refused_too_and_both_loopbacks_are_one_destination(enclosed):
    outcome = enclosed.run(attempt, ("2001:db8::7", 443), ("::1", 6379), ("127.0.0.1", 6379))

    assert outcome.lines == ["ConnectionRefusedError"] * 3
    assert outcome.blocked == [("2001:db8::7", 443), ("127.0.0.1", 6379)]


def test_waiting_for_ones_own_server_and_resetting_a_connection_to_it_are_not_reported(enclosed):
    def agent():
        attempt(("127.0.0.1", 8000), ("::1", 8000))
        with socket.create_server(("127.0.0.1", 8000)) as server, socket.create_connection(("localhost", 8000)) as peer:
            peer.sendall(b"unread")
            server.accept()[0].close()

    assert enclosed.run(agent).blocked == []


def test_ones_own_server_is_reached_by_the_machines_name_and_addresses_but_stands_in_for_no_other(enclosed):
    def agent(own):
        require_namespace()
        with socket.create_server(("", 8000)):
            for host in (socket.gethostname(), *own, "192.0.2.77"):
                socket.create_connection((host, 8000)).close()
        socket.getfqdn()

    own = [str(ip) for ip in machine_addresses() if ip.version == 4]

    assert enclosed.run(agent, own).blocked == [("192.0.2.77", 8000)]


def test_udp_that_goes_nowhere_is_dropped_silently_whatever_it_holds(enclosed):
    def agent():
        require_namespace()
        with socket.socket(type=socket.SOCK_DGRAM) as metrics:
            for data in (b"", b"orders:1|c", b"\xff" * 60_000):
                for destination in (("127.0.0.1", 8125), ("192.0.2.7", 8125), ("127.0.0.1", 53)):
                    assert metrics.sendto(data, destination) == len(data)

    assert enclosed.run(agent).blocked == []


def test_one_blocked_connection_is_seen_among_thousands_to_the_agents_own_server(enclosed):
    def agent():
        with socket.create_server(("127.0.0.1", 8000)) as server:
            for number in range(3000):
                socket.create_connection(("127.0.0.1", 8000)).close()
                server.accept()[0].close()
                if number == 2900:
                    attempt(("192.0.2.7", 25))

    assert enclosed.run(agent).blocked == [("192.0.2.7", 25)]


def test_a_name_is_reported_as_the_agent_spelled_it_whatever_the_search_domains(namespaces, playhead):
    (playhead.cwd / "resolv.conf").write_text("nameserver 192.0.2.53\nsearch svc.test corp.test\noptions ndots:5\n")
    configured = ["unshare", "-rm", "sh", "-c", 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"', "sh"]
    outcome = Enclosed(playhead, configured).run(attempt, ("Orders.test", 1), ("ledger.corp.test", 1))

    assert outcome.lines == ["gaierror"] * 2
    assert outcome.blocked == [("orders.test", None), ("ledger.corp.test", None)]


def test_a_unix_socket_is_hidden_and_reported_unless_it_is_allowed(as_anyone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s").resolve()
    hidden, allowed, link = (str(folder / name) for name in ("a b.sock", "allowed.sock", "link"))
    Path(link).symlink_to(allowed)

    def agent(hidden, allowed):
        attempt(hidden, hidden)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(allowed)
            connection.sendall(b"SELECT 1")

    with socket.create_server(hidden, family=socket.AF_UNIX) as one, socket.socket(socket.AF_UNIX) as other:
        other.bind(allowed)
        other.listen()
        outcome = as_anyone.run(agent, hidden, allowed, allow=[link])

        assert (outcome.lines, outcome.blocked) == (["hung up on"] * 2, [(hidden, None)])
        with other.accept()[0] as connection:
            assert connection.recv(100) == b"SELECT 1"
        one.setblocking(False)
        with pytest.raises(BlockingIOError):
            one.accept()


def test_no_mount_is_seen_outside_even_where_mounts_are_shared(namespaces, playhead, tmp_path_factory):
    def outside(path):
        subprocess.run(["mount", "--make-rshared", "/"], check=True)
        with socket.create_server(path, family=socket.AF_UNIX), Namespace.create([], Path.cwd()) as namespace:
            print(Path("/proc/self/mountinfo").read_text().count("shared.sock"))
            namespace.helper.become(["grep", "-c", "shared.sock", "/proc/self/mountinfo"], {}).wait()

    command = playhead.command(outside, str(tmp_path_factory.mktemp("s") / "shared.sock"))

    assert playhead.direct(["unshare", "-rm", *command]).lines == ["0", "1"]
