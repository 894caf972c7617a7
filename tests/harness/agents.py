"""Agents, and parts of agents, that many tests share."""

import json
import os
import socket
from urllib.parse import urlsplit

import httpx

from tests.harness.process import Result


def send(*requests: str | dict, http2: bool = False) -> None:
    """Make each request in turn and print a line of JSON about it, whatever happens. `answers` reads these lines.

    A request is a URL to get, or the arguments of `httpx.request`.
    """
    with httpx.Client(http2=http2, timeout=30) as client:
        for request in requests:
            arguments = {"url": request} if isinstance(request, str) else request
            answer = {"status": None, "miss": False, "body": "", "error": None}
            try:
                with client.stream(**{"method": "GET", **arguments}) as response:
                    answer["status"] = response.status_code
                    answer["miss"] = response.headers.get("x-playhead-outcome") == "miss"
                    for text in response.iter_text():
                        answer["body"] += text
            except httpx.TransportError:
                answer["error"] = "dropped"
            print(json.dumps(answer))


def send_over_http2(*requests: str | dict) -> None:
    send(*requests, http2=True)


def post(url: str, **arguments: object) -> dict:
    return {"method": "POST", "url": url, **arguments}


def answers(result: Result, key: str) -> list:
    """The `status`, `miss`, `body` or `error` of each request that `send` made."""
    return [json.loads(line)[key] for line in result.lines]


def connect_to_proxy() -> socket.socket:
    proxy = urlsplit(os.environ["https_proxy"])
    return socket.create_connection((proxy.hostname, proxy.port), timeout=30)


def open_tunnel(address: str) -> socket.socket:
    tunnel = connect_to_proxy()
    tunnel.sendall(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
    assert read_head(tunnel).startswith(b"HTTP/1.1 200")
    return tunnel


def read_head(connection: socket.socket) -> bytes:
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head
