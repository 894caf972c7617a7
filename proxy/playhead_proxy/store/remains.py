"""Every record that passes its checksum in a data file, whatever state the file is in.

The tree is followed as far as it is sound. If it is broken anywhere, all other pages are searched too. Those that are
free, or may be, hold earlier versions of records and runs that were removed, so what comes from them is *doubtful*.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from playhead_proxy.model import Status
from playhead_proxy.store import audit, codec, headers, keys, pages
from playhead_proxy.store.contents import Entry
from playhead_proxy.store.errors import Damage
from playhead_proxy.store.free import FreePages
from playhead_proxy.store.headers import Header
from playhead_proxy.store.pages import Place
from playhead_proxy.store.tree import Link, Tree


class Remains:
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
        """The run that a record belongs to."""
        return self._serial(key, self._places[key])

    def _item(self, index: int) -> tuple[bytes, bytes]:
        return self.keys[index], self._read(self._places[self.keys[index]])

    def _best_header(self) -> Header | None:
        with suppress(Damage):
            return audit.newest(self._file, headers.both(self._file))
        self._is_header_certain = False
        self.faults.append("its last commit cannot be told from its headers")
        found = []
        for slot, size in product((0, 1), headers.PAGE_SIZES):
            with suppress(Damage):
                if (header := headers.read(self._file, slot, size)).page_size == size:
                    found.append(header._replace(commit=audit.last_to_free(self._file, header)))
        return max(found, key=lambda header: header.commit, default=None)

    def _follow(self, header: Header) -> None:
        try:
            self._free = FreePages(self._file, header)
            audit.check_pages(self._file, header)
        except Damage as error:
            self.faults.append(str(error))
        with suppress(Damage):
            tree = Tree(self._file, header, header.records, self._free or ())
            if tree.top:
                self._descend(tree, tree.top)

    def _descend(self, tree: Tree, link: Link) -> None:
        try:
            page = tree.page(link)
        except Damage as error:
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
        size = header.page_size if header else pages.guess_size(self._file)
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
        """The serials of runs that were removed on purpose. That is known only if all the others are accounted for."""
        if (record := self.get(keys.CENSUS)) is None:
            return set()
        census = codec.unseal(keys.CENSUS, record)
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
        return int(codec.unseal(key, self._read(place))["serial"]) if key.startswith(keys.RUNS) else keys.serial(key)

    def _is_whole(self, key: bytes, place: Place) -> bool:
        try:
            codec.verify(key, self._read(place) if sum(place) <= self._length else b"")
        except Damage:
            return False
        return True

    def _read(self, place: Place) -> bytes:
        return os.pread(self._file, place[1], place[0])


def _progress(key: bytes, record: bytes) -> tuple[int, ...]:
    """Greater for a later version of a record, as far as its content tells."""
    value, serial = codec.unseal(key, record), keys.serial(key)
    if key.startswith(keys.RUNS):
        return value["serial"], value["status"] != Status.RECORDING, len(value["pins"])
    if key == keys.CENSUS:
        return (value["serials"],)
    if serial is not None and key == keys.tally(serial):
        return tuple(value)
    if serial is not None and key.startswith(keys.steps(serial)):
        return (max(Entry(*value).input, Entry(*value).outcome or 0),)
    return ()
