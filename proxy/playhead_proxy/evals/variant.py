"""A variant is one way to send a model call: as it was, or changed, or to another endpoint."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.client import ModelRequest
from playhead_proxy.evals.credentials import Access
from playhead_proxy.evals.results import BASELINE
from playhead_proxy.model import DEFAULT_PORTS, Request, header
from playhead_proxy.redact import Declared
from playhead_proxy.wire.hosted import stored_conversation
from playhead_proxy.wire.providers import provider_at, route_of
from playhead_proxy.wire.steering import Steering, steered

# What a provider's SDK puts behind its base URL.
_TAIL = re.compile(
    r"/(?:(?:chat/)?completions|responses|embeddings)$"
    r"|/v\d\w*/(?:messages|complete|chat|generate|embed)$|/v\d\w*/(?:models|projects)/.*|/model/.*|/api/\w+$"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    name: str = BASELINE
    steering: Steering = field(default_factory=Steering)
    endpoint: str | None = None
    """This base URL has passed `check_endpoint`."""
    key_variable: str | None = None
    accept_finish: tuple[str, ...] = ()

    @property
    def changes_calls(self) -> bool:
        return bool(self.steering or self.endpoint)

    def question(
        self, request: Request, secrets: Declared, timeout: float = 600.0, *, is_agents: bool = False
    ) -> ModelRequest:
        """Raises `PlayheadError` for a change that this call has no place for."""
        try:
            changed = steered(request, self.steering)
        except ValueError as error:
            raise PlayheadError(f"{self.name} cannot change {request.authority}{request.path}: {error}") from None
        if kept := stored_conversation(changed):
            raise PlayheadError(
                "the provider would add every trial to the stored conversation that this call names. "
                f'In a suite, unset = ["{kept}"] sends it without that history'
            )
        if self.endpoint:
            changed = sent_to(changed, self.endpoint)
        # The agent meant its key for its own address, and its signature for its own request.
        is_signed = header(request.headers, "authorization").startswith("AWS4-")
        stays = changed == request if is_signed else changed.url.split("/")[:3] == request.url.split("/")[:3]
        # Only a call to Bedrock can be signed anew. Any other would be given a key that was never meant for its host.
        route = route_of(request, by_path_alone=True)
        is_bedrocks = (provider_at(request.host) or (route and route.provider)) == "bedrock"
        is_named = bool(self.endpoint) or (is_agents and is_bedrocks and not self.key_variable)
        access = Access(is_named, self.key_variable, is_agents and stays)
        return ModelRequest(changed, access, secrets, timeout, self.accept_finish)


def check_endpoint(url: str) -> str:
    """Raises ValueError, without repeating what may be a password."""
    parts = urlsplit(url)
    if parts.username is not None or parts.query:
        raise ValueError("it must be a base URL, with no user and no query; a key belongs in a variable")
    if parts.scheme not in DEFAULT_PORTS or not parts.hostname or parts.port == 0 or not url.isascii() or " " in url:
        raise ValueError("it must be a base URL, as in http://localhost:8000/v1")
    return url


def sent_to(request: Request, endpoint: str) -> Request:
    """`endpoint` is a base URL as the provider's SDK takes it, or the call's whole URL. A bare host keeps the path."""
    parts = urlsplit(endpoint)
    base, path = parts.path.rstrip("/"), request.path
    if base:
        found = _TAIL.search(path[-2000:])
        tail = found[0] if found else path
        # People give Anthropic's base URL with and without its `/v1`.
        shared = [at for at, mark in enumerate(tail + "/") if mark == "/" and base.endswith(tail[:at])]
        path = base + tail[max(shared, default=0) :]
    assert parts.hostname
    port = parts.port or DEFAULT_PORTS[parts.scheme]
    target = f"{path}?{request.query}" if request.query else path
    return replace(request, scheme=parts.scheme, host=parts.hostname, port=port, target=target)
