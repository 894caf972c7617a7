"""Importing this, before mitmproxy, spares a good part of the time that mitmproxy takes to import.

`mitmproxy.addons` imports all of its addons, and with them Flask and an LDAP client. Playhead uses four. So the
package is registered empty, and fills itself only if someone asks it for something that is not a submodule.
"""

import sys
from importlib.util import find_spec, module_from_spec

_PACKAGE = "mitmproxy.addons"


def _defer() -> None:
    spec = None if _PACKAGE in sys.modules else find_spec(_PACKAGE)
    if spec is None or (loader := spec.loader) is None:
        return
    package = sys.modules[_PACKAGE] = module_from_spec(spec)

    def fill(name: str) -> object:
        if name.startswith("__") or find_spec(f"{_PACKAGE}.{name}"):
            raise AttributeError(name)
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = fill
    vars(sys.modules["mitmproxy"])["addons"] = package


_defer()
