"""`playhead serve` with listeners beyond the usual two, and servers that are not HTTP."""

import socket

from tests.harness.listener import Listener


def free_address(host: str = "127.0.0.1") -> str:
    with socket.create_server((host, 0)) as holder:
        return f"{host}:{holder.getsockname()[1]}"


class Greeter(Listener):
    """Speaks first, as a database or a mail server does, and then echoes one line."""

    async def converse(self, reader, writer):
        writer.write(b"220 ready\n")
        writer.write(await reader.readline())
