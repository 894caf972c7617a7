"""Imports each file named, serves it, sends its requests, and prints what went wrong for each as JSON.

Run in a new network namespace.
"""

import fcntl
import json
import operator
import re
import socket
import ssl
import struct
import sys
from itertools import takewhile
from pathlib import Path

import httpx

from tests.e2e.crash.forking import preload, printed, sidecar
from tests.e2e.formats.corpus.expected import Expected, exchanges

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
TOKEN = re.compile(rb'("(?:access|id|refresh)_token": ?)"[^"]*"')


def raise_loopback() -> None:
    # Kernels with tunnel modules put those devices in every namespace, so routes are what tells.
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "the files name real hosts, so this must run with no route out"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def problems(path: Path, name: str, trust: ssl.SSLContext) -> list[str]:
    said, expected = printed("import", str(path), "--name", name), exchanges(path)
    if expected is None:
        return [] if re.search("gRPC|WebSocket", said) else [f"not refused by name: {said}"]
    try:
        with sidecar("--replay", name) as proxy, httpx.Client(proxy=proxy, verify=trust, trust_env=False) as client:
            return [found for one in expected if (found := problem(client, one))]
    except ChildProcessError as error:
        return [f"{said}{error}"]


def problem(client: httpx.Client, expected: Expected) -> str | None:
    try:
        reply = client.request(expected.method, expected.url, headers=expected.headers, content=expected.body)
    except httpx.HTTPError as error:
        return f"{expected.url}: {error!r}" if expected.status else None
    if reply.status_code != (expected.status or 502):
        return f"{expected.url}: status {reply.status_code} for {expected.status}: {reply.text[:600]}"
    # A token in a reply is redacted on import.
    got, wanted = TOKEN.sub(rb"\1", reply.content), TOKEN.sub(rb"\1", expected.reply)
    if expected.status and got != wanted:
        same = sum(1 for _ in takewhile(bool, map(operator.eq, got, wanted)))
        start = max(same - 40, 0)
        return f"{expected.url}: got {got[start : start + 120]!r} for {wanted[start : start + 120]!r}"
    return None


if __name__ == "__main__":
    raise_loopback()
    preload()
    context = ssl.create_default_context(cadata=printed("ca"))
    print(json.dumps({file: problems(Path(file), f"file-{n}", context) for n, file in enumerate(sys.argv[1:])}))
