"""Reads all of a store to find its damage, and copies what is whole into a new one.

`ReadableRecords` finds every record that passes its checksum, whatever state the file is in. It follows the tree as
far as that is sound. If it is broken anywhere, all other pages are searched too. Those that are free, or may be, hold
earlier versions of records and runs that were removed, so what comes from them is *doubtful*. `SalvagedRun` puts one
run together from those records, and lists what it has lost.
"""

import fcntl
import os
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, product
from pathlib import Path

from playhead_proxy.model import Call, Failure, FailureKind, Kind, Note, Outcome, Run, Status, Step
from playhead_proxy.store import catalog, directory, keys
from playhead_proxy.store.bodies import BlobCache, BodyReader
from playhead_proxy.store.environment import Environment
from playhead_proxy.store.errors import DAMAGE, StoreDamage, StoreRefusal, explaining
from playhead_proxy.store.lmdb_file import audit, pages
from playhead_proxy.store.lmdb_file.pages import DATA_FILE, Header, Place
from playhead_proxy.store.lmdb_file.tree import FreePages, Link, Tree
from playhead_proxy.store.locks import locked
from playhead_proxy.store.reader import Store
from playhead_proxy.store.records import StepEntry, get_step, in_order
from playhead_proxy.store.table import Table, unseal, verify_record
from playhead_proxy.store.writer import Writer
from playhead_proxy.text import count

_LOST = Failure(FailureKind.LOST, "it was lost to damage in the store")


