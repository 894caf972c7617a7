"""`replay --inbound`: sends a server the request that started the run, and stops it once it has done its work.

Sends one recorded request over a connection, with no header added or reordered but those that frame it.
"""

import asyncio
import re
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException, IncompleteRead
from urllib.parse import urlsplit

from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.steps import is_inbound
from playhead_proxy.errors import PlayheadError
from playhead_proxy.isolation import process
from playhead_proxy.model import (
    Chunk,
    Failure,
    FailureKind,
    Headers,
    Kind,
    Outcome,
    Recording,
    Request,
    Response,
    header,
    without,
)
from playhead_proxy.redact import PLACEHOLDER
from playhead_proxy.server.address import Address, Dial
from playhead_proxy.session.messages import say
from playhead_proxy.store import kinds
from playhead_proxy.wire.bodies import BODY_LIMIT, decoded_response
from playhead_proxy.wire.codings import TooLarge

_POLL = 0.03
_QUIET = 0.3
"""Seconds in which an agent that has played every step may yet ask for one too many."""
_IDLE = 2.0
"""Seconds to wait for the next step, on top of the longest pause in the recording."""
_LONGEST_PAUSE = 60.0


@dataclass(frozen=True, slots=True)
class Inbound:
    address: Address
    headers: Headers = ()
    patience: float = 60.0
    """Seconds for the server to listen, and then for each piece of its reply."""

    @classmethod
    def parse(cls, url: str, headers: Sequence[str], patience: float) -> "Inbound":
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            address = Address(parts.hostname or "", parts.port or 80)
        except ValueError:
            parts = None
        if parts is None or parts.scheme != "http" or parts.path.strip("/") or parts.query or not address.host:
            raise PlayheadError(f"--inbound takes http://HOST:PORT, with no path, not {url!r}")
        if not address.is_loopback:
            raise PlayheadError(
                f"--inbound must be a loopback address, where the agent listens, and {address.host} is not"
            )
        return cls(address, tuple(map(checked_header, headers)), patience)


def position_in(recording: Recording) -> int | None:
    inbound = (position for position, kind in enumerate(kinds(recording.steps)) if kind is Kind.INBOUND)
    return next((position for position in inbound if is_inbound(recording.steps[position])), None)


def check(recording: Recording, inbound: Inbound | None, allowed: Collection[tuple[str, int]]) -> None:
    if inbound and any(port == inbound.address.port and Address(host, port).is_loopback for host, port in allowed):
        raise PlayheadError(f"--allow opens port {inbound.address.port} to another program; --inbound needs it free")
    position = position_in(recording)
    if position is None:
        if inbound:
            raise PlayheadError(
                f"run {recording.run.id} has no inbound request to send. "
                "Record one with playhead.asgi.PlayheadMiddleware or `playhead serve --ingress`."
            )
        return
    step = recording.steps[position]
    failure = step.outcome.failure if step.outcome else None
    if inbound is None:
        say(f"this run was started by {step.name}. To have it sent to your server, add --inbound http://127.0.0.1:PORT")
    elif failure and failure.kind is FailureKind.LOST and step.outcome and step.outcome.ended == step.started:
        raise PlayheadError(f"{step.name} cannot be sent again: {failure.message}")


async def drive(inbound: Inbound, dial: Dial, replays: ReplayCoordinator, agent: subprocess.Popen[bytes]) -> int:
    """Like `process.supervise`, but an agent that had to be stopped has succeeded."""
    supervised = asyncio.create_task(process.supervise(agent))
    try:
        connection = await _connected(inbound, dial, supervised, replays)
        if connection:
            with connection:
                await _exchange(inbound, connection, replays)
            await _background(replays, supervised)
    finally:
        was_stopped = not supervised.done()
        replays.inbound.is_over = True
        process.end(agent)
        code = await supervised
    return 0 if was_stopped else code


async def _connected(
    inbound: Inbound, dial: Dial, supervised: asyncio.Task[int], replays: ReplayCoordinator
) -> socket.socket | None:
    """None if the replay was over before the server was up."""
    deadline = time.monotonic() + inbound.patience
    while not (connection := dial()):
        if supervised.done():
            if replays.has_ended or any(entry.miss for entry in replays.ledger.entries):
                return None
            raise PlayheadError(f"the agent exited with {supervised.result()} before it listened on {inbound.address}")
        if time.monotonic() > deadline:
            raise PlayheadError(
                f"nothing listened on {inbound.address} within {inbound.patience:g} s. "
                "Give --inbound the agent's port, or raise --inbound-timeout."
            )
        await asyncio.sleep(_POLL)
    return connection


async def _exchange(inbound: Inbound, connection: socket.socket, replays: ReplayCoordinator) -> None:
    position = position_in(replays.recording)
    assert position is not None
    step = replays.recording.steps[position]
    assert isinstance(step.input, Request)
    kept = without(step.input.headers, *(name.lower() for name, _ in inbound.headers))
    request = replace(step.input, headers=kept + inbound.headers)
    replays.inbound.send(position, request)
    was = step.outcome
    # A client that left early leaves as early again.
    has_left = was and was.failure and was.failure.kind in (FailureKind.ABANDONED, FailureKind.OPEN)
    enough = len(was.result.body) if was and has_left and isinstance(was.result, Response) else None
    outcome = await asyncio.to_thread(call, connection, request, inbound.patience, enough)
    if not replays.has_ended or not outcome.failure:
        replays.inbound.heard(outcome)
        _show(request, outcome)


