"""A loopback port, served from a thread of its own, that counts every TCP connection made to it."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Coroutine
from contextlib import suppress


class Listener:
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.tls = tls
        self.errors: list[Exception] = []
        """What `converse` raised, other than for a peer that hung up: faults in the test itself."""
        self._accepted = 0
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._tasks: set[asyncio.Task] = set()
        self.loop = asyncio.new_event_loop()
        self.loop.add_reader(self._socket, self._accept_waiting)
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def connections(self) -> int:
        """Connections so far, with those that sent nothing and those still in the kernel's queue."""

        async def count() -> None:
            self._accept_waiting()

        if not self.loop.is_closed():
            self._call(count())
        return self._accepted

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        raise NotImplementedError

    def spawn(self, work: Coroutine) -> None:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def stop(self) -> None:
        if self.loop.is_closed():
            return
        self._call(self._shut_down())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def _call(self, work: Coroutine) -> None:
        asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def _reap(self, task: asyncio.Task) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, OSError | EOFError):
            self.errors.append(error)

    def _accept_waiting(self) -> None:
        with suppress(BlockingIOError):
            while True:
                connection, _ = self._socket.accept()
                self._accepted += 1
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.spawn(self._serve(connection))

    async def _serve(self, connection: socket.socket) -> None:
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await self.loop.connect_accepted_socket(lambda: protocol, connection, ssl=self.tls)
        writer = asyncio.StreamWriter(transport, protocol, reader, self.loop)
        # So `drain` waits until all is sent, and a reset that follows loses nothing. Zero would stall TLS for good.
        transport.set_write_buffer_limits(high=1, low=0)
        try:
            await self.converse(reader, writer)
        except BaseException:
            transport.abort()
            raise
        writer.close()

    async def _shut_down(self) -> None:
        self.loop.remove_reader(self._socket)
        self._socket.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
