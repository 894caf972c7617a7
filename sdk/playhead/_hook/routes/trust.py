"""Adds Playhead's authority to whatever bundle a client chooses, since the proxy answers in every origin's name."""

from __future__ import annotations

import os

from playhead._hook import addresses, patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def extend(ssl: Any) -> None:
    load = ssl.SSLContext.load_verify_locations

    def also_ours(method: str) -> None:
        real = getattr(ssl.SSLContext, method)

        def extended(self: Any, *arguments: object, **options: object) -> None:
            real(self, *arguments, **options)
            # A server's bundle says which clients it admits.
            if self.protocol != ssl.PROTOCOL_TLS_SERVER and os.path.exists(addresses.CERTIFICATE):
                load(self, addresses.CERTIFICATE)

        patching.wrap(ssl.SSLContext, method, extended)

    also_ours("load_verify_locations")
    also_ours("set_default_verify_paths")
