"""The LMDB environment: opened once per process, checked before it is touched, and grown as it fills.

Replacing the memory map ends every transaction in the process. So a transaction here is a function call, never an
object that a caller keeps, and the map is replaced only while no such call is under way.
"""

import errno
import mmap
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import lmdb

from playhead_proxy.store import pages, version
from playhead_proxy.store.directory import DATA_FILE, LMDB_0_9
from playhead_proxy.store.errors import Damage, Refusal
from playhead_proxy.store.gate import Gate
from playhead_proxy.store.locks import locked
from playhead_proxy.store.table import Table

FIRST_MAP_SIZE = 64 << 20
_LARGEST_GROWTH = 1 << 30
_NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)

_opened: dict[tuple[int, int, int], "Environment"] = {}
_opening = threading.Lock()


class Environment:
    @classmethod
    def acquire(cls, path: Path) -> "Environment":
        """This process's environment for the store at `path`. Each call needs a `release`."""
        # LMDB's last user tears down the lock table as it leaves, which must not overlap with another's arrival.
        with _opening, locked(path):
            file = (path / DATA_FILE).stat()
            identity = (os.getpid(), file.st_dev, file.st_ino)
            if identity not in _opened:
                _opened[identity] = cls(path, identity)
            _opened[identity]._users += 1
            return _opened[identity]

    def __init__(self, path: Path, identity: tuple[int, int, int]) -> None:
        self._path = path
        self._identity = identity
        self._users = 0
        self._gate = Gate()
        with ExitStack() as resources:
            self._file = os.open(path / DATA_FILE, os.O_RDONLY)
            resources.callback(os.close, self._file)
            self._length = 0
            pages.check(self._file)
            self._lmdb = resources.enter_context(_open(path))
            self.is_writable = not self._lmdb.flags()["readonly"]
            self.clear_dead_readers()
            if self.read(version.check) < version.CURRENT:
                self.write(version.migrate)
            self._resources = resources.pop_all()

    def release(self) -> None:
        with _opening, ExitStack() as held:
            self._users -= 1
            if self._users:
                return
            del _opened[self._identity]
            with suppress(OSError):  # the directory may be gone
                held.enter_context(locked(self._path))
            with self._gate.alone():
                self._resources.close()

    def read[T](self, work: Callable[[Table], T]) -> T:
        return self._transact(work, write=False)

    def write[T](self, work: Callable[[Table], T]) -> T:
        """Returns once the changes are on disk. `work` is run again from the start if the map had to grow."""
        return self._transact(work, write=True)

    def bytes_in_use(self) -> int:
        """The pages that hold records, without those that are free."""
        with self._gate.shared():
            self._check_length()
            tree = self._lmdb.stat()
        return tree["psize"] * (tree["branch_pages"] + tree["leaf_pages"] + tree["overflow_pages"])

    def clear_dead_readers(self) -> None:
        """A reader that was killed keeps its snapshot's pages from being used again, and the file grows fast."""
        with self._gate.shared():
            self._lmdb.reader_check()

    def _transact[T](self, work: Callable[[Table], T], *, write: bool) -> T:
        if os.getpid() != self._identity[0]:
            raise Refusal("was opened before this process was forked. Open it in the child alone.")
        while True:
            with self._gate.shared():
                self._check_length()
                try:
                    with self._lmdb.begin(write=write) as transaction:
                        result = work(Table(transaction))
                except (lmdb.MapFullError, lmdb.MapResizedError):
                    outgrown = self._lmdb.info()["map_size"]
                else:
                    if write:
                        self._check_length()
                    return result
            self._grow(outgrown)

    def _grow(self, outgrown: int) -> None:
        with self._gate.alone():
            if self._lmdb.info()["map_size"] > outgrown:
                return
            size = max(outgrown, self._length)
            size += min(size, _LARGEST_GROWTH)
            # LMDB unmaps before it maps, and a failure in between is final. So see first whether there is room.
            mmap.mmap(-1, size - outgrown, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ).close()
            self._lmdb.set_mapsize(size)

    def _check_length(self) -> None:
        """Touching a mapped page beyond the end of the file is SIGBUS. LMDB itself never shortens the file."""
        expected = self._length
        length = os.fstat(self._file).st_size
        if length < expected:
            raise Damage(f"{DATA_FILE} is truncated to {length:,} of {expected:,} bytes")
        self._length = length


def _open(path: Path) -> lmdb.Environment:
    """With as much access as the files allow. Even a reader writes to the lock file, if it can."""

    def attempt(*, readonly: bool, lock: bool) -> lmdb.Environment:
        return lmdb.open(
            str(path),
            map_size=FIRST_MAP_SIZE,
            readonly=readonly,
            lock=lock,
            create=False,
            mode=0o600,
            max_readers=254,
            lib_version=LMDB_0_9,
        )

    for readonly in (False, True):
        try:
            return attempt(readonly=readonly, lock=True)
        except lmdb.Error as error:
            if error.code not in _NOT_WRITABLE:
                raise
    return attempt(readonly=True, lock=False)
