"""Stand-ins under real host names, behind a company's proxy that leads nowhere else."""

from collections.abc import Callable

from tests.harness.corporate_proxy import CorporateProxy
from tests.harness.listener import Listener
from tests.harness.origin import Origin
from tests.harness.playhead import Playhead


def host(
    playhead: Playhead, make_origin: Callable[..., Origin], listeners: list[Listener], *names: str
) -> list[Origin]:
    """An origin for each name. Whatever `playhead` starts from now on reaches these, and no other host."""
    origins = [make_origin(host=name) for name in names]
    proxy = CorporateProxy({f"{name}:443": origin.port for name, origin in zip(names, origins, strict=True)})
    listeners.append(proxy)
    playhead.env.update(HTTPS_PROXY=proxy.url, HTTP_PROXY=proxy.url)
    return origins
