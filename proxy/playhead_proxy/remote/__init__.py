"""Runs in object storage. docs/ describes the layout.

`bucket` moves bytes, and `objects` turns a run into named objects and back. `shipped` sends a store's run and
remembers that, and `shipper` does so in the background. `catalog` finds runs, helped by each one's `bloom` filter, and
`pulling` brings one into a store.

These always hold:

- An object never changes, so writers have nothing to agree on. It is deleted only to take a secret out of the bucket.
- A run's summary is written last, so a listing shows only whole runs.
- A run counts as shipped only once its copy has been shown to load. Until then, retention leaves it in the store.
- What is fetched is untrusted. It is checked and redacted as any fixture is, and never changes a step in the store.
"""

from playhead_proxy.remote.shipper import Shipper

__all__ = ["Shipper"]
