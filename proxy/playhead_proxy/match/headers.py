"""Which request headers count. Every header does, unless a table here says why not."""

import re

from playhead_proxy.model import Request
from playhead_proxy.redact import Declared, is_credential_header

# How the bytes travelled. A name that ends in * is a prefix.
_TRANSPORT = """
    accept-encoding connection content-encoding content-length expect http2-settings keep-alive priority
    proxy-connection sec-websocket-extensions sec-websocket-key te trailer transfer-encoding x-playhead-*
"""
# Computed from the body, which is compared itself.
_DIGESTS = """
    content-digest content-md5 x-amz-checksum-crc* x-amz-checksum-sha* x-amz-content-sha256
    x-amz-decoded-content-length x-amz-sdk-checksum-algorithm x-amz-trailer x-goog-hash x-ms-content-sha256
"""
# Which library sent it, when, and on which attempt.
_CLIENT = """
    amz-sdk-* date user-agent x-amz-date x-amz-user-agent x-fern-* x-goog-api-client x-ms-date x-ms-useragent
    x-stainless-*
"""
# Ids that follow a request through logs and traces.
_TRACING = """
    b3 baggage langsmith-trace mcp-session-id newrelic request-id sentry-trace traceparent tracestate uber-trace-id
    x-amzn-trace-id x-b3-* x-client-request-id x-cloud-trace-context x-correlation-id x-datadog-*
    x-ms-client-request-id x-request-id
"""
_UNCOUNTED = re.compile("|".join((_TRANSPORT + _DIGESTS + _CLIENT + _TRACING).replace("*", ".*").split()))
_BOUNDARY_OR_UTF8 = re.compile(r';\s*(?:boundary=(?:"[^"]*"|[^;]*)|charset="?utf-?8"?)', re.IGNORECASE)


def counted_headers(request: Request, secrets: Declared) -> dict[str, str]:
    counted: dict[str, str] = {}
    for spelling, value in request.headers:
        name, value = spelling.lower(), value.strip()
        if _UNCOUNTED.fullmatch(name) or is_credential_header(name, secrets):
            continue
        if name == "host" and value.lower() in (request.authority, f"{request.authority}:{request.port}"):
            continue
        if name == "content-type":
            media, semicolon, parameters = _BOUNDARY_OR_UTF8.sub("", value).partition(";")
            value = media.strip().lower() + semicolon + parameters.strip()
        counted[name] = f"{counted[name]}, {value}" if name in counted else value
    return counted
