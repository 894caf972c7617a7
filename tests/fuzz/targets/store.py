"""A body that is stored as its differences from earlier ones reads back as it was."""

from random import Random

from playhead_proxy.store.bodies import delta, pieces
from tests.fuzz.target import target

_MATERIAL = Random(0).randbytes(3000) + b"ab" * 1000 + bytes(2000)


@target([bytes(range(60)), b"\0\0\xff" * 9, Random(1).randbytes(90)], rounds=50)
def store_deltas(data):
    """Each three bytes are an edit: where, how much is cut, and what is put there."""
    blobs = []

    def add(blob):
        blobs.append(blob if isinstance(blob, tuple) else bytes(blob))
        return len(blobs) - 1

    def joined(nodes):
        return b"".join(joined(blobs[n]) if isinstance(n, int) else blobs[n[0]][n[1] : n[2]] for n in nodes)

    base, groups = _MATERIAL, {}
    stored = pieces.literal(base, add)
    for at, cut, new in zip(data[:300:3], data[1::3], data[2::3], strict=False):
        start = at * len(base) // 255
        body = base[:start] + _MATERIAL[new * 25 : new * 28] + base[start + cut * 3 :]
        copies, done = list(delta.copies(base, body)), 0
        for copy in copies:
            assert copy.at >= done and copy.source >= 0
            done = copy.at + copy.length
            assert body[copy.at : done] == base[copy.source : copy.source + copy.length]
        base, stored = body, pieces.splice(body, copies, stored, add)
        nodes, groups = pieces.fold(stored, groups, add)
        assert joined(nodes) == body
