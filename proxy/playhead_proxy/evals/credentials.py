"""Chooses the key that a resent call gets.

A run may come from a stranger, so its host alone earns no key unless it is the provider's own or on loopback.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import DEFAULT_PORTS, Request, without
from playhead_proxy.redact import PLACEHOLDER, Declared, is_credential_header, neutral
from playhead_proxy.server.address import Address
from playhead_proxy.wire.providers import PROVIDERS, provider_at, provider_named, route_of

_HOST = re.compile(r"[\w.-]{1,253}|[0-9a-fA-F:.]{2,45}", re.ASCII)
_REGION = re.compile(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.")
# A bucket called `bedrock-runtime-x` has a host under amazonaws.com too.
_BEDROCK = re.compile(rf"bedrock-(?:runtime|mantle)(?:-fips)?{_REGION.pattern}(?:amazonaws\.com|api\.aws)")


@dataclass(frozen=True, slots=True)
class Access:
    """This is what the user has said about where a call goes."""

    is_named: bool = False
    """The address is the user's own word, and not just a run's."""
    variable: str | None = None
    is_agents: bool = False
    """The request has just come from the user's agent, whose own credentials it keeps."""


def authorised(request: Request, access: Access, environ: Mapping[str, str], declared: Declared) -> Request:
    """Puts this machine's key in place of the recorded credentials. Raises `PlayheadError` if it lacks one."""
    if not _HOST.fullmatch(request.host) or request.scheme not in DEFAULT_PORTS or not request.target.startswith("/"):
        raise PlayheadError(f"the call's address is not a valid one: {request.url[:200]}")
    if access.is_agents and not access.variable:
        return request
    bare = _without_credentials(request, declared)
    route = route_of(request, by_path_alone=True)
    speaks = route.provider if route else "openai"
    own, named = _own_provider(request), _provider_named_for(request, speaks, environ)
    is_local = Address(request.host.lower(), request.port).is_loopback
    if access.variable and own.upper() not in access.variable.upper():
        own = ""  # Nothing says that this key is that provider's.
    if not (own or named or is_local or access.is_named):
        if bare == request and not access.variable:
            return bare
        raise PlayheadError(
            f"a run alone cannot send {access.variable or 'your key'} to {request.authority}. "
            f"If you trust it, name it as the endpoint: {request.scheme}://{request.authority}"
        )
    usual = [*filter(None, (provider_at(request.host), named))] or [speaks]
    headers = {
        variable: header
        for name in usual
        for variable, header in (provider_named(name).keys or {f"{name.upper()}_API_KEY": "authorization"}).items()
    }
    first = next(iter(headers))
    for variable in [access.variable] if access.variable else headers:
        if key := environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise PlayheadError(f"{variable} holds a character that no key has")
            header = headers.get(variable, headers[first])
            value = f"Bearer {key}" if header == "authorization" else key
            return replace(bare, headers=(*bare.headers, (header, value)))
    if "bedrock" in usual and not access.variable:
        return _signed(bare, environ)
    if access.variable or own:
        raise PlayheadError(f"there is no key for {request.authority}: set {access.variable or first}")
    return bare


def _without_credentials(request: Request, declared: Declared) -> Request:
    kept = (pair for pair in request.headers if not is_credential_header(pair[0].lower(), declared))
    query = "&".join(
        part for part in request.query.split("&") if PLACEHOLDER not in neutral(part) and not part.startswith("key=")
    )
    target = request.target if query == request.query else f"{request.path}?{query}".removesuffix("?")
    return replace(request, headers=tuple(kept), target=target)


def _own_provider(request: Request) -> str:
    """Azure's hosts are its customers', and anyone may be one."""
    provider = provider_at(request.host) if (request.scheme, request.port) == ("https", 443) else ""
    is_customers = provider == "azure" or (provider == "bedrock" and not _BEDROCK.fullmatch(request.host))
    return "" if is_customers else provider


def _provider_named_for(request: Request, speaks: str, environ: Mapping[str, str]) -> str:
    """With a variable such as OPENAI_BASE_URL, the user has told a provider's SDK to send its key to an address."""
    given = ((each.name, environ.get(variable, "")) for each in PROVIDERS for variable in each.address_variables)
    named = [name for name, url in given if _is_at(request, url)]
    return speaks if speaks in named else next(iter(named), "")


def _is_at(request: Request, url: str) -> bool:
    try:
        parts = urlsplit(url.strip())
        address = parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return False
    return address == (request.scheme, request.host.lower(), request.port)


def _signed(request: Request, environ: Mapping[str, str]) -> Request:
    try:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.session import get_session
    except ImportError:
        raise PlayheadError("Bedrock needs AWS_BEARER_TOKEN_BEDROCK, or botocore installed to sign the call") from None
    keys = get_session().get_credentials()
    if keys is None:
        raise PlayheadError(f"there is no key for {request.authority}: set AWS_BEARER_TOKEN_BEDROCK, or sign in to AWS")
    in_host = _REGION.search(request.host)
    region = in_host[1] if in_host else environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION", "us-east-1")
    headers = dict(without(request.headers, "x-amz-date", "x-amz-content-sha256"))
    signing = AWSRequest(request.method, request.url, headers, data=request.body)
    SigV4Auth(keys.get_frozen_credentials(), "bedrock", region).add_auth(signing)
    return replace(request, headers=tuple(signing.headers.items()))