class ReadableRecords:
    def __init__(self, file: int, pinned: Header | None) -> None:
        """`pinned` is the last commit's header, if the store could be opened."""
        self.faults: list[str] = []
        self.doubtful: set[bytes] = set()
        self._file = file
        self._length = os.fstat(file).st_size
        self._places: dict[bytes, Place] = {}
        self._visited: set[int] = set()
        self._free: FreePages | None = None
        self._is_header_certain = True
        header = pinned or self._best_header()
        if header:
            self._follow(header)
        if self.faults or not header:
            self._search(header)
        self.keys = sorted(self._places)

    def get(self, key: bytes) -> bytes | None:
        return self._read(self._places[key]) if key in self._places else None

    def onward(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        return map(self._item, range(bisect_left(self.keys, key), len(self.keys)))

    def before(self, key: bytes) -> Iterator[tuple[bytes, bytes]]:
        return map(self._item, reversed(range(bisect_left(self.keys, key))))

    def serial_of(self, key: bytes) -> int | None:
        """Returns the serial of the run that a record belongs to."""
        return self._serial(key, self._places[key])

    def _item(self, index: int) -> tuple[bytes, bytes]:
        return self.keys[index], self._read(self._places[self.keys[index]])

    def _best_header(self) -> Header | None:
        with suppress(StoreDamage):
            return audit.newest(self._file, pages.read_headers(self._file))
        self._is_header_certain = False
        self.faults.append("its last commit cannot be told from its headers")
        found = []
        for slot, size in product((0, 1), pages.PAGE_SIZES):
            with suppress(StoreDamage):
                if (header := pages.read_header(self._file, slot, size)).page_size == size:
                    found.append(header._replace(commit=audit.last_to_free(self._file, header)))
        return max(found, key=lambda header: header.commit, default=None)

    def _follow(self, header: Header) -> None:
        try:
            self._free = FreePages(self._file, header)
            audit.check_pages(self._file, header)
        except StoreDamage as error:
            self.faults.append(str(error))
        with suppress(StoreDamage):
            tree = Tree(self._file, header, header.records, self._free or ())
            if tree.top:
                self._descend(tree, tree.top)

    def _descend(self, tree: Tree, link: Link) -> None:
        try:
            page = tree.page(link)
        except StoreDamage as error:
            self.faults.append(str(error))
            return
        self._visited.add(page.number)
        for index in range(len(page.children)):
            self._descend(tree, link.child(page, index))
        for key, place in zip(page.keys, page.places, strict=False):
            if self._is_whole(key, place):
                self._places[key] = place
            else:
                self.faults.append(f"record {key[:24].hex()} fails its checksum")

    def _search(self, header: Header | None) -> None:
        size = header.page_size if header else pages.guess_page_size(self._file)
        versions: dict[bytes, list[Place]] = {}
        for number in range(2, (self._length + size - 1) // size):
            if number in self._visited:
                continue
            is_in_use = header and self._free and number <= header.last_page and number not in self._free
            for key, place in pages.scavenge(os.pread(self._file, size, number * size).ljust(size, b"\0"), number):
                if (key not in self._places or not self._is_header_certain) and self._is_whole(key, place):
                    if is_in_use:
                        self._places.setdefault(key, place)
                    else:
                        versions.setdefault(key, []).append(place)
        removed = self._removed()
        for key, places in versions.items():
            if self._serial(key, places[0]) not in removed:
                self._adopt(key, places)

    def _removed(self) -> set[int]:
        """Returns the serials of runs that were removed on purpose, if all the others are accounted for."""
        if (record := self.get(keys.CENSUS)) is None:
            return set()
        census = unseal(keys.CENSUS, record)
        present = {serial for key in self._places if (serial := self.serial_of(key)) is not None}
        return set(range(census["serials"])) - present if len(present) >= census["runs"] else set()

    def _adopt(self, key: bytes, places: list[Place]) -> None:
        records = {self._read(place): place for place in places}
        latest = max(records, key=lambda record: _progress(key, record))
        if (known := self.get(key)) is not None:
            if _progress(key, latest) <= _progress(key, known):
                return
        elif len(records) > 1 and keys.is_blob(key):  # one is from a commit that never finished
            return
        self._places[key] = records[latest]
        self.doubtful.add(key)

    def _serial(self, key: bytes, place: Place) -> int | None:
        return int(unseal(key, self._read(place))["serial"]) if key.startswith(keys.RUNS) else keys.serial(key)

    def _is_whole(self, key: bytes, place: Place) -> bool:
        try:
            verify_record(key, self._read(place) if sum(place) <= self._length else b"")
        except StoreDamage:
            return False
        return True

    def _read(self, place: Place) -> bytes:
        return os.pread(self._file, place[1], place[0])


def _progress(key: bytes, record: bytes) -> tuple[int, ...]:
    """The result is greater for a later version of a record, as far as its content tells."""
    value, serial = unseal(key, record), keys.serial(key)
    if key.startswith(keys.RUNS):
        return value["serial"], value["status"] != Status.RECORDING, len(value["pins"])
    if key == keys.CENSUS:
        return (value["serials"],)
    if serial is not None and key == keys.tally(serial):
        return tuple(value)
    if serial is not None and key.startswith(keys.steps(serial)):
        return (max(StepEntry(*value).input, StepEntry(*value).outcome or 0),)
    return ()


@dataclass(frozen=True, slots=True)
class Loss:
    problem: str
    step: int | None = None
    """Counted from 1, as `show` does in the salvaged store."""
    name: str | None = None

    def __str__(self) -> str:
        return self.problem if self.step is None else f"step {self.step} ({self.name}): {self.problem}"


class SalvagedRun:
    """`losses` is complete once `steps` has been gone through."""

    def __init__(self, found: ReadableRecords, serial: int, own_keys: list[bytes]) -> None:
        self.losses: list[Loss] = []
        self._serial = serial
        self._table = table = Table(found)
        self._entries = in_order(table.scan(keys.steps(serial)))
        self.notes = [Note(kind, data) for kind, data in table.scan(keys.notes(serial))]
        indexed = {key for key in own_keys if key.startswith(keys.INDEXES)}
        if record := next((table.get(key) for key in own_keys if key.startswith(keys.RUNS)), None):
            self.run = catalog.run_of(record, len(self._entries))
            self.is_indexed = indexed - found.doubtful == catalog.index_keys(self.run, serial)
        else:
            run_id = next((table.get(key) for key in indexed), f"salvaged-{serial}")
            started = self._entries[0].started if self._entries else 0.0
            self.run = Run(run_id, "salvaged", started, Status.INTERRUPTED, step_count=len(self._entries))
            self.is_indexed = True
            self.losses.append(Loss("its name, status, labels and pins are lost"))
        self._count()
        if any(key in found.doubtful and key not in indexed for key in own_keys):
            self.losses.append(Loss("part of it was found only on pages that may be out of date"))

    def steps(self) -> Iterator[Step]:
        """A damaged step keeps its place, so that its children keep their parent, and refuses to replay."""
        bodies = BodyReader(self._table, self._serial, BlobCache())
        for index, entry in enumerate(self._entries, 1):
            try:
                yield get_step(entry, bodies, with_body=True)
            except StoreDamage:
                step, problem = _what_is_left(entry, bodies)
                self.losses.append(Loss(problem, index, entry.name))
                yield replace(step, outcome=Outcome(entry.started, failure=_LOST))

    def _count(self) -> None:
        try:
            tally = catalog.Tally.read(self._table, self._serial)
        except StoreDamage:
            self.losses.append(Loss("the count of its steps is lost, so some may be missing"))
            return
        for noun, kept, written in (("steps", self._entries, tally.steps), ("notes", self.notes, tally.notes)):
            if len(kept) < written:
                self.losses.append(Loss(f"it has lost {written - len(kept):,} of its {written:,} {noun}"))


def salvaged_runs(found: ReadableRecords) -> Iterator[SalvagedRun]:
    """Yields the runs in order of arrival."""
    by_serial: dict[int, list[bytes]] = {}
    for key in found.keys:
        if (serial := found.serial_of(key)) is not None:
            by_serial.setdefault(serial, []).append(key)
    return (SalvagedRun(found, serial, by_serial[serial]) for serial in sorted(by_serial))


def _what_is_left(entry: StepEntry, bodies: BodyReader) -> tuple[Step, str]:
    try:
        return get_step(entry._replace(outcome=None), bodies, with_body=True), "its outcome is lost"
    except StoreDamage:
        bare = Step(entry.id, Kind(entry.kind), entry.name, entry.started, Call({}), None, entry.parent, entry.mutates)
        return bare, "its input is lost"


@dataclass(slots=True)
class VerifyResult:
    runs: int = 0
    steps: int = 0
    faults: list[str] = field(default_factory=list)
    """What is wrong with the file."""
    damaged: list[tuple[Run, list[Loss]]] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        return not self.faults and not self.damaged


def verify(path: Path, *, salvage: Path | None = None) -> VerifyResult:
    """Other processes may go on writing. The result describes the last commit before it began."""
    with explaining(path, "read"):
        if not directory.has_store(path):
            raise StoreRefusal("does not exist. Name one with --store.")
    if salvage is None:
        return _examine(path, lambda salvaged: deque(salvaged.steps(), maxlen=0))
    with explaining(salvage, "created"):
        if directory.has_store(salvage):
            raise StoreRefusal("exists already. Salvage into a new directory.")
    with Store.open(salvage, create=True) as store, Writer(store) as writer:
        return _examine(path, partial(_copy, writer, set()))


def _examine(path: Path, visit: Callable[[SalvagedRun], object]) -> VerifyResult:
    result = VerifyResult()

    def judge(file: int, header: Header | None) -> None:
        _judge(ReadableRecords(file, header), result, visit)

    with explaining(path, "read"), ExitStack() as held:
        try:
            environment = Environment.acquire(path)
        except DAMAGE as error:
            result.faults.append(str(error))
            judge(held.enter_context(locked(path / DATA_FILE, fcntl.LOCK_SH)), None)
        else:
            held.callback(environment.release)
            environment.inspect(judge)
    result.faults = list(dict.fromkeys(result.faults))
    return result


def _judge(found: ReadableRecords, result: VerifyResult, visit: Callable[[SalvagedRun], object]) -> None:
    table = Table(found)
    if table.get(keys.FORMAT) is not None:
        catalog.check_version(table)
    result.faults += found.faults
    for salvaged in salvaged_runs(found):
        visit(salvaged)
        result.runs += 1
        result.steps += salvaged.run.step_count
        if salvaged.losses:
            result.damaged.append((salvaged.run, salvaged.losses))
        if not salvaged.is_indexed:
            result.faults.append("its indexes do not match its runs")
    census = table.get(keys.CENSUS)
    if census is None:
        result.faults.append("the count of its runs is lost, so some may be missing")
    elif census["runs"] != result.runs:
        result.faults.append(f"it counts {count(census['runs'], 'run')}, but has traces of {result.runs:,}")


def _copy(writer: Writer, used_ids: set[str], salvaged: SalvagedRun) -> None:
    run = salvaged.run
    while run.id in used_ids:  # what is left of a removed run, and one that was given its id afterwards
        run = replace(run, id=f"{run.id}-2")
    used_ids.add(run.id)
    # The losses are known once the steps have been read, which is before the notes are.
    gaps = (Note("gap", {"cause": f"salvaged from a damaged store: {loss}"}) for loss in salvaged.losses)
    writer.copy_in([(replace(run, status=Status.RECORDING), salvaged.steps(), chain(salvaged.notes, gaps))])
    writer.put_run(replace(run, status=Status.INTERRUPTED) if run.status is Status.RECORDING else run).result()
