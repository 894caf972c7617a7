"""Which run and which boundary a request says that it belongs to. See docs/protocol.md."""

import re
from dataclasses import dataclass, replace
from urllib.parse import unquote

from playhead_proxy.model import Request, header

ID = re.compile(r"[0-9a-f]{16}")
LOOK_BACK = 10.0
"""A sidecar sees no process start, and takes one to have read its clock at most this long before its first step."""

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-((?!0{32})[0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


@dataclass(frozen=True, slots=True)
class Block:
    """One `playhead.run` block."""

    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Stamp:
    block: Block | None = None
    parent: str | None = None
    name: str = ""
    trace: str = ""
    """These two name a run only in a sidecar."""


def unstamped(request: Request, proxy_user: str, proxy_password: str) -> tuple[Request, Stamp]:
    """The request as its origin will see it, and what was stamped on it. Headers win over the proxy URL."""
    name, run, parent = (header(request.headers, f"x-playhead-{each}") for each in ("run", "run-id", "parent"))
    if not (run or parent):
        run, _, parent = proxy_password.partition(".")
    name = name or proxy_user
    block = Block(run, unquote(name)) if ID.fullmatch(run) else None
    headers = tuple(pair for pair in request.headers if not pair[0].lower().startswith(("x-playhead-", "proxy-")))
    return replace(request, headers=headers), Stamp(
        block, parent if ID.fullmatch(parent) else None, run_name(name), trace_of(request)
    )


def run_name(written: str) -> str:
    return "" if written == "-" else unquote(written)


def trace_of(request: Request) -> str:
    trace = _TRACEPARENT.match(header(request.headers, "traceparent"))
    return trace[1] if trace else ""
