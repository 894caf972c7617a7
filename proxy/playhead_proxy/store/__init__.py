"""Runs on disk. `Store` reads them and `Writer` writes them; docs/store.md describes the format."""

from playhead_proxy.store.catalog import KEEP, is_kept
from playhead_proxy.store.directory import compact, file_size
from playhead_proxy.store.errors import StoreError
from playhead_proxy.store.maintenance import expired, rebuild
from playhead_proxy.store.reader import Store, kinds
from playhead_proxy.store.salvage import VerifyResult, verify
from playhead_proxy.store.writer import Writer

__all__ = [
    "KEEP",
    "Store",
    "StoreError",
    "VerifyResult",
    "Writer",
    "compact",
    "expired",
    "file_size",
    "is_kept",
    "kinds",
    "rebuild",
    "verify",
]
