"""Sends one model call, once. It runs wherever the trial does, with that machine's keys, trust and proxy."""

import asyncio
import os
import ssl
import time
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import lru_cache

import aiohttp
from yarl import URL

from playhead_proxy.engine.capture import Capture
from playhead_proxy.engine.steps import http_outcome, http_step
from playhead_proxy.evals.credentials import Access, authorised
from playhead_proxy.launch.environment import visible_environment
from playhead_proxy.model import Kind, Outcome, Request, Step, without
from playhead_proxy.redact import Declared, Redactor
from playhead_proxy.server import outside
from playhead_proxy.server.visit import as_headers

IDEMPOTENCY_KEYS = ("idempotency-key", "x-idempotency-key")
"""With the same one, a provider would answer every trial from its cache."""

_NOT_RESENT = (
    *("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade", "expect"),
    *("content-length", "content-encoding", "transfer-encoding", "accept-encoding", "content-md5", "content-digest"),
    *IDEMPOTENCY_KEYS,
    *("traceparent", "tracestate"),
)


@dataclass(frozen=True, slots=True)
class Question:
    request: Request
    """Its body is not compressed."""
    access: Access = field(default_factory=Access)
    secrets: Declared = field(default_factory=Declared)
    timeout: float = 600.0
    accept_finish: tuple[str, ...] = ()
    """Abnormal finish reasons with which a reply counts as an answer all the same."""


def ready(question: Question) -> Request:
    """The request as it will be sent. Raises `PlayheadError` if it cannot be."""
    outside.trusted(os.environ)
    outside.route(os.environ)
    headers = (pair for pair in without(question.request.headers, *_NOT_RESENT) if not pair[0].startswith(":"))
    request = replace(question.request, headers=tuple(headers), http_version="HTTP/1.1")
    return authorised(request, question.access, visible_environment(), question.secrets)


def check_ready(question: Question) -> None:
    """As `ready`, for a worker, which must not send back a request that holds its key."""
    ready(question)


def send(question: Question) -> Step:
    """The exchange as a redacted step. What goes wrong on the network is its failure."""
    return exchange(question)[0]


def exchange(question: Question) -> tuple[Step, Outcome]:
    """As `send`, and also the outcome as it came: not redacted, and timed from the step's start."""
    request = ready(question)
    environ, secrets = visible_environment(), question.secrets
    redactor = Redactor(environ, replace(secrets, env=(*secrets.env, *filter(None, [question.access.variable]))))
    step = http_step(request, time.time(), redactor, kind=Kind.LLM)
    outcomes: list[Outcome] = []

    def keep(_: Capture, outcome: Outcome) -> Future[None]:
        outcomes.append(outcome)
        kept: Future[None] = Future()
        kept.set_result(None)
        return kept

    asyncio.run(_fetch(request, question.timeout, Capture(keep), outcomes))
    return replace(step, outcome=http_outcome(step, outcomes[0], redactor)), outcomes[0]


@lru_cache(maxsize=4)
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=file, capath=folder)


async def _fetch(request: Request, seconds: float, capture: Capture, ended: list[Outcome]) -> None:
    route = outside.route(os.environ)
    upstream = route(request.scheme, request.host, request.port) if route else None
    through = {"proxy-authorization": upstream.authorization} if upstream and upstream.authorization else {}
    try:
        async with (
            aiohttp.ClientSession(auto_decompress=False, timeout=aiohttp.ClientTimeout(seconds)) as session,
            session.request(
                request.method,
                URL(request.url, encoded=True),
                headers=[*request.headers, *(through.items() if request.scheme == "http" else ())],
                data=request.body,
                skip_auto_headers=("accept", "accept-encoding", "content-type"),
                # A redirect would carry the key to a host that nobody named.
                allow_redirects=False,
                ssl=_trust(*outside.trusted(os.environ)),
                proxy=URL.build(scheme=upstream.scheme, host=upstream.host, port=upstream.port) if upstream else None,
                proxy_headers=through,
            ) as reply,
        ):
            capture.head(reply.status, reply.reason or "", as_headers(reply.raw_headers), "HTTP/1.1")
            while not ended and (data := await reply.content.readany()):
                capture.data(data)
            await capture.end(())
    except TimeoutError:
        capture.failed("origin", f"no whole answer came within {seconds:g} s")
    except (aiohttp.ClientConnectorError, ValueError) as error:
        capture.failed("unreachable", str(error))
    except (aiohttp.ClientError, OSError) as error:
        capture.failed("origin", str(error) or type(error).__name__)
