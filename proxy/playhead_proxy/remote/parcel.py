"""A run as three objects: itself as a compressed fixture, a sieve of its text, and a summary that is written last."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture
from playhead_proxy.formats.fixture.reader import MOST_CHARACTERS
from playhead_proxy.insight import borrowing
from playhead_proxy.lazy import LazySteps
from playhead_proxy.model import Pins, Recording, Run, Step
from playhead_proxy.remote import keys
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.remote.keys import Edition, Entry
from playhead_proxy.remote.sieve import Vocabulary
from playhead_proxy.text import printable
from playhead_proxy.wire.zstd import zstd

_LARGEST_SUMMARY = 4 << 20
_LARGEST_SIEVE = 16 << 20


class Damaged(PlayheadError):
    """An object is not what its name says."""


def send(bucket: Bucket, recording: Recording, pause: Callable[[], None] = lambda: None) -> None:
    """`pause` is called between small amounts of work. It may sleep, or raise to give up."""
    run, vocabulary, reached = recording.run, Vocabulary(recording.run), progress(replace(recording, steps=()))
    lent = borrowing.ids_in(recording)

    def read(position: int) -> Step:
        nonlocal reached
        pause()
        step = recording.steps[position]
        vocabulary.add(step)
        reached += 0 if step.id in lent else _events(step)
        return step

    text = fixture.dump(replace(recording, steps=LazySteps(read, range(len(recording.steps)))))
    try:
        # Retention may delete what has been shipped, so the copy must be one that can be pulled.
        fixture.load(text)
    except ValueError as error:
        raise PlayheadError(printable(f"run {run.id} cannot be kept as a fixture: {error}")) from None
    data = text.encode()
    edition = Edition(run.id, reached, keys.digest(data))
    bucket.put(edition.run_key, zstd.compress(data))
    bucket.put(edition.sieve_key, vocabulary.sieve(pause))
    bucket.put(keys.entry_for(run, edition).key, _summary(run, len(recording.steps)))


def progress(recording: Recording) -> int:
    """How much a run holds. It only grows, so it orders a run's editions without a clock."""
    pins = recording.run.pins.to_stored().values()
    pinned = sum(1 + (len(each) if isinstance(each, list | tuple) else 0) for each in pins)
    lent = borrowing.ids_in(recording)
    own = sum(_events(step) for step in recording.steps if step.id not in lent)
    # Which steps a copy takes from other runs can go either way, so it counts what there was to choose from.
    return own + borrowing.seen(recording) + len(recording.notes) + len(recording.run.labels) + pinned


def fetch_run(bucket: Bucket, edition: Edition) -> Recording:
    """Checked as a fixture is, but not yet redacted."""
    with _checking(bucket, edition.run_key):
        unpacker = zstd.ZstdDecompressor()
        data = unpacker.decompress(_need(bucket, edition.run_key, MOST_CHARACTERS), MOST_CHARACTERS)
        if not unpacker.eof:
            raise ValueError(f"it is cut short, or holds more than {MOST_CHARACTERS >> 20} MiB")
        if keys.digest(data) != edition.digest:
            raise ValueError("its content does not have the digest in its name")
        recording = fixture.load(data.decode())
        if recording.run.id != edition.run_id:
            raise ValueError("it holds another run than its name says")
        return recording


def fetch_summary(bucket: Bucket, entry: Entry) -> Run:
    """The run without its pins."""
    with _checking(bucket, entry.key):
        first, _, rest = _need(bucket, entry.key, _LARGEST_SUMMARY).partition(b"\n")
        match json.loads(first):
            case {"steps": int(steps), "crc": crc} if crc == zlib.crc32(rest, steps) and steps >= 0:
                run = replace(fixture.load(rest.decode()).run, step_count=steps)
            case _:
                raise ValueError("its checksum is wrong")
        if run.id != entry.edition.run_id or keys.entry_for(run, entry.edition) != entry:
            raise ValueError("it describes another run than its name says")
        return run


def fetch_sieve(bucket: Bucket, edition: Edition) -> bytes:
    """Empty if there is none to be had, which only makes a search slower."""
    try:
        return bucket.get(edition.sieve_key, _LARGEST_SIEVE) or b""
    except ValueError:
        return b""


def _events(step: Step) -> int:
    return 2 if step.outcome else 1


def _summary(run: Run, steps: int) -> bytes:
    """A line of JSON, then a fixture with no steps: the same reader checks both kinds of object."""
    heading = fixture.dump(Recording(replace(run, pins=Pins()), ())).encode()
    return json.dumps({"steps": steps, "crc": zlib.crc32(heading, steps)}).encode() + b"\n" + heading


def _need(bucket: Bucket, key: str, most: int) -> bytes:
    if (data := bucket.get(key, most)) is None:
        raise ValueError("it is missing")
    return data


@contextmanager
def _checking(bucket: Bucket, key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, zstd.ZstdError) as error:
        raise Damaged(printable(f"{bucket.url}/{key} is damaged: {error}")) from None
