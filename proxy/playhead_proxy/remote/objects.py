"""The names of a run's objects.

Each name ends in a digest of the run, so an object never changes and writers have nothing to agree on. A run that is
shipped again with more in it is a new edition beside the old. A summary's name holds the run's times and a hash of its
name, so a listing alone rules most runs out.

A run as three objects: itself as a compressed fixture, a sieve of its text, and a summary that is written last.
"""

import hashlib
import json
import math
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import fixture
from playhead_proxy.formats.fixture.reader import MOST_CHARACTERS
from playhead_proxy.model import LazySteps, Pins, Recording, Run, Step
from playhead_proxy.related import borrowing
from playhead_proxy.remote.bloom import BloomFilterBuilder
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.text import printable
from playhead_proxy.wire.codings import zstd

RUNS, SIEVES, SUMMARIES = "v1/runs", "v1/text", "v1/summaries"
LONG = f"{SUMMARIES}/long"
"""For runs that lasted over a day. The others are filed by the day they started, at most a day before any moment."""
DAY = 86_400
SHARD = 3

_LAST_SECOND = 253_402_300_799
_EDITION = r"((?:[A-Za-z0-9-]|=[2-7][0-9a-f])+)_([0-9]{1,12})_([0-9a-f]{32})"
_RUN = re.compile(rf"{RUNS}/[^/]+/{_EDITION}\.zst")
_SUMMARY = re.compile(rf"{SUMMARIES}/[^/]+/([0-9]{{1,12}})_([0-9]{{1,12}})_([0-9a-f]{{8}})_{_EDITION}")


@dataclass(frozen=True, slots=True)
class Edition:
    run_id: str
    progress: int
    digest: str

    @property
    def stem(self) -> str:
        return f"{spelled(self.run_id)}_{self.progress}_{self.digest}"

    @property
    def run_key(self) -> str:
        return f"{RUNS}/{shard(self.run_id)}/{self.stem}.zst"

    @property
    def sieve_key(self) -> str:
        return f"{SIEVES}/{shard(self.run_id)}/{self.stem}"


@dataclass(frozen=True, slots=True)
class SummaryKey:
    """What the name of a summary says. Its times are whole seconds, rounded outward."""

    started: int
    ended: int
    name_hash: str
    edition: Edition

    @property
    def key(self) -> str:
        folder = LONG if self.ended - self.started > DAY else day_folder(self.started)
        return f"{folder}/{self.started}_{self.ended}_{self.name_hash}_{self.edition.stem}"


def summary_key(run: Run, edition: Edition) -> SummaryKey:
    return SummaryKey(math.floor(run.started), math.ceil(run.ended or run.started), name_hash(run.name), edition)


def parse_summary_key(key: str) -> SummaryKey | None:
    """None for an object that is not ours."""
    found = _SUMMARY.fullmatch(key)
    entry = found and SummaryKey(int(found[1]), int(found[2]), found[3], _edition(*found.groups()[3:]))
    return entry if entry and entry.key == key else None


def parse_edition(key: str) -> Edition | None:
    found = _RUN.fullmatch(key)
    edition = found and _edition(*found.groups())
    return edition if edition and edition.run_key == key else None


def day_folder(moment: float) -> str:
    return f"{SUMMARIES}/{datetime.fromtimestamp(min(max(moment, 0), _LAST_SECOND), UTC):%Y-%m-%d}"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def name_hash(name: str) -> str:
    return digest(name.encode(errors="surrogatepass"))[:8]


def spelled(run_id: str) -> str:
    """An imported run's id may hold any punctuation, `/` and `..` included."""
    return re.sub(r"[^A-Za-z0-9-]", lambda found: f"={ord(found[0]):02x}", run_id)


def shard(run_id: str) -> str:
    return spelled(run_id)[:SHARD]


def _edition(spelling: str, progress: str, hashed: str) -> Edition:
    return Edition(re.sub(r"=(..)", lambda found: chr(int(found[1], 16)), spelling), int(progress), hashed)


_LARGEST_SUMMARY = 4 << 20
_LARGEST_SIEVE = 16 << 20


class DamagedObject(PlayheadError):
    """An object is not what its name says."""


def send(bucket: Bucket, recording: Recording, pause: Callable[[], None] = lambda: None) -> None:
    """`pause` is called between small amounts of work. It may sleep, or raise to give up."""
    run, vocabulary, reached = recording.run, BloomFilterBuilder(recording.run), progress(replace(recording, steps=()))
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
    edition = Edition(run.id, reached, digest(data))
    bucket.put(edition.run_key, zstd.compress(data))
    bucket.put(edition.sieve_key, vocabulary.sieve(pause))
    bucket.put(summary_key(run, edition).key, _summary(run, len(recording.steps)))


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
        if digest(data) != edition.digest:
            raise ValueError("its content does not have the digest in its name")
        recording = fixture.load(data.decode())
        if recording.run.id != edition.run_id:
            raise ValueError("it holds another run than its name says")
        return recording


def fetch_summary(bucket: Bucket, entry: SummaryKey) -> Run:
    """The run without its pins."""
    with _checking(bucket, entry.key):
        first, _, rest = _need(bucket, entry.key, _LARGEST_SUMMARY).partition(b"\n")
        match json.loads(first):
            case {"steps": int(steps), "crc": crc} if crc == zlib.crc32(rest, steps) and steps >= 0:
                run = replace(fixture.load(rest.decode()).run, step_count=steps)
            case _:
                raise ValueError("its checksum is wrong")
        if run.id != entry.edition.run_id or summary_key(run, entry.edition) != entry:
            raise ValueError("it describes another run than its name says")
        return run


def fetch_bloom_filter(bucket: Bucket, edition: Edition) -> bytes:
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
        raise DamagedObject(printable(f"{bucket.url}/{key} is damaged: {error}")) from None
