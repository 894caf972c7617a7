"""mitmproxy's master and the three built-in addons that Playhead uses.

`mitmproxy.addons` imports every addon, and with them Flask and an LDAP client, which would slow each start. So an empty
package stands in for it during these imports. Then it is forgotten, and anyone else's import gets the real one.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec

__all__ = ["Master", "NeedsMoreData", "NextLayer", "Proxyserver", "TlsConfig"]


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
