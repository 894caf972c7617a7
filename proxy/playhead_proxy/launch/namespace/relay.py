"""Carries TCP connections from a listener inside the namespace to an allowed address outside."""

import asyncio
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress

from playhead_proxy.launch.namespace.loopback import Ip, family_of

_LINGER = 2
"""Seconds in which what the agent sent just before it exited is still delivered."""


class Relays:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._sent: dict[asyncio.Task[None], asyncio.Event] = {}
        """For each connection, whether all that the agent will send has been passed on."""

    def accept(self, listener: socket.socket, ips: Sequence[Ip], port: int) -> None:
        """Takes every waiting connection, and joins each to the first of `ips` that answers."""
        with suppress(OSError):
            while True:
                inner, _ = listener.accept()
                inner.setblocking(False)
                sent = asyncio.Event()
                task = self._loop.create_task(self._carry(inner, ips, port, sent))
                self._sent[task] = sent
                task.add_done_callback(self._sent.pop)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER):
                for sent in list(self._sent.values()):
                    await sent.wait()
        for task in self._sent:
            task.cancel()
        await asyncio.gather(*self._sent, return_exceptions=True)

    async def _carry(self, inner: socket.socket, ips: Sequence[Ip], port: int, sent: asyncio.Event) -> None:
        try:
            with await self._connect(ips, port) as outer:
                async with asyncio.TaskGroup() as directions:
                    directions.create_task(self._copy(outer, inner))
                    await self._copy(inner, outer)
                    sent.set()
        except* OSError:
            # A reset, so that the agent does not take a failure for the end of the reply.
            inner.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        finally:
            inner.close()
            sent.set()

    async def _connect(self, ips: Sequence[Ip], port: int) -> socket.socket:
        for ip in ips:
            outer = socket.socket(family_of(ip), socket.SOCK_STREAM)
            outer.setblocking(False)
            try:
                await self._loop.sock_connect(outer, (str(ip), port))
            except OSError:
                outer.close()
            except asyncio.CancelledError:
                outer.close()
                raise
            else:
                return outer
        raise ConnectionRefusedError

    async def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := await self._loop.sock_recv(source, 1 << 16):
            try:
                await self._loop.sock_sendall(sink, data)
            except ConnectionError:
                # The other direction still delivers what that side said before it hung up, and then ends too.
                return
            # Neither call yields while its socket is ready, and the proxy shares this loop.
            await asyncio.sleep(0)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
