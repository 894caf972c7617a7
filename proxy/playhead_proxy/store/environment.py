"""The LMDB environment: opened once per process, checked before it is touched, and grown as it fills.

Replacing the memory map ends every transaction in the process. So a transaction here is a function call, never an
object that a caller keeps, and the map is replaced only while no such call is under way.
"""

import errno
import fcntl
import logging
import mmap
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import lmdb

from playhead_proxy.store import catalog
from playhead_proxy.store.directory import LMDB_0_9
from playhead_proxy.store.errors import FAILURES, NOT_WRITABLE, StoreDamage, StoreRefusal
from playhead_proxy.store.lmdb_file import audit, tree
from playhead_proxy.store.lmdb_file.tree import DATA_FILE, Header, Tree, WriteTable
from playhead_proxy.store.locks import locked

logger = logging.getLogger(__name__)

FIRST_MAP_SIZE = 64 << 20
_LARGEST_GROWTH = 1 << 30
_CHECKSUM_FILE = "free-pages.crc"
_READERS, _READS_AT_ONCE = 254, 32
_LOCK_FILE_SIZE = 16 << 10
_ATTEMPTS_AT_A_HEADER = 100

_opened: dict[tuple[int, int, int], "Environment"] = {}
_opening = threading.Lock()


class Environment:
    @classmethod
    def acquire(cls, path: Path) -> "Environment":
        """Returns this process's environment for the store at `path`. Each call needs a `release`."""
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
        self._trusts_free_lists = False
        self._writing, self._reading = threading.Lock(), threading.Semaphore(_READS_AT_ONCE)
        self._entrance = threading.Lock()
        with ExitStack() as resources:
            self._file = resources.enter_context(locked(path / DATA_FILE, fcntl.LOCK_SH))  # see directory.py
            self._length = 0
            self._tree: Tree | None = None
            audit.check(self._file)
            self._page_size = tree.read_header(self._file, 0, 0).page_size
            _reserve_lock_file(path)
            self._lmdb = resources.enter_context(_open(path))
            self.is_writable = not self._lmdb.flags()["readonly"]
            self.clear_dead_readers()
            if self.read(catalog.check_version) < catalog.FORMAT_VERSION and self.is_writable:
                with suppress(StoreDamage):  # It is then read as it is, like one that is not writable.
                    self.write(catalog.migrate)
                    logger.info("The store at %s was converted to format %d", path, catalog.FORMAT_VERSION)
            self._resources = resources.pop_all()

    def release(self) -> None:
        with _opening, ExitStack() as held:
            self._users -= 1
            if self._users:
                return
            del _opened[self._identity]
            with suppress(OSError):  # the directory may be gone
                held.enter_context(locked(self._path))
            if self._trusts_free_lists:
                with suppress(*FAILURES):  # Without the checksum, the next writer walks the pages.
                    self.inspect(self._leave_checksum)
            with self._alone():
                self._resources.close()

    def read[T](self, work: Callable[[Tree], T]) -> T:
        return self._transact(lambda _, header: work(self._tree_of(header)), write=False)

    def inspect[T](self, work: Callable[[int, Header], T]) -> T:
        """Gives `work` the file and the last commit's header, and keeps that commit's pages from being overwritten."""
        return self._transact(lambda _, header: work(self._file, header), write=False)

    def write[T](self, work: Callable[[WriteTable], T]) -> T:
        """Returns once the changes are on disk. `work` is run again from the start if the map had to grow."""
        if not self._trusts_free_lists:
            self.inspect(self._check_free_lists)
            self._trusts_free_lists = True
        return self._transact(lambda begun, header: work(WriteTable(begun, self._tree_of(header))), write=True)

    def clear_dead_readers(self) -> None:
        """A reader that was killed keeps its snapshot's pages from being used again, and the file grows fast."""
        with self._shared():
            self._lmdb.reader_check()

    def _check_free_lists(self, file: int, header: Header) -> None:
        """LMDB overwrites whatever page they name, so one wrong number would destroy a page that is in use.

        Only a walk over every page shows that. It is spared if the lists are as the last writer left them.
        """
        with suppress(OSError):
            if (self._path / _CHECKSUM_FILE).read_bytes() == audit.free_lists_checksum(file, header):
                return
        audit.check_pages(file, header)

    def _leave_checksum(self, file: int, header: Header) -> None:
        if self._length > audit.WALKED_UP_TO:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            with open(os.open(self._path / _CHECKSUM_FILE, flags, 0o600), "wb") as left:
                left.write(audit.free_lists_checksum(file, header))

    def _transact[T](self, work: Callable[["lmdb.Transaction[bytes]", Header], T], *, write: bool) -> T:
        if os.getpid() != self._identity[0]:
            raise StoreRefusal("was opened before this process was forked. Open it in the child alone.")
        missed = 0
        while missed < _ATTEMPTS_AT_A_HEADER:
            with self._writing if write else self._shared():
                self._check_length()
                try:
                    with self._lmdb.begin(write=write) as transaction:
                        header = tree.header_of_commit(self._file, transaction.id() - write, self._page_size)
                        if header is None:
                            missed += 1
                            continue
                        result = work(transaction, header)
                except (lmdb.MapFullError, lmdb.MapResizedError):
                    outgrown = self._lmdb.info()["map_size"]
                else:
                    if write:
                        self._check_length()
                    return result
            self._grow(outgrown)
        raise StoreDamage(f"{DATA_FILE} has no header for its last commit")

    def _tree_of(self, header: Header) -> Tree:
        last = self._tree
        if last is None or last.header != header:
            last = self._tree = tree.snapshot(self._file, header)
        return last

    @contextmanager
    def _shared(self) -> Iterator[None]:
        with self._entrance:  # A semaphore is not fair, so a busy reader would keep `_alone` waiting, and all writes.
            self._reading.acquire()
        try:
            yield
        finally:
            self._reading.release()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Holds back all transactions. A write may read, so it is waited for before any read is held back."""
        with self._writing, self._entrance, ExitStack() as held:
            for _ in range(_READS_AT_ONCE):
                held.enter_context(self._reading)
            yield

    def _grow(self, outgrown: int) -> None:
        with self._alone():
            if self._lmdb.info()["map_size"] > outgrown:
                return
            size = max(outgrown, self._length)
            size += min(size, _LARGEST_GROWTH)
            # LMDB unmaps before it maps, and a failure in between is final. So see first whether there is room.
            mmap.mmap(-1, size - outgrown, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ).close()
            self._lmdb.set_mapsize(size)
            logger.debug("The map of %s grew to %d bytes", self._path, size)

    def _check_length(self) -> None:
        """Touching a mapped page beyond the end of the file is SIGBUS. LMDB itself never shortens the file."""
        expected = self._length
        length = os.fstat(self._file).st_size
        if length < expected:
            raise StoreDamage(f"{DATA_FILE} is truncated to {length:,} of {expected:,} bytes")
        self._length = length


def _reserve_lock_file(path: Path) -> None:
    """LMDB maps it with holes, and touching a hole on a full disk is SIGBUS."""
    try:
        with open(os.open(path / "lock.mdb", os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, _LOCK_FILE_SIZE)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise


def _open(path: Path) -> lmdb.Environment:
    """Opens it with as much access as the files allow. Even a reader writes to the lock file, if it can."""
    attempt = partial(
        lmdb.open, str(path), FIRST_MAP_SIZE, create=False, mode=0o600, max_readers=_READERS, lib_version=LMDB_0_9
    )
    for readonly in (False, True):
        try:
            return attempt(readonly=readonly, lock=True)
        except lmdb.Error as error:
            if error.code not in NOT_WRITABLE:
                raise
            logger.debug("Opening %s with less access: %s", path, error)
    return attempt(readonly=True, lock=False)
