"""Where each record lives in the store's one B-tree.

All that a run holds is under `contents(serial)`, so removing it is a range delete and a few index entries. Text of any
length goes into a key as a digest, because LMDB's keys hold 511 bytes. Run ids alone are spelled out, to be found by
prefix.
"""

import hashlib
import struct

from playhead_proxy.model import Run
from playhead_proxy.store.table import utf8

MAX_ID_BYTES = 500

FORMAT = b"F"
CENSUS = b"C"
RUNS = b"R"
BY_START = b"T"
RECORDINGS_BY_ARRIVAL = b"L"
_BY_NAME = b"N"
INDEXES = (BY_START, RECORDINGS_BY_ARRIVAL, _BY_NAME)
_CONTENTS = b"d"
_NUMBER_SIZE = 6
END = b"\xff" * 16
"""After an index's prefix, this sorts above all of its keys."""


def run(run_id: str) -> bytes:
    return RUNS + utf8(run_id)


def named(name: str) -> bytes:
    return _BY_NAME + _digest(name)


def by_start(run: Run, serial: int) -> bytes:
    return BY_START + moment(run.started) + _number(serial)


def indexed(run: Run, serial: int) -> set[bytes]:
    """Returns a run's index entries. Serials are in order of arrival. Under a name, recordings come last."""
    arrival, is_recording = _number(serial), run.source is None
    entries = {by_start(run, serial), named(run.name) + bytes([is_recording]) + arrival}
    return entries | {RECORDINGS_BY_ARRIVAL + arrival} if is_recording else entries


def contents(serial: int) -> bytes:
    return _CONTENTS + _number(serial)


def tally(serial: int) -> bytes:
    return contents(serial) + b"c"


def notes(serial: int) -> bytes:
    return contents(serial) + b"n"


def note(serial: int, number: int) -> bytes:
    return notes(serial) + _number(number)


def steps(serial: int) -> bytes:
    return contents(serial) + b"s"


def step(serial: int, step_id: str) -> bytes:
    return steps(serial) + _digest(step_id)


def blob(serial: int, number: int) -> bytes:
    # Last in the run's range, so that the newest run's blobs are appended to the tree.
    return contents(serial) + b"x" + _number(number)


def serial(key: bytes) -> int | None:
    """Returns the serial of the run that a key belongs to, if the key holds it."""
    if key.startswith(_CONTENTS):
        return int.from_bytes(key[1 : 1 + _NUMBER_SIZE])
    return int.from_bytes(key[-_NUMBER_SIZE:]) if key.startswith(INDEXES) else None


def is_blob(key: bytes) -> bool:
    return key.startswith(_CONTENTS) and key[1 + _NUMBER_SIZE :].startswith(b"x")


def moment(seconds: float) -> bytes:
    """Returns eight bytes that sort as the numbers do."""
    bits = int.from_bytes(struct.pack(">d", seconds))
    return (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8)


def _number(number: int) -> bytes:
    return number.to_bytes(_NUMBER_SIZE)


def _digest(text: str) -> bytes:
    return hashlib.blake2b(utf8(text), digest_size=16).digest()
