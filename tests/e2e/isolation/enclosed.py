"""Runs an agent in a `Namespace` without the rest of a replay, which is several times quicker."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from playhead_proxy.isolation import process
from playhead_proxy.isolation.network.namespace import Namespace
from playhead_proxy.server.address import Address
from tests.harness.playhead import Agent, Playhead


@dataclass(frozen=True)
class Outcome:
    lines: list[str]
    blocked: list[tuple[str, int | None]]


@dataclass(frozen=True)
class Enclosed:
    playhead: Playhead
    prefix: Sequence[str] = ()

    def command(
        self, agent: Agent, *arguments: object, allow: Sequence[str] = (), names: Mapping[str, str] | None = None
    ) -> list[str]:
        """`names` are made-up ones that resolve outside the namespace."""
        inner = self.playhead.command(agent, *arguments)
        return [*self.prefix, *self.playhead.command(enclose, inner, list(allow), dict(names or {}))]

    def run(self, agent: Agent, *arguments: object, **options: object) -> Outcome:
        *lines, blocked = self.playhead.direct(self.command(agent, *arguments, **options)).lines
        return Outcome(lines, [tuple(each) for each in json.loads(blocked)])


async def enclose(command, allow, names):
    resolve = socket.getaddrinfo
    socket.getaddrinfo = lambda host, *rest, **options: resolve(names.get(host, host), *rest, **options)
    allowed = [Path(entry) if "/" in entry else Address.parse(entry) for entry in allow]
    blocked = []
    with tempfile.TemporaryDirectory() as scratch, Namespace.create(allowed, Path(scratch)) as namespace:
        async with namespace.watching(lambda *destination: blocked.append(destination)):
            code = await process.supervise(namespace.helper.become(command, os.environ))
    print(json.dumps(blocked))
    sys.exit(code)


def require_namespace():
    """An agent calls this before it tries any address but loopback."""
    assert [name for _, name in socket.if_nameindex() if not _is_idle_tunnel(name)] == ["lo"]


def _is_idle_tunnel(name):
    """A kernel with these modules loaded gives every namespace one of each, switched off."""
    return name in ("sit0", "tunl0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6gre0")


def attempt(*destinations):
    """Connects to each (host, port) or Unix path, and prints the greeting or the failure."""
    for destination in destinations:
        try:
            if isinstance(destination, str):
                connection = socket.socket(socket.AF_UNIX)
                connection.connect(destination)
            else:
                if destination[0] not in ("127.0.0.1", "::1", "localhost"):
                    require_namespace()
                connection = socket.create_connection(destination)
            with connection:
                print(connection.recv(100).decode().strip() or "hung up on")
        except OSError as error:
            print(type(error).__name__)
