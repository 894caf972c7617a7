"""Reads all of a store to find its damage, and copies what is whole into a new one.

`ReadableRecords` finds every record that passes its checksum, whatever state the file is in. It follows the tree as
far as that is sound. If it is broken anywhere, all other pages are searched too. Those that are free, or may be, hold
earlier versions of records and runs that were removed, so what comes from them is *doubtful*. `_salvaged` puts one run
together from those records, and lists what it has lost.
"""

import fcntl
import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from playhead_proxy.model import (
    Call,
    Failure,
    FailureKind,
    Kind,
    LazySteps,
    Note,
    Outcome,
    Recording,
    Run,
    Status,
    Step,
)
from playhead_proxy.store import catalog, directory, keys
from playhead_proxy.store.bodies import BlobCache, BodyReader
from playhead_proxy.store.environment import Environment
from playhead_proxy.store.errors import DAMAGE, StoreDamage, StoreRefusal, explaining
from playhead_proxy.store.lmdb_file import audit, tree
from playhead_proxy.store.lmdb_file.tree import DATA_FILE, FreePages, Header, Link, Place, Tree
from playhead_proxy.store.locks import locked
from playhead_proxy.store.reader import Store
from playhead_proxy.store.records import StepEntry, get_step, in_order
from playhead_proxy.store.table import Table, unseal, verify_record
from playhead_proxy.store.writer import Writer
from playhead_proxy.text import count

_LOST = Failure(FailureKind.LOST, "it was lost to damage in the store")


