"""llama.cpp on loopback, behind a TLS front that counts connections. `make test-real-model` provides the files."""

import asyncio
import http.client
import os
import socket
import ssl
import subprocess
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme

FILES = Path(__file__).parents[3] / "build" / "real-model"


@dataclass
class Origin:
    ca_file: Path
    url: str = ""
    connections: int = 0


def is_ready(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@pytest.fixture(scope="session")
def llama_port(tmp_path_factory):
    if not (FILES / "model.gguf").exists():
        pytest.fail("The model is not set up. Run these tests with `make test-real-model`.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = [FILES / "llama/bin/llama-server", "--model", FILES / "model.gguf", "--offline"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--temp", "1.2"]
    # More threads would spin, waiting for one another, on a machine that is busy.
    command += ["--threads", "1"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with log.open("w") as file, subprocess.Popen(command, env=environment, stdout=file, stderr=file) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield port
        finally:
            server.kill()


async def pump(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


@pytest.fixture(scope="session")
def origin(llama_port, tmp_path_factory):
    origin = Origin(tmp_path_factory.mktemp("origin") / "ca.pem")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(origin.ca_file)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)

    async def relay(reader, writer):
        model_reader, model_writer = await asyncio.open_connection("127.0.0.1", llama_port)
        await asyncio.gather(pump(reader, model_writer), pump(model_reader, writer))

    def accept():
        """Called before the handshake, so a connection that says nothing counts too."""
        origin.connections += 1
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), relay)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(accept, "127.0.0.1", 0, ssl=tls))
    origin.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield origin
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.close()
