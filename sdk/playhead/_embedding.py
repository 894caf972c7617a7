"""All that the product may import of the SDK's private parts, apart from `_kinds`. It is no interface for agents.

The product runs the SDK's code in three places: in a test's process, in the MCP shim, and in the file guard. Each name
is imported when it is first asked for, so a command that needs one does not pay for the rest.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playhead._boundary.decorator import definition_of as definition_of
    from playhead._boundary.decorator import find_boundaries as find_boundaries
    from playhead._boundary.served import CANCEL_TIMEOUT_S as CANCEL_TIMEOUT_S
    from playhead._client.control import ControlClient as ControlClient
    from playhead._client.control import Unreachable as Unreachable
    from playhead._client.link import Link as Link
    from playhead._client.link import attach as attach
    from playhead._client.link import run_field as run_field
    from playhead._context import Scope as Scope
    from playhead._context import inherited_scope as inherited_scope
    from playhead._context import new_id as new_id
    from playhead._hook import addresses as addresses
    from playhead._hook import file_guard as file_guard
    from playhead._hook import in_process as in_process
    from playhead._hook import journal as journal
    from playhead._hook import patching as patching
    from playhead._runtime import now as now
    from playhead._runtime import running_asyncio as running_asyncio
    from playhead._values import decode as decode
    from playhead._values import encode as encode

_NAMES = {
    # To replay inside a test's process, and to call one recorded boundary again.
    "_boundary.decorator": ("definition_of", "find_boundaries"),
    "_runtime": ("now", "running_asyncio"),
    "_values": ("decode", "encode"),
    # To speak the SDK's protocol, as the MCP shim does.
    "_boundary.served": ("CANCEL_TIMEOUT_S",),
    "_client.control": ("ControlClient", "Unreachable"),
    "_client.link": ("Link", "attach", "run_field"),
    "_context": ("Scope", "inherited_scope", "new_id"),
    # The modules of the start-up hook that also work in a process that is running already.
    "_hook": ("addresses", "file_guard", "in_process", "journal", "patching"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _NAMES.items():
            if name in names:
                return getattr(__import__(f"playhead.{module}", fromlist=[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
