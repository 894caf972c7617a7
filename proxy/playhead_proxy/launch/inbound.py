"""`replay --inbound`: sends a server the request that started the run, and stops it once it has done its work.

The request goes with no header added or reordered, but for those that frame it.
"""

import asyncio
import re
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException, IncompleteRead
from urllib.parse import urlsplit

from playhead_proxy.engine.replay.coordinator import ReplayCoordinator
from playhead_proxy.engine.replay.replayer import ResolvedOptions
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

_POLL_S = 0.03
_QUIET_S = 0.3
"""An agent that has played every step has this long to ask for one too many."""
_IDLE_S = 2.0
"""The wait for the next step lasts this much longer than the longest pause in the recording."""
_LONGEST_PAUSE_S = 60.0
_HEADER = re.compile(r"([!#$%&'*+.^_`|~\w-]+):[ \t]*+([^\r\n\0]*)", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding", "expect")
# The recorded body has had these undone.
_UNDONE = ("gzip", "x-gzip", "deflate", "br", "zstd")


@dataclass(frozen=True, slots=True)
class Inbound:
    address: Address
    headers: Headers
    timeout: float
    """The server has this many seconds to listen, and then for each piece of its reply."""

    @classmethod
    def parse(cls, url: str, headers: Sequence[str], timeout: float) -> "Inbound":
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
        return cls(address, tuple(map(_checked_header, headers)), timeout)


def position_in(recording: Recording) -> int | None:
    inbound = (position for position, kind in enumerate(kinds(recording.steps)) if kind is Kind.INBOUND)
    return next((position for position in inbound if is_inbound(recording.steps[position])), None)


def request_for(recording: Recording, options: ResolvedOptions) -> Inbound | None:
    """Says where the run's request is to be sent. Raises `PlayheadError` if it cannot be."""
    position = position_in(recording)
    step = None if position is None else recording.steps[position]
    if options.inbound is None:
        if options.inbound_header:
            raise PlayheadError("--inbound-header needs --inbound URL")
        if step:
            say(
                f"this run was started by {step.name}. To have it sent to your server, add --inbound http://127.0.0.1:PORT"
            )
        return None
    inbound = Inbound.parse(options.inbound, options.inbound_header, options.inbound_timeout)
    if any(port == inbound.address.port and Address(host, port).is_loopback for host, port in options.allowed):
        raise PlayheadError(f"--allow opens port {inbound.address.port} to another program; --inbound needs it free")
    if step is None:
        raise PlayheadError(
            f"run {recording.run.id} has no inbound request to send. "
            "Record one with playhead.asgi.PlayheadMiddleware or `playhead serve --ingress`."
        )
    if (was := step.outcome) and was.failure and was.failure.kind is FailureKind.LOST and was.ended == step.started:
        raise PlayheadError(f"{step.name} cannot be sent again: {was.failure.message}")
    if isinstance(step.input, Request) and step.input.is_websocket:
        raise PlayheadError(
            f"{step.name} is a WebSocket, which --inbound cannot send. `playhead show` has its messages."
        )
    return inbound


async def drive(inbound: Inbound, dial: Dial, replay: ReplayCoordinator, agent: subprocess.Popen[bytes]) -> int:
    """Works like `process.supervise`, except that an agent that had to be stopped has succeeded."""
    supervised = asyncio.create_task(process.supervise(agent))
    try:
        connection = await _connected(inbound, dial, supervised, replay)
        if connection:
            with connection:
                await _exchange(inbound, connection, replay)
            await _background(replay, supervised)
    finally:
        was_stopped = not supervised.done()
        replay.inbound.is_over = True
        process.end(agent)
        code = await supervised
    return 0 if was_stopped else code


async def _connected(
    inbound: Inbound, dial: Dial, supervised: asyncio.Task[int], replay: ReplayCoordinator
) -> socket.socket | None:
    """Returns None if the replay was over before the server was up."""
    deadline = time.monotonic() + inbound.timeout
    while not (connection := dial()):
        if supervised.done():
            if replay.has_ended or any(entry.miss for entry in replay.ledger.entries):
                return None
            raise PlayheadError(f"the agent exited with {supervised.result()} before it listened on {inbound.address}")
        if time.monotonic() > deadline:
            raise PlayheadError(
                f"nothing listened on {inbound.address} within {inbound.timeout:g} s. "
                "Give --inbound the agent's port, or raise --inbound-timeout."
            )
        await asyncio.sleep(_POLL_S)
    return connection


async def _exchange(inbound: Inbound, connection: socket.socket, replay: ReplayCoordinator) -> None:
    position = position_in(replay.recording)
    assert position is not None
    step = replay.recording.steps[position]
    assert isinstance(step.input, Request)
    kept = without(step.input.headers, *(name.lower() for name, _ in inbound.headers))
    request = replace(step.input, headers=kept + inbound.headers)
    replay.inbound.send(position, request)
    was = step.outcome
    # A client that left early leaves as early again.
    has_left = was and was.failure and was.failure.kind in (FailureKind.ABANDONED, FailureKind.OPEN)
    enough = len(was.result.body) if was and has_left and isinstance(was.result, Response) else None
    outcome = await asyncio.to_thread(_send, connection, request, inbound.timeout, enough)
    if not replay.has_ended or not outcome.failure:
        replay.inbound.heard(outcome)
        _show(request, outcome)


def _show(request: Request, outcome: Outcome) -> None:
    if isinstance(reply := outcome.result, Response):
        with suppress(TooLarge):
            reply = decoded_response(request, reply)
        say(f"the agent replied {reply.status} {reply.reason}".rstrip())
        with suppress(OSError):
            lacks_line_end = b"\0" not in reply.body and reply.body[-1:] not in b"\n"
            sys.stdout.buffer.write(reply.body + b"\n" if lacks_line_end else reply.body)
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


async def _background(replay: ReplayCoordinator, supervised: asyncio.Task[int]) -> None:
    idle = _IDLE_S + min(_LONGEST_PAUSE_S, _longest_pause(replay.recording, replay.options.pace))
    seen, since = -1, 0.0
    while not (supervised.done() or replay.inbound.has_block_ended or replay.has_ended):
        if seen != len(replay.ledger.entries) or replay.is_running_live:
            seen, since = len(replay.ledger.entries), time.monotonic()
        is_over = replay.inbound.block is None and replay.has_played_all
        if time.monotonic() - since > (_QUIET_S if is_over else idle):
            return
        await asyncio.sleep(_POLL_S)


def _longest_pause(recording: Recording, pace: float) -> float:
    longest, start = 0.0, recording.steps[position_in(recording) or 0].started
    busy_until = start
    for step in recording.steps:
        if step.started >= start and not is_inbound(step):
            ended = step.outcome.ended if step.outcome else step.started
            longest = max(longest, max(0, step.started - busy_until) + (ended - step.started) * pace)
            busy_until = max(busy_until, ended)
    return longest


def _checked_header(text: str) -> tuple[str, str]:
    if not (found := _HEADER.fullmatch(text)):
        # It may be a credential, so it is not repeated.
        raise PlayheadError("--inbound-header takes 'NAME: VALUE', as in 'Authorization: Bearer ...'")
    return found[1], found[2].strip().encode(errors="surrogateescape").decode("latin-1")


def _send(connection: socket.socket, request: Request, timeout: float, enough: int | None) -> Outcome:
    """Blocks, and hangs up after `enough` bytes of the body. Times count from the start, as a `Capture`'s do."""
    origin, head, chunks, failure = time.monotonic(), None, list[Chunk](), None
    client = HTTPConnection("localhost")
    connection.settimeout(timeout)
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
        failure = Failure(FailureKind.ABANDONED, f"the agent was silent for {timeout:g} s; see --inbound-timeout")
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
