"""How Playhead itself reaches origins: whom it trusts, and through which proxy, as its own environment says."""

import base64
import ipaddress
import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playhead_addons.protocol import Route, Upstream
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import DEFAULT_PORTS


def trusted(environ: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Returns the file and the folder of authorities that origins are verified against."""
    if file := environ.get("SSL_CERT_FILE"):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise PlayheadError(f"SSL_CERT_FILE names {file}, which cannot be used: {cause}") from None
        return file, environ.get("SSL_CERT_DIR") or None
    system = ssl.get_default_verify_paths()
    return system.cafile, system.capath


def trusted_certificates(environ: Mapping[str, str]) -> bytes:
    file = environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile
    return Path(file).read_bytes() if file and Path(file).is_file() else b""


def route(environ: Mapping[str, str]) -> Route | None:
    """Chains through the proxy that the agent would have used without Playhead, if there is one."""
    upstreams = {scheme: _upstream(environ, f"{scheme}_proxy") for scheme in DEFAULT_PORTS}
    if not any(upstreams.values()):
        return None
    exempt = (environ.get("no_proxy") or environ.get("NO_PROXY", "")).lower().replace(",", " ").split()

    def choose(scheme: str, host: str, port: int) -> Upstream | None:
        return None if any(_covers(entry, host.lower(), port) for entry in exempt) else upstreams.get(scheme)

    return choose


def _upstream(environ: Mapping[str, str], variable: str) -> Upstream | None:
    name = next((name for name in (variable, variable.upper(), "all_proxy", "ALL_PROXY") if environ.get(name)), None)
    if name is None:
        return None
    try:
        url = urlsplit(environ[name] if "://" in environ[name] else "http://" + environ[name])
        host, port = url.hostname, url.port
    except ValueError:
        host = None
    # The value is not shown: it may hold a password.
    if not host:
        raise PlayheadError(f"{name} is not a proxy URL, as in http://proxy.example:3128")
    if url.scheme not in DEFAULT_PORTS:
        raise PlayheadError(f"{name} names a {url.scheme} proxy, and Playhead can only chain through an HTTP one")
    credentials = f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode()
    authorization = "Basic " + base64.b64encode(credentials).decode() if url.username else ""
    return Upstream(
        "https" if url.scheme == "https" else "http", host, port or DEFAULT_PORTS[url.scheme], authorization
    )


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY (`*`, a domain, `host:port`, an address or a network) covers an origin."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
        return entry == "*" or host == domain or host.endswith("." + domain)
