"""Runs on disk, in one LMDB file that many processes share. docs/ describes the format.

`writer` queues changes, and commits them in batches on a thread of its own. `catalog` stores a run and its indexes,
`records` its steps and notes, and `bodies/` their bytes, each as the difference from an earlier body. All of them put
checksummed records into a `table`, under `keys`, in a transaction of `environment`. `reader` goes the same way back.
The tables are those of `lmdb_file/`, which checks each page before it is used. `directory` and `locks` look after the
files, `selection` chooses runs, `rebuilding` rewrites them all, and `salvage` saves what it can from a damaged file.

These always hold:

- A write is acknowledged only once it is synced, and a crash leaves the last commit whole.
- Damage is reported as an error. It never ends the process with a signal, and never reads as other data or as absence.
- A blob never changes and belongs to one run, so a loaded run needs no transaction held open. If the run is rewritten
  meanwhile, its steps read as they are now.
- A run that was left recording reads as interrupted as soon as its writer is gone.
- The cost of opening a store, of reading one step or of listing the newest runs does not grow with the store.
"""

from playhead_proxy.store.catalog import KEEP, is_kept
from playhead_proxy.store.directory import compact, file_size
from playhead_proxy.store.errors import StoreError
from playhead_proxy.store.reader import Store, kinds
from playhead_proxy.store.rebuilding import rebuild
from playhead_proxy.store.salvage import VerifyResult, verify
from playhead_proxy.store.selection import RunFilter, expired
from playhead_proxy.store.writer import Writer

__all__ = [
    "KEEP",
    "RunFilter",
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
