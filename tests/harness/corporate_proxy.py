"""A company's forward proxy: it wants a password, and it alone knows where some hosts are."""

import asyncio
import base64
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from tests.harness.listener import Listener

USER = "jo"
PASSWORD = "gate@" + "keeper/" + "5512"


class CorporateProxy(Listener):
    def __init__(self, ports: Mapping[str, int]) -> None:
        """`ports` maps each `host:port` that can be reached through the proxy to a port on loopback."""
        self._ports = ports
        self.asked: list[str] = []
        """The method and target of each request that came with the right password."""
        super().__init__()

    @property
    def url(self) -> str:
        return f"http://{USER}:{quote(PASSWORD, safe='')}@{self.address}"

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
        method, target, version = first.split(" ")
        ours = [line for line in lines if line.lower().startswith("proxy-authorization:")]
        if [line.split()[-1] for line in ours] != [base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()]:
            writer.write(_refusal("407 Proxy Authentication Required"))
            return
        self.asked.append(f"{method} {target}")

        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        port = self._ports.get(f"{url.hostname}:{url.port or 80}")
        if port is None:
            writer.write(_refusal("403 Forbidden"))
            return

        origin_reader, origin_writer = await asyncio.open_connection("127.0.0.1", port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            # Only a connection's first request is rewritten, so the origin is told to allow no second one.
            kept = [line for line in lines if line not in ours and not line.lower().startswith("connection:")]
            path = target.removeprefix(f"http://{url.netloc}")
            head = [f"{method} {path} {version}", *kept, "Connection: close", "", ""]
            origin_writer.write("\r\n".join(head).encode("latin-1"))
        self.spawn(_copy(reader, origin_writer))
        await _copy(origin_reader, writer)


def _refusal(status: str) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()
