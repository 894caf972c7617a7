"""The sampler that notices, while recording, connections that go round the proxy."""

import asyncio
import socket
import subprocess
import sys

from playhead_proxy.isolation.network.direct_connections import watching
from playhead_proxy.server.address import Address
from tests.harness.process import PATIENCE

NO_PROXY = Address("127.0.0.1", 1)


def test_only_connections_that_leave_the_tree_for_other_than_the_proxy_are_found_each_once(
    playhead, database, plain_origin, make_origin
):
    def agent(proxy, database, last):
        server = socket.create_server(("127.0.0.1", 0))
        held = [socket.create_connection(("127.0.0.1", port)) for port in (proxy, server.getsockname()[1])]
        held.append(server.accept()[0])
        print(server.getsockname()[1], flush=True)
        held.append(server.accept()[0])
        held += [socket.create_connection(("127.0.0.1", database)) for _ in range(2)]
        input()
        child = f"import socket; held = socket.create_connection(('127.0.0.1', {last})); open(0).read()"
        subprocess.run([sys.executable, "-c", child])

    async def watch(process):
        found = asyncio.Queue()
        async with watching(process.pid, [Address.parse(plain_origin.address)], found.put_nowait):
            with socket.create_connection(("127.0.0.1", int(process.stdout.readline()))):
                first = await asyncio.wait_for(found.get(), PATIENCE)
                process.stdin.write(b"\n")
                second = await asyncio.wait_for(found.get(), PATIENCE)
        return [first, second, found.qsize()]

    last = make_origin(tls=False)
    command = playhead.command(agent, plain_origin.port, database.port, last.port)
    with subprocess.Popen(command, cwd=playhead.cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as tree:
        try:
            assert asyncio.run(watch(tree)) == [database.address, last.address, 0]
        finally:
            tree.kill()


def test_a_process_that_has_gone_is_no_error():
    async def watch(pid):
        found = []
        async with watching(pid, [NO_PROXY], found.append):
            return found

    with subprocess.Popen(["true"]) as gone:
        gone.wait()

    assert asyncio.run(watch(gone.pid)) == []
