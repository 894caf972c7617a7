"""Works out which of the agent's attempts were blocked, as opposed to its dealings with itself.

A packet socket inside the namespace, the tap, is shown how each TCP handshake ended, and each DNS query. The kernel
filters the packets, so the agent's ordinary traffic never wakes us.
"""

import ctypes
import socket
import struct
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address

from playhead._embedding import addresses
from playhead_proxy.isolation.helper import Helper
from playhead_proxy.isolation.network.dns import IP_VERSIONS, DnsQuestion
from playhead_proxy.isolation.network.loopback import Ip

type Blocked = Callable[[str, int | None], None]
"""Takes a host and its port, or with None a name that was looked up or the absolute path of a Unix socket."""

_ETH_P_ALL = 3
_SO_ATTACH_FILTER = 26
_SYN, _RST, _ACK = 0x02, 0x04, 0x10
_KEPT_BYTES = 512
_PACKETS_A_TURN = 50_000
"""More than the tap can hold, and still an end to reading if an orphan of the agent's never stops."""

# Classic BPF. X holds the length of the IP header, so the loads that end in _X read the TCP or UDP header.
_WORD, _BYTE, _WORD_X, _HALF_X, _BYTE_X = 0x20, 0x30, 0x40, 0x48, 0x50
_SET_X, _SET_X_TO_IPV4_LENGTH = 0x01, 0xB1
_IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x15, 0x45, 0x06
_PACKET_TYPE, _OUTGOING = 0xFFFFF004, 4


@dataclass(slots=True)
class Attempts:
    """Reports each destination once: at once where that is certain, and otherwise in `finish`."""

    blocked: Blocked
    own_addresses: Set[Ip]
    """The machine's, besides loopback. The agent's own servers may be reached at them."""
    relayed: Set[tuple[Ip, int]]
    names: Mapping[Ip, str]
    """What the user called an address in `--allow`."""
    local_names: Set[str]
    """Looking one of these up is no attempt to leave."""
    search_domains: Set[str]
    dialled: Set[int] = frozenset()
    """The ports on loopback that we connect to ourselves, until the agent's server is up."""
    _reported: set[tuple[str, int | None]] = field(default_factory=set)
    _refused: dict[int, Ip] = field(default_factory=dict)
    _served: set[int] = field(default_factory=set)
    _asked: dict[str, None] = field(default_factory=dict)

    def read_tap(self, tap: socket.socket) -> None:
        with suppress(BlockingIOError):
            for _ in range(_PACKETS_A_TURN):
                packet = tap.recv(_KEPT_BYTES)
                if packet[0] >> 4 == 4:
                    protocol, source, segment = packet[9], packet[12:16], packet[(packet[0] & 0xF) * 4 :]
                else:
                    protocol, source, segment = packet[6], packet[8:24], packet[40:]
                if protocol != socket.IPPROTO_UDP:
                    self.connected(ip_address(source), int.from_bytes(segment[:2]), accepted=not segment[13] & _RST)
                elif (question := DnsQuestion.parse(segment[8:])) and question.kind in IP_VERSIONS:
                    self.looked_up(question.name)

    def read_decoy(self, decoy: socket.socket, path: str) -> None:
        """Hangs up on whoever is waiting."""
        with suppress(OSError):
            while True:
                decoy.accept()[0].close()
                self.report(path, None)

    def connected(self, ip: Ip, port: int, *, accepted: bool) -> None:
        if ip.is_loopback or ip in self.own_addresses:
            # By port alone, and only in the end: the agent may be waiting for a server of its own, or trying ::1 first.
            if accepted or (ip.is_loopback and port in self.dialled):
                self._served.add(port)
            elif port not in self._refused or ip.version < self._refused[port].version:
                self._refused[port] = ip
        elif (ip, port) not in self.relayed:
            # Even if it was accepted: a server of the agent's that binds every address is not the one that was meant.
            self.report(self.names.get(ip, str(ip)), port)

    def looked_up(self, name: str) -> None:
        stems = self._stems(name)
        if any(each in self.local_names or addresses.is_local(each) for each in (name, *stems)):
            return
        self._asked[name] = None
        if not stems:
            self.report(name, None)

    def report(self, host: str, port: int | None) -> None:
        if (host, port) not in self._reported:
            self._reported.add((host, port))
            self.blocked(host, port)

    def finish(self) -> None:
        for port, ip in self._refused.items():
            if port not in self._served:
                self.report(str(ip), port)
        for name in self._asked:
            # A resolver that adds a search domain also asks for the name as it was given.
            if not any(stem in self._asked for stem in self._stems(name)):
                self.report(name, None)

    def _stems(self, name: str) -> list[str]:
        return [name[: -len(domain) - 1] for domain in self.search_domains if name.endswith(f".{domain}")]


def open_tap(helper: Helper, proxy_port: int) -> socket.socket:
    tap = helper.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ETH_P_ALL))
    program = _filter(proxy_port)
    places = {label: place for place, (label, *_) in enumerate(program)}
    code = b""
    for following, (_, operation, operand, *targets) in enumerate(program, 1):
        code += struct.pack("HBBI", operation, *(places[each] - following if each else 0 for each in targets), operand)
    buffer = ctypes.create_string_buffer(code)
    tap.setblocking(False)
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
    tap.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(buffer)))
    return tap


def _filter(proxy_port: int) -> list[tuple[str, int, int, str, str]]:
    """A row is a label, an operation, its operand, and the labels to go to if it is true and if it is false."""
    return [
        # Loopback shows each packet twice.
        ("", _WORD, _PACKET_TYPE, "", ""),
        ("", _IF_EQUAL, _OUTGOING, "drop", ""),
        ("", _BYTE, 0, "", ""),
        ("", _IF_ANY_BIT, 0x20, "ipv6", ""),
        ("", _SET_X_TO_IPV4_LENGTH, 0, "", ""),
        # A fragment other than the first has no transport header.
        ("", _WORD, 4, "", ""),
        ("", _IF_ANY_BIT, 0x1FFF, "drop", ""),
        ("", _BYTE, 9, "", ""),
        ("", _IF_EQUAL, socket.IPPROTO_TCP, "tcp", "udp"),
        ("ipv6", _SET_X, 40, "", ""),
        ("", _BYTE, 6, "", ""),
        ("", _IF_EQUAL, socket.IPPROTO_TCP, "tcp", ""),
        ("udp", _IF_EQUAL, socket.IPPROTO_UDP, "", "drop"),
        ("", _HALF_X, 2, "", ""),
        ("", _IF_EQUAL, 53, "keep", "drop"),
        ("tcp", _BYTE_X, 13, "", ""),
        ("", _IF_ANY_BIT, _ACK, "", "drop"),
        ("", _IF_ANY_BIT, _RST, "reset", ""),
        ("", _IF_ANY_BIT, _SYN, "", "drop"),
        ("", _HALF_X, 0, "", ""),
        ("", _IF_EQUAL, proxy_port, "drop", "keep"),
        # The reset that refuses a SYN has sequence number 0, unlike one that ends a connection.
        ("reset", _WORD_X, 4, "", ""),
        ("", _IF_EQUAL, 0, "", "drop"),
        ("keep", _RETURN, _KEPT_BYTES, "", ""),
        ("drop", _RETURN, 0, "", ""),
    ]
