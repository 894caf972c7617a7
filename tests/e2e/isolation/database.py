"""A stand-in for a database: it speaks first, and answers only once the client has closed its sending half."""

import asyncio
from hashlib import sha256

from tests.harness.listener import Listener


class Database(Listener):
    def __init__(self) -> None:
        self.received: list[bytes] = []
        super().__init__()

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b"hello\n")
        self.received.append(request := await reader.read())
        writer.write(sha256(request).hexdigest().encode())
        await writer.drain()
