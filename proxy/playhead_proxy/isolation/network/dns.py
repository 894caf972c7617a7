"""Names inside the namespace: the allowed ones resolve as they do outside, and any other fails at once."""

import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation.helper import Helper
from playhead_proxy.isolation.network.loopback import Ip, bind

_HOSTS = Path("/etc/hosts")
_RESOLV_CONF = Path("/etc/resolv.conf")
IP_VERSIONS = {1: 4, 28: 6}
"""By the type of record: A and AAAA."""
_NO_ERROR, _NO_SUCH_NAME = 0x8180, 0x8183

type Table = Mapping[str, Sequence[Ip]]


@dataclass(frozen=True, slots=True)
class DnsQuestion:
    name: str
    kind: int
    end: int
    """Where it ends in its message."""

    @classmethod
    def parse(cls, message: bytes) -> "DnsQuestion | None":
        labels, at = [], 12
        while at < len(message) and 0 < (size := message[at]) < 64:
            labels.append(message[at + 1 : at + 1 + size].decode("ascii", "backslashreplace"))
            at += 1 + size
        if at + 5 > len(message) or message[at] or message[2] & 0x80:
            return None
        return cls(".".join(labels).lower(), int.from_bytes(message[at + 1 : at + 3]), at + 5)


def resolve(host: str) -> list[Ip]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not a host name"
        raise PlayheadError(f"--allow names {host}, which does not resolve: {why}") from None
    ips = (ip_address(entry[4][0]) for entry in found)
    return list(dict.fromkeys(getattr(ip, "ipv4_mapped", None) or ip for ip in ips))


def serve(helper: Helper, table: Table, scratch: Path) -> list[socket.socket]:
    """Adds the names to /etc/hosts inside, and returns the name servers' sockets, each of which `answer` is to read.

    Some resolvers use only one of the two, and either will do if the other fails.
    """
    if unlisted := table.keys() - listed_hosts():
        added = "".join(f"{ip} {name}\n" for name in sorted(unlisted) for ip in table[name])
        with suppress(OSError):
            (scratch / "hosts").write_bytes(_HOSTS.read_bytes() + b"\n" + added.encode())
            (scratch / "hosts").chmod(0o644)
            helper.bind(scratch / "hosts", _HOSTS)
    servers = []
    for address in [words[1] for words in _entries(_RESOLV_CONF) if words[0] == "nameserver"] or ["127.0.0.1"]:
        with suppress(OSError, ValueError):
            servers.append(bind(helper, ip_address(address), 53, socket.SOCK_DGRAM))
    return servers


def search_domains() -> set[str]:
    listed = [domain for words in _entries(_RESOLV_CONF) if words[0] in ("search", "domain") for domain in words[1:]]
    return {domain.strip(".").lower() for domain in (*listed, socket.gethostname().partition(".")[2])} - {""}


def listed_hosts() -> set[str]:
    return {name.lower() for words in _entries(_HOSTS) for name in words[1:]}


def answer(server: socket.socket, table: Table) -> None:
    """Answers one query. Silence would cost musl's resolver, which ignores ICMP errors, five seconds a name."""
    with suppress(OSError):
        message, client = server.recvfrom(512)
        if question := DnsQuestion.parse(message):
            ips = [ip for ip in table.get(question.name, ()) if ip.version == IP_VERSIONS.get(question.kind)]
            head = struct.pack("!5H", _NO_ERROR if question.name in table else _NO_SUCH_NAME, 1, len(ips), 0, 0)
            # Each record points back at the question's name, and is of class IN.
            records = [struct.pack("!3HIH", 0xC00C, question.kind, 1, 60, len(ip.packed)) + ip.packed for ip in ips]
            server.sendto(b"".join([message[:2], head, message[12 : question.end], *records]), client)


def _entries(path: Path) -> list[list[str]]:
    try:
        lines = path.read_text(errors="replace").splitlines()
    except OSError:
        return []
    return [words for line in lines if len(words := line.partition("#")[0].split()) > 1]
