"""Runs in object storage. docs/object-storage.md describes the layout.

`bucket` moves bytes, `keys` names them, and `parcel` turns a run into objects and back. `shipper` and `ledger` send
runs, `catalog` and `sieve` find them, and `pulling` brings them into a store.
"""

from playhead_proxy.remote.shipper import Shipper

__all__ = ["Shipper"]
