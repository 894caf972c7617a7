"""A stand-in corporate proxy on loopback, behind which the `.test` hosts live. It forwards nothing.

The agents name only those hosts, so no port of this machine gets into a recording.
"""

import json
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import unquote

import trustme

from examples.standins import provider, services


class Network(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, authority: trustme.CA, trust_file: str) -> None:
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(provider.HOST, *services.HOSTS).configure_cert(self.tls)
        self.requests: list[str] = []
        """Each request that reached a stand-in, such as `POST broker.test/orders`."""
        self.environment = {
            **{name: value for name, value in os.environ.items() if not _is_replaced(name)},
            "HTTPS_PROXY": f"http://127.0.0.1:{self.server_address[1]}",
            "SSL_CERT_FILE": trust_file,
        }
        """For a process that is to reach the stand-ins."""


def _is_replaced(variable: str) -> bool:
    return variable.upper().endswith("_PROXY") or variable.startswith(("OPENAI_", "ANTHROPIC_", "PLAYHEAD_"))


class _Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Network

    def log_message(self, *_: object) -> None:
        pass


class _Tunnel(_Quiet):
    def do_CONNECT(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        self.close_connection = True
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inside:
            _Origin(inside, self.client_address, self.server)


class _Origin(_Quiet):
    def answer(self) -> None:
        address = self.headers["Host"] + unquote(self.path)
        route = f"{self.command} {address.partition('?')[0]}"
        self.server.requests.append(route)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            if route not in provider.ROUTES:
                self._send(200, "application/json", [services.answer(self.command, address, body)])
            elif isinstance(reply := provider.ROUTES[route](body), list):
                self._send(200, "text/event-stream", reply)
            else:
                self._send(200, "application/json", [json.dumps(reply)])
        except LookupError as error:
            refusal = {"error": {"message": f"The stand-in cannot answer that: {error}"}}
            self._send(404, "application/json", [json.dumps(refusal)])

    do_GET = do_POST = do_DELETE = answer

    def _send(self, status: int, media_type: str, pieces: list[str]) -> None:
        self.send_response_only(status)
        self.send_header("Server", "stand-in")
        self.send_header("Content-Type", media_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in [*map(str.encode, pieces), b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))


@contextmanager
def serving() -> Iterator[Network]:
    authority = trustme.CA()
    with authority.cert_pem.tempfile() as trust_file, Network(authority, trust_file) as network:
        thread = threading.Thread(target=network.serve_forever, kwargs={"poll_interval": 0.05})
        thread.start()
        try:
            yield network
        finally:
            network.shutdown()
            thread.join()
