"""Imports each file named, serves it, sends its requests, and prints what went wrong for each as JSON.

Run in a new network namespace. Each command is the real one, forked from a process that has its imports ready.
"""

import fcntl
import json
import operator
import os
import re
import signal
import socket
import ssl
import struct
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TextIO

import httpx

import playhead_proxy.formats.reading
import playhead_proxy.sidecar.replaying  # noqa: F401
from playhead_proxy.cli import main
from tests.e2e.formats.corpus.expected import Expected, exchanges

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
TOKEN = re.compile(rb'("(?:access|id|refresh)_token": ?)"[^"]*"')


def raise_loopback() -> None:
    # Kernels with tunnel modules put those devices in every namespace, so routes are what tells.
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "the files name real hosts, so this must run with no route out"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


@contextmanager
def command(*words: str, until_stopped: bool = False) -> Iterator[TextIO]:
    """Yields what it prints."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.dup2(writing, 1)
        os.dup2(writing, 2)
        sys.argv = ["playhead", *words]
        try:
            main()
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writing)
    with open(reading) as output:
        try:
            yield output
        finally:
            if until_stopped:
                os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def printed(*words: str) -> str:
    with command(*words) as output:
        return output.read()


def problems(path: Path, name: str, trust: ssl.SSLContext) -> list[str]:
    said, expected = printed("import", str(path), "--name", name), exchanges(path)
    if expected is None:
        return [] if re.search("gRPC|WebSocket", said) else [f"not refused by name: {said}"]
    ports = ("--listen", "127.0.0.1:0", "--control", "127.0.0.1:0")
    with command("serve", "--replay", name, *ports, until_stopped=True) as output:
        for line in output:
            if ready := re.search(r"proxy (http://[\d.:]+)", line):
                with httpx.Client(proxy=ready[1], verify=trust, trust_env=False) as client:
                    return [found for one in expected if (found := problem(client, one))]
            said += line
    return [said]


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
    context = ssl.create_default_context(cadata=printed("ca"))
    print(json.dumps({file: problems(Path(file), f"file-{n}", context) for n, file in enumerate(sys.argv[1:])}))
