"""Writes a large step's bytes ahead of the step, a few blobs a transaction, so that other writes get their turn.

Until the step is put, nothing names these blobs. If it never is, they are removed with their run.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from playhead_proxy.model import Request, Response, Step
from playhead_proxy.store.bodies import BodyWriter, Staged, WriteCache, pieces
from playhead_proxy.store.bodies.bases import Base
from playhead_proxy.store.catalog import Tally
from playhead_proxy.store.table import Table

PORTION = 4 << 20


@dataclass(frozen=True, slots=True)
class Bulk:
    source: Request | Response
    parts: list[bytes]
    size: int

    @classmethod
    def of(cls, step: Step) -> "Bulk | None":
        """What this write of the step brings that is worth staging."""
        if step.outcome is None:
            if isinstance(request := step.input, Request) and len(request.body) > PORTION:
                return cls(request, [request.body], len(request.body))
            return None
        if not isinstance(reply := step.outcome.result, Response):
            return None
        parts = [chunk.data for chunk in reply.chunks] + [message.data for message in reply.messages]
        return cls(reply, parts, size) if (size := sum(map(len, parts))) > PORTION else None

    def portions(self) -> Iterator[bytes]:
        portion = bytearray()
        for part in self.parts:
            view = memoryview(part)
            while (room := PORTION - len(portion)) <= len(view):
                yield b"".join([portion, view[:room]])
                portion, view = bytearray(), view[room:]
            portion += view
        if portion:
            yield bytes(portion)


def add(table: Table, serial: int, memory: WriteCache, step_id: str, bulk: Bulk, offset: int, portion: bytes) -> None:
    """The portion that starts at `offset`. If those before it have been forgotten, the step will be written whole."""
    if isinstance(bulk.source, Request) and any(2 * base.length > bulk.size for base in memory.bases.get(serial) or ()):
        return  # It may be little more than an earlier one, and is stored as the difference.
    earlier = memory.staged.get((serial, step_id)) if offset else Staged(bulk.source, (), 0, is_whole=False)
    if earlier is None or earlier.source is not bulk.source or earlier.size != offset:
        return
    tally, before = Tally.read(table, serial), table.written
    more = pieces.literal(portion, BodyWriter(table, serial, tally, memory).add_blob)
    size = offset + len(portion)
    staged = Staged(bulk.source, (*earlier.pieces, *more), size, is_whole=size == bulk.size)
    memory.staged.put((serial, step_id), staged, 1)
    tally.size += table.written - before
    tally.write(table, serial)


def take(memory: WriteCache, serial: int, step_id: str, source: object, bodies: BodyWriter) -> list[pieces.Node] | None:
    """What a record holds in place of the bytes of `source`, if they were staged."""
    staged = memory.staged.get((serial, step_id))
    if staged is None or staged.source is not source:
        return None
    memory.staged.drop((serial, step_id))
    if not staged.is_whole:
        return None
    nodes, groups = pieces.fold(staged.pieces, {}, bodies.add_blob)
    if isinstance(source, Request):
        memory.add_base(serial, Base.of(source.body, staged.pieces, groups), source.body, instead_of=None)
    return nodes
