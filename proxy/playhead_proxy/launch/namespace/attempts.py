"""Decides which of the agent's attempts were blocked, as opposed to its dealings with itself. No I/O."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass

from playhead_proxy.launch.namespace.loopback import Ip

type Blocked = Callable[[str, int | None], None]


@dataclass(frozen=True, slots=True)
class Surroundings:
    own_addresses: Set[Ip]
    """The machine's, besides loopback. The agent's own servers may be reached at them."""
    relayed: Set[tuple[Ip, int]]
    names: Mapping[Ip, str]
    """What the user called an address in `--allow`."""
    local_names: Set[str]
    """Looking one of these up is no attempt to leave."""
    search_domains: Set[str]


class Attempts:
    """Reports each destination once: at once where that is certain, and otherwise in `finish`."""

    def __init__(self, surroundings: Surroundings, blocked: Blocked) -> None:
        self._around = surroundings
        self._blocked = blocked
        self._reported: set[tuple[str, int | None]] = set()
        self._refused: dict[int, Ip] = {}
        self._served: set[int] = set()
        self._asked: dict[str, None] = {}

    def connected(self, ip: Ip, port: int, *, accepted: bool) -> None:
        if ip.is_loopback or ip in self._around.own_addresses:
            # By port alone, and only in the end: the agent may be waiting for a server of its own, or trying ::1 first.
            if accepted:
                self._served.add(port)
            elif port not in self._refused or ip.version < self._refused[port].version:
                self._refused[port] = ip
        elif (ip, port) not in self._around.relayed:
            # Even if it was accepted: a server of the agent's that binds every address is not the one that was meant.
            self.report(self._around.names.get(ip, str(ip)), port)

    def looked_up(self, name: str) -> None:
        stems = self._stems(name)
        if any(each in self._around.local_names or each.endswith(".localhost") for each in (name, *stems)):
            return
        self._asked[name] = None
        if not stems:
            self.report(name, None)

    def report(self, host: str, port: int | None) -> None:
        if (host, port) not in self._reported:
            self._reported.add((host, port))
            self._blocked(host, port)

    def finish(self) -> None:
        for port, ip in self._refused.items():
            if port not in self._served:
                self.report(str(ip), port)
        for name in self._asked:
            # A resolver that adds a search domain also asks for the name as it was given.
            if not any(stem in self._asked for stem in self._stems(name)):
                self.report(name, None)

    def _stems(self, name: str) -> list[str]:
        return [name[: -len(domain) - 1] for domain in self._around.search_domains if name.endswith(f".{domain}")]