def _show(request: Request, outcome: Outcome) -> None:
    if isinstance(reply := outcome.result, Response):
        with suppress(TooLarge):
            reply = decoded_response(request, reply)
        say(f"the agent replied {reply.status} {reply.reason}".rstrip())
        with suppress(OSError):
            is_text = b"\0" not in reply.body
            sys.stdout.buffer.write(reply.body + b"\n" * (is_text and reply.body[-1:] not in b"\n"))
            sys.stdout.buffer.flush()
        dummies = [name for name, value in request.headers if PLACEHOLDER in value]
        if reply.status in (401, 403) and dummies:
            say(
                f"{', '.join(dummies)} went as a placeholder, since no credential is recorded. "
                f"Give a real one with --inbound-header '{dummies[0]}: ...'"
            )
        elif reply.status in (401, 403) and PLACEHOLDER in request.target + request.body.decode("latin-1"):
            say("a credential in the query or the body went as a placeholder, since none is recorded")
    if outcome.failure:
        say(f"the reply did not end: {outcome.failure.message}")


async def _background(replays: ReplayCoordinator, supervised: asyncio.Task[int]) -> None:
    idle = _IDLE + min(_LONGEST_PAUSE, _longest_pause(replays.recording, replays.options.pace))
    seen, since, arrivals = -1, 0.0, replays.inbound
    while not (supervised.done() or arrivals.has_block_ended or replays.has_ended):
        if seen != len(replays.ledger.entries) or replays.is_running_live:
            seen, since = len(replays.ledger.entries), time.monotonic()
        is_over = arrivals.block is None and replays.has_played_all
        if time.monotonic() - since > (_QUIET if is_over else idle):
            return
        await asyncio.sleep(_POLL)


def _longest_pause(recording: Recording, pace: float) -> float:
    longest, start = 0.0, recording.steps[position_in(recording) or 0].started
    busy_until = start
    for step in recording.steps:
        if step.started >= start and not is_inbound(step):
            ended = step.outcome.ended if step.outcome else step.started
            longest = max(longest, max(0, step.started - busy_until) + (ended - step.started) * pace)
            busy_until = max(busy_until, ended)
    return longest


_HEADER = re.compile(r"([!#$%&'*+.^_`|~\w-]+):[ \t]*+([^\r\n\0]*)", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding", "expect")
# The recorded body has had these undone.
_UNDONE = ("gzip", "x-gzip", "deflate", "br", "zstd")


def checked_header(text: str) -> tuple[str, str]:
    if not (found := _HEADER.fullmatch(text)):
        # It may be a credential, so it is not repeated.
        raise PlayheadError("--inbound-header takes 'NAME: VALUE', as in 'Authorization: Bearer ...'")
    return found[1], found[2].strip().encode(errors="surrogateescape").decode("latin-1")


def call(connection: socket.socket, request: Request, patience: float, enough: int | None = None) -> Outcome:
    """Blocks. Times are from the start, as a `Capture` gives them. It hangs up after `enough` bytes of the body."""
    origin, head, chunks, failure = time.monotonic(), None, list[Chunk](), None
    client = HTTPConnection("localhost")
    connection.settimeout(patience)
    client.sock, client.auto_open = connection, 0
    try:
        client.putrequest(request.method, request.target, skip_host=True, skip_accept_encoding=True)
        for name, value in _framed(request):
            client.putheader(name, value)
    except (ValueError, HTTPException) as error:
        raise PlayheadError(f"the recorded request is not valid HTTP ({type(error).__name__})") from None
    try:
        # A server may answer, and hang up, before it has read the body.
        with suppress(ConnectionError):
            client.endheaders(request.body)
        with client.getresponse() as reply:
            head = Response(reply.status, tuple(reply.getheaders()), reason=reply.reason, at=time.monotonic() - origin)
            size, most = 0, BODY_LIMIT if enough is None else enough
            while size < most and (data := reply.read1(1 << 16)):
                chunks.append(Chunk(time.monotonic() - origin, data))
                size += len(data)
            if size >= most:
                failure = Failure(FailureKind.ABANDONED, f"the client stopped listening after {size:,} bytes")
            elif reply.length:
                raise IncompleteRead(b"")
    except TimeoutError:
        failure = Failure(FailureKind.ABANDONED, f"the agent was silent for {patience:g} s; see --inbound-timeout")
    except (OSError, HTTPException):
        failure = Failure(FailureKind.CUT if head else FailureKind.RESET, "the agent hung up")
    return Outcome(time.monotonic() - origin, head and replace(head, chunks=tuple(chunks)), failure)


def _framed(request: Request) -> Headers:
    headers = without(request.headers, *_FRAMING)
    if header(headers, "content-encoding").lower() in _UNDONE:
        headers = without(headers, "content-encoding")
    if not header(headers, "host"):
        headers = (("Host", request.authority), *headers)
    if request.body or any(header(request.headers, name) for name in _FRAMING):
        headers = (*headers, ("Content-Length", str(len(request.body))))
    return headers
