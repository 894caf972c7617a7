"""The pages that a snapshot does not use. LMDB lists them in a B-tree of their own, by the commit that freed them."""

import operator
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from playhead_proxy.store.errors import Damage
from playhead_proxy.store.headers import Header
from playhead_proxy.store.tree import Tree

_NUMBER_SIZE = 8
_SHORT_LIST = 256


class FreePages:
    """Each list is in descending order. Long ones are searched in place, so loading them costs next to nothing."""

    def __init__(self, file: int, header: Header) -> None:
        self.count = 0
        self._few: set[int] = set()
        self._long: list[Sequence[int]] = []
        lists = newest = 0
        for key, data in Tree(file, header, header.free_lists).onward(b""):
            lists, newest = lists + 1, int.from_bytes(key)
            self._add(data, header.last_page)
        if lists != header.free_lists.entries or (header.commit > 1 and newest != header.commit):
            raise Damage("its lists of free pages are not those of its last commit")

    def __contains__(self, number: object) -> bool:
        if number in self._few:
            return True
        return isinstance(number, int) and any(_holds(numbers, number) for numbers in self._long)

    def __iter__(self) -> Iterator[int]:
        yield from self._few
        for numbers in self._long:
            yield from numbers

    def _add(self, data: bytes, last_page: int) -> None:
        words = memoryview(data)[: len(data) - len(data) % _NUMBER_SIZE].cast("Q")
        if not words or words[0] >= len(words):
            raise Damage("a list of its free pages has a wrong length")
        numbers = words[1 : 1 + words[0]]
        if numbers and not 2 <= numbers[-1] <= numbers[0] <= last_page:
            raise Damage("a page that it does not have is listed as free")
        self.count += len(numbers)
        if len(numbers) <= _SHORT_LIST:
            self._few.update(numbers)
        else:
            self._long.append(numbers)


def _holds(descending: Sequence[int], number: int) -> bool:
    index = bisect_left(descending, -number, key=operator.neg)
    return index < len(descending) and descending[index] == number
