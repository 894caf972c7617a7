"""Where the proxy is, and hosts and ports as the launcher spells them."""

import _thread
import os

_LOCALHOST = ("", "localhost", "127.0.0.1", "0.0.0.0", "::", "::1")
_thread_state = _thread._local()


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return plain(host), int(port) if port.isdecimal() else 0


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def plain(host: str | bytes | None) -> str:
    """One spelling for the many that the socket module accepts."""
    text = host.decode("latin-1") if isinstance(host, bytes | bytearray) else host or ""
    text = text.strip("[]").rstrip(".").lower()
    return text.removeprefix("::ffff:") if "." in text else text


def is_numeric(host: str) -> bool:
    parts = host.split(".")
    return ":" in host or (len(parts) == 4 and all(part.isdecimal() for part in parts))


def is_local(host: str) -> bool:
    return host in _LOCALHOST or host.endswith(".localhost") or (host.startswith("127.") and is_numeric(host))


def same_host(one: str, other: str) -> bool:
    """A client of `localhost` tries each of its addresses, so they count as one."""
    return one == other or (one in _LOCALHOST and other in _LOCALHOST)


def of_url(url: str) -> tuple[str, int]:
    return split(url.rpartition("://")[2].partition("/")[0].rpartition("@")[2])


def is_playhead(host: str, port: int) -> bool:
    """Whether it is the proxy or the control port."""
    return any(port == own_port and same_host(plain(host), own_host) for own_host, own_port in (PROXY, CONTROL))


def exempt_this_thread() -> None:
    """For the threads of a proxy that runs inside the agent's process."""
    _thread_state.is_exempt = True


def is_exempt() -> bool:
    return hasattr(_thread_state, "is_exempt")


def has_proxy() -> bool:
    return bool(PROXY[1]) and not is_exempt()


# Read at start-up, before the agent can change its environment. `in_process` sets them for a block.
PROXY = split(os.environ.get("PLAYHEAD_PROXY", ""))
CONTROL = of_url(os.environ.get("PLAYHEAD_URL", ""))
CERTIFICATE = os.environ.get("PLAYHEAD_CA", "")
