"""Runs on disk. `Store` reads them and `Writer` writes them; docs/store.md describes the format."""

from playhead_proxy.store.errors import StoreError
from playhead_proxy.store.reader import Store
from playhead_proxy.store.writer import Writer

__all__ = ["Store", "StoreError", "Writer"]
