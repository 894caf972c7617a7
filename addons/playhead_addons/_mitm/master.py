"""Assembles mitmproxy with only the addons that proxying needs.

`mitmproxy.addons` imports every addon, and with them Flask and an LDAP client, which would slow each start. So an empty
package stands in for it during our imports. Then it is forgotten, and anyone else's import gets the real one.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import override

from mitmproxy import certs, options
from mitmproxy.proxy import commands, events, layer, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as mitm

from playhead_addons._mitm.connection import Commands, Redirected
from playhead_addons._mitm.streams import Streams, untouched

# mitmproxy hangs up after ten silent minutes. Whether a silence is too long is for the client to decide.
_IDLE_TIMEOUT_S = 365 * 24 * 3600


@contextmanager
def _without_the_other_addons() -> Iterator[None]:
    if "mitmproxy.addons" in sys.modules or not (spec := find_spec("mitmproxy.addons")):
        yield
        return
    sys.modules[spec.name] = module_from_spec(spec)
    try:
        yield
    finally:
        # Python does not import the parent of a module that it has, so those that came through the stand-in go too.
        for name in [name for name in sys.modules if name.startswith((spec.name, "mitmproxy.master"))]:
            del sys.modules[name]
        vars(sys.modules["mitmproxy"]).pop("master", None)


with _without_the_other_addons():
    from mitmproxy.addons.next_layer import NeedsMoreData, NextLayer
    from mitmproxy.addons.proxyserver import Proxyserver
    from mitmproxy.addons.tlsconfig import TlsConfig
    from mitmproxy.master import Master


def create_master(authority: Path, ca_file: str | None, ca_folder: str | None, *addons: object) -> Master:
    """`authority` signs the certificates that clients are shown. Origins are verified against the other two."""
    master = Master(options.Options())
    master._legacy_log_events.uninstall()  # It would hand each log record of the whole process to the addons.
    master.addons.add(Proxyserver(), _Tls(authority), *addons)  # type: ignore[no-untyped-call]
    master.options.update(  # type: ignore[no-untyped-call]
        server=False,
        connection_strategy="lazy",
        tcp_timeout=_IDLE_TIMEOUT_S,
        validate_inbound_headers=False,
        ssl_verify_upstream_trusted_ca=ca_file,
        ssl_verify_upstream_trusted_confdir=ca_folder,
    )
    return master


class _Tls(TlsConfig):
    """Signs with the given authority. The stock addon would make its own in the home directory."""

    def __init__(self, authority: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self.certstore = certs.CertStore.from_files(authority, Path(scratch, "dhparam.pem"))

    @override
    def configure(self, updated: set[str]) -> None:
        pass


class LayerChooser(NextLayer):
    """Decides what a connection's bytes are: HTTP for `Streams`, a tunnel to ask about, or bytes to leave untouched."""

    name = "nextlayer"

    def __init__(self, may_tunnel: Callable[[Context], bool], passes: Callable[[Context, str], bool]) -> None:
        self._may_tunnel = may_tunnel
        self._passes = passes

    @override
    def _next_layer(self, context: Context, data_client: bytes, data_server: bytes) -> layer.Layer | None:
        if isinstance(context.layers[-1], Redirected) and self._passes_redirected(context, data_client):
            return untouched(context)
        depth = len(context.layers)
        chosen = super()._next_layer(context, data_client, data_server)
        if isinstance(chosen, layers.ServerTLSLayer):
            return chosen
        del context.layers[depth:]
        cleartext_http2 = data_client.startswith(b"PRI * HTTP/2") and context.client.alpn != b"h2"
        if isinstance(chosen, mitm.HttpLayer) and not cleartext_http2:
            return Streams(context, chosen.mode)
        if context.server.address and self._may_tunnel(context):
            return layers.TCPLayer(context, ignore=True)
        return _Hangup(context)

    def _passes_redirected(self, context: Context, data_client: bytes) -> bool:
        """Asks by address before the client has said anything, since the server may speak first; then by TLS name."""
        assert context.server.address
        if not data_client:
            if self._passes(context, context.server.address[0]):
                return True
            raise NeedsMoreData
        hello = self._get_client_hello(context, data_client)
        return bool(hello and hello.sni and self._passes(context, hello.sni))


class _Hangup(layer.Layer):
    @override
    def _handle_event(self, event: events.Event) -> Commands[None]:
        if isinstance(event, events.Start):
            yield commands.CloseConnection(self.context.client)
