"""websockets 15 and later, which can open the tunnel itself and only has to be told to."""

from __future__ import annotations

from playhead._hook import addresses, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OWN_DESTINATION = {"sock", "unix", "host", "port", "address"}


def _proxy_url() -> str | None:
    return "http://" + addresses.join(*addresses.PROXY) if addresses.has_proxy() else None


def route(client: Any) -> None:
    real = client.get_proxy
    patching.wrap(client, "get_proxy", lambda uri: real(uri) or _proxy_url())
    entry = getattr(client, "reconnect", client.connect)
    if isinstance(entry, type):
        _default_to_proxy(entry, "__init__")
    else:
        _default_to_proxy(client, "connect")


def _default_to_proxy(owner: object, name: str) -> None:
    real = getattr(owner, name)

    def connect(*arguments: object, **options: object) -> object:
        if options.get("proxy", True) is None and not any(options.get(key) for key in _OWN_DESTINATION):
            options["proxy"] = _proxy_url()
        return real(*arguments, **options)

    patching.wrap(owner, name, connect)