class ReadableRecords(Table):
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
        self._keys = sorted(self._places)

    def sealed(self, key: bytes) -> bytes | None:
        return self._read(self._places[key]) if key in self._places else None

    def walk(self, key: bytes, *, backward: bool = False) -> Iterator[tuple[bytes, bytes]]:
        start = bisect_left(self._keys, key)
        for index in reversed(range(start)) if backward else range(start, len(self._keys)):
            yield self._keys[index], self._read(self._places[self._keys[index]])

    def keys_by_serial(self) -> dict[int, list[bytes]]:
        """Groups the keys by the run that they belong to."""
        grouped: dict[int, list[bytes]] = {}
        for key, place in self._places.items():
            if (serial := self._serial(key, place)) is not None:
                grouped.setdefault(serial, []).append(key)
        return grouped

    def _best_header(self) -> Header | None:
        with suppress(StoreDamage):
            return audit.newest(self._file)
        self._is_header_certain = False
        self.faults.append("its last commit cannot be told from its headers")
        found = []
        for slot, size in product((0, 1), tree.PAGE_SIZES):
            with suppress(StoreDamage):
                if (header := tree.read_header(self._file, slot, size)).page_size == size:
                    found.append(header._replace(commit=audit.last_to_free(self._file, header)))
        return max(found, key=lambda header: header.commit, default=None)

    def _follow(self, header: Header) -> None:
        try:
            self._free = FreePages(self._file, header)
            audit.check_pages(self._file, header)
        except StoreDamage as error:
            self.faults.append(str(error))
        with suppress(StoreDamage):
            records = Tree(self._file, header, header.records, self._free or ())
            if records.top:
                self._descend(records, records.top)

    def _descend(self, records: Tree, link: Link) -> None:
        try:
            page = records.page(link)
        except StoreDamage as error:
            self.faults.append(str(error))
            return
        self._visited.add(page.number)
        for index in range(len(page.children)):
            self._descend(records, link.child(page, index))
        for key, place in zip(page.keys, page.places, strict=False):
            if self._is_whole(key, place):
                self._places[key] = place
            else:
                self.faults.append(f"record {key[:24].hex()} fails its checksum")

    def _search(self, header: Header | None) -> None:
        size = header.page_size if header else tree.guess_page_size(self._file)
        versions: dict[bytes, list[Place]] = {}
        for number in range(2, (self._length + size - 1) // size):
            if number in self._visited:
                continue
            is_in_use = header and self._free and number <= header.last_page and number not in self._free
            for key, place in tree.scavenge(os.pread(self._file, size, number * size).ljust(size, b"\0"), number):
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
        if (record := self.sealed(keys.CENSUS)) is None:
            return set()
        census, present = unseal(keys.CENSUS, record), self.keys_by_serial().keys()
        return set(range(census["serials"])) - present if len(present) >= census["runs"] else set()

    def _adopt(self, key: bytes, places: list[Place]) -> None:
        records = {self._read(place): place for place in places}
        latest = max(records, key=lambda record: _progress(key, record))
        if (known := self.sealed(key)) is not None:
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
    result, writer = VerifyResult(), None
    with explaining(path, "read"), ExitStack() as held:
        if not directory.has_store(path):
            raise StoreRefusal("does not exist. Name one with --store.")
        if salvage:
            with explaining(salvage, "created"):
                if directory.has_store(salvage):
                    raise StoreRefusal("exists already. Salvage into a new directory.")
            writer = held.enter_context(Writer(held.enter_context(Store.open(salvage, create=True))))
        try:
            environment = Environment.acquire(path)
        except DAMAGE as error:
            result.faults.append(str(error))
            _examine(ReadableRecords(held.enter_context(locked(path / DATA_FILE, fcntl.LOCK_SH)), None), result, writer)
        else:
            held.callback(environment.release)
            environment.inspect(lambda file, header: _examine(ReadableRecords(file, header), result, writer))
    result.faults = list(dict.fromkeys(result.faults))
    return result


def _examine(found: ReadableRecords, result: VerifyResult, writer: Writer | None) -> None:
    """Adds to `result`, and gives each run to `writer` in order of arrival."""
    if found.get(keys.FORMAT) is not None:
        catalog.check_version(found)
    used_ids: set[str] = set()
    for serial, own_keys in sorted(found.keys_by_serial().items()):
        recording, losses = _salvaged(found, serial, sorted(own_keys))
        result.runs += 1
        result.steps += len(recording.steps)
        if losses:
            result.damaged.append((recording.run, losses))
        if writer:
            run = recording.as_copy().run
            while run.id in used_ids:  # what is left of a removed run, and one that was given its id afterwards
                run = replace(run, id=f"{run.id}-2")
            used_ids.add(run.id)
            gaps = [Note("gap", {"cause": f"salvaged from a damaged store: {loss}"}) for loss in losses]
            writer.put_recording(Recording(run, recording.steps, [*recording.notes, *gaps])).result()
    result.faults += found.faults
    census = found.get(keys.CENSUS)
    if census is None:
        result.faults.append("the count of its runs is lost, so some may be missing")
    elif census["runs"] != result.runs:
        result.faults.append(f"it counts {count(census['runs'], 'run')}, but has traces of {result.runs:,}")


def _salvaged(found: ReadableRecords, serial: int, own_keys: list[bytes]) -> tuple[Recording, list[Loss]]:
    losses = []
    entries = in_order(found.scan(keys.steps(serial)))
    notes = [Note(kind, data) for kind, data in found.scan(keys.notes(serial))]
    indexed = {key for key in own_keys if key.startswith(keys.INDEXES)}
    if record := next((found.get(key) for key in own_keys if key.startswith(keys.RUNS)), None):
        run = catalog.run_of(record, len(entries))
        if indexed - found.doubtful != keys.indexed(run, serial):
            found.faults.append("its indexes do not match its runs")
    else:
        run_id = next(map(found.get, indexed), f"salvaged-{serial}")
        run = Run(
            run_id, "salvaged", entries[0].started if entries else 0.0, Status.INTERRUPTED, step_count=len(entries)
        )
        losses.append(Loss("its name, status, labels and pins are lost"))
    try:
        tally = catalog.Tally.read(found, serial)
        for noun, kept, written in (("steps", entries, tally.steps), ("notes", notes, tally.notes)):
            if len(kept) < written:
                losses.append(Loss(f"it has lost {written - len(kept):,} of its {written:,} {noun}"))
    except StoreDamage:
        losses.append(Loss("the count of its steps is lost, so some may be missing"))
    if any(key in found.doubtful and key not in indexed for key in own_keys):
        losses.append(Loss("part of it was found only on pages that may be out of date"))
    bodies = BodyReader(found, serial, BlobCache())
    for number, entry in enumerate(entries, 1):
        if problem := _what_is_left(entry, bodies)[1]:
            losses.append(Loss(problem, number, entry.name))
    steps = LazySteps(lambda position: _what_is_left(entries[position], bodies)[0], range(len(entries)))
    return Recording(run, steps, notes), losses


def _what_is_left(entry: StepEntry, bodies: BodyReader) -> tuple[Step, str]:
    """A damaged step keeps its place, so that its children keep their parent, and refuses to replay."""
    with suppress(StoreDamage):
        return get_step(entry, bodies), ""
    lost = Outcome(entry.started, failure=_LOST)
    with suppress(StoreDamage):
        return replace(get_step(entry._replace(outcome=None), bodies), outcome=lost), "its outcome is lost"
    bare = Step(entry.id, Kind(entry.kind), entry.name, entry.started, Call({}), lost, entry.parent, entry.mutates)
    return bare, "its input is lost"
