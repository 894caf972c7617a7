"""Which request headers and cookies count. Every one does, unless a table here says why not."""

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
    b3 baggage langsmith-trace newrelic request-id sentry-trace traceparent tracestate uber-trace-id
    x-amzn-trace-id x-b3-* x-client-request-id x-cloud-trace-context x-correlation-id x-datadog-*
    x-ms-client-request-id x-request-id
"""
_UNCOUNTED = re.compile("|".join((_TRANSPORT + _DIGESTS + _CLIENT + _TRACING).replace("*", ".*").split()))
# Load balancers, bot filters and analytics set these, and they say nothing of who is asking or for what.
_INFRASTRUCTURE_COOKIES = """
    __cf_bm __cflb __cfruid __cfwaitingroom _cfuvid cf_clearance awsalb* awselb* arraffinity* gclb gcilb bigipserver*
    applicationgatewayaffinity* serverid ingresscookie x-ms-gateway-slice stsservicecookie ak_bmsc bm_sv bm_sz bm_mi
    _abck incap_ses_* visid_incap_* nlbi_* datadome _ga _ga_* _gid _gat* _gcl_* __utm* _fbp _fbc _hj* _uet* _clck _clsk
    amp_(?:mktg_)?[0-9a-f]{6}* mp_*_mixpanel ph_*_posthog ajs_anonymous_id _dd_s __hs* hubspotutk
"""
_UNCOUNTED_COOKIE = re.compile("|".join(_INFRASTRUCTURE_COOKIES.replace("*", ".*").split()), re.IGNORECASE)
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
        _add(counted, name, value)
    return counted


def credential_headers(request: Request, secrets: Declared) -> dict[str, str | dict[str, str]]:
    """Those that `counted_headers` leaves out because they say who is asking. `cookie` has each cookie by its name."""
    headers: dict[str, str] = {}
    cookies: dict[str, str] = {}
    for spelling, value in request.headers:
        if (name := spelling.lower()) == "cookie" and is_credential_header(name, secrets):
            for cookie in filter(None, map(str.strip, value.split(";"))):
                key, equals, content = cookie.partition("=")
                if not _UNCOUNTED_COOKIE.fullmatch(key):
                    _add(cookies, key if equals else "", content if equals else key)
        elif name != "proxy-authorization" and is_credential_header(name, secrets):
            _add(headers, name, value.strip())
    return {**headers, "cookie": cookies} if cookies else {**headers}


def _add(values: dict[str, str], name: str, value: str) -> None:
    values[name] = f"{values[name]}, {value}" if name in values else value
