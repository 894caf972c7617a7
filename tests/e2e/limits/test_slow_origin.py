"""Large uploads to origins that do not read them."""

import asyncio
import ssl

import h2.config
import h2.connection
import httpx
import pytest

from tests.harness.listener import Listener


class Deaf(Listener):
    """Takes a connection, and none of the body."""

    async def converse(self, reader, writer):
        if writer.get_extra_info("ssl_object").selected_alpn_protocol() == "h2":
            connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
            connection.initiate_connection()
            writer.write(connection.data_to_send())
        await asyncio.Event().wait()


def upload_until_stuck(url, http2):
    sent = []
    try:
        with httpx.Client(http2=http2, timeout=httpx.Timeout(30, write=2)) as client:
            client.post(url, content=(sent.append(1) or bytes(1 << 20) for _ in range(300)))
    except httpx.WriteTimeout:
        print(len(sent))


@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_an_origin_that_does_not_read_holds_up_the_client(lowered, authority, listeners, http2):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["h2", "http/1.1"])
    authority.issue_cert("127.0.0.1").configure_cert(context)
    listeners.append(origin := Deaf(context))
    assert int(lowered.record(upload_until_stuck, f"https://{origin.address}/", http2).stdout) < 100


class Hasty(Listener):
    """Refuses an upload on seeing its head, and reads no more."""

    async def converse(self, reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        await asyncio.Event().wait()


def test_an_answer_that_comes_before_the_upload_has_ended_reaches_the_client(playhead, listeners):
    def upload(url):
        print(*(httpx.post(url, content=bytes(size << 20), timeout=30).status_code for size in (20, 40)))

    listeners.append(origin := Hasty())
    assert playhead.record(upload, f"http://{origin.address}/").stdout == "413 413\n"
