"""A run as three objects: itself as a compressed fixture, a Bloom filter of its text, and a summary.

Each name ends in a digest of the run. A run that is shipped again with more in it is a new edition beside the old. A
summary's name holds the run's times and a hash of its name, so a listing alone rules most runs out.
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
from playhead_proxy.remote import bloom
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.text import printable
from playhead_proxy.wire.codings import zstd

RUNS, BLOOM_FILTERS, SUMMARIES = "v1/runs", "v1/text", "v1/summaries"
LONG = f"{SUMMARIES}/long"
"""The folder for runs of over a day. The others are filed by the day they started, at most a day before their end."""
DAY = 86_400
SHARD = 3

_LAST_SECOND = 253_402_300_799
_EDITION = r"((?:[A-Za-z0-9-]|=[2-7][0-9a-f])+)_([0-9]{1,12})_([0-9a-f]{32})"
_RUN = re.compile(rf"{RUNS}/[^/]+/{_EDITION}\.zst")
_SUMMARY = re.compile(rf"{SUMMARIES}/[^/]+/([0-9]{{1,12}})_([0-9]{{1,12}})_([0-9a-f]{{8}})_{_EDITION}")
_LARGEST_SUMMARY = 4 << 20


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
    def bloom_key(self) -> str:
        return f"{BLOOM_FILTERS}/{shard(self.run_id)}/{self.stem}"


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
    """Returns None for an object that is not ours."""
    found = _SUMMARY.fullmatch(key)
    entry = found and SummaryKey(int(found[1]), int(found[2]), found[3], _edition(*found.groups()[3:]))
    return entry if entry and entry.key == key else None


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


class DamagedObject(PlayheadError):
    """An object is not what its name says."""


def send(bucket: Bucket, recording: Recording, pause: Callable[[], None] = lambda: None) -> Edition:
    """`pause` is called between small amounts of work. It may sleep, or raise to give up."""

    def read(position: int) -> Step:
        pause()
        return recording.steps[position]

    run, paced = recording.run, replace(recording, steps=LazySteps(read, range(len(recording.steps))))
    # Retention may delete what has been shipped, so the copy must be one that can be pulled.
    data = fixture.dump_checked(paced).encode()
    edition = Edition(run.id, progress(paced), digest(data))
    bucket.put(edition.run_key, zstd.compress(data))
    bucket.put(edition.bloom_key, bloom.build(paced, pause))
    # A summary is a line of JSON, then a fixture with no steps, so the same reader checks both kinds of object.
    heading, steps = fixture.dump(Recording(replace(run, pins=Pins()), ())).encode(), len(paced.steps)
    first = json.dumps({"steps": steps, "crc": zlib.crc32(heading, steps)}).encode()
    bucket.put(summary_key(run, edition).key, first + b"\n" + heading)
    return edition


def editions_in(bucket: Bucket, folder: str) -> dict[Edition, float]:
    """Returns the editions in one shard of the runs, each with the time at which it was written."""
    editions = {}
    for key, written in bucket.keys(folder).items():
        if (found := _RUN.fullmatch(key)) and (edition := _edition(*found.groups())).run_key == key:
            editions[edition] = written
    return editions


def delete_other_editions(bucket: Bucket, run: Run, kept: Edition) -> None:
    for edition in editions_in(bucket, f"{RUNS}/{shard(run.id)}"):
        if edition.run_id == run.id and edition != kept:
            try:
                earlier = fetch_run(bucket, edition).run
            except DamagedObject:
                earlier = run
            # The run's own object goes last, because it is how a second attempt finds the others.
            for key in (summary_key(earlier, edition).key, edition.bloom_key, edition.run_key):
                bucket.delete(key)


def progress(recording: Recording) -> int:
    """Measures how much a run holds. That only grows, so it orders a run's editions without a clock."""
    pins = recording.run.pins.to_stored().values()
    pinned = sum(1 + (len(each) if isinstance(each, list | tuple) else 0) for each in pins)
    lent = borrowing.ids_in(recording)
    own = sum(2 if step.outcome else 1 for step in recording.steps if step.id not in lent)
    # Which steps a copy takes from other runs can go either way, so it counts what there was to choose from.
    return own + borrowing.seen(recording) + len(recording.notes) + len(recording.run.labels) + pinned


def fetch_run(bucket: Bucket, edition: Edition) -> Recording:
    """The run is checked as a fixture is, but not yet redacted."""
    with _checking(bucket, edition.run_key):
        unpacker = zstd.ZstdDecompressor()
        data = unpacker.decompress(bucket.get(edition.run_key, MOST_CHARACTERS), MOST_CHARACTERS)
        if not unpacker.eof:
            raise ValueError(f"it is cut short, or holds more than {MOST_CHARACTERS >> 20} MiB")
        if digest(data) != edition.digest:
            raise ValueError("its content does not have the digest in its name")
        recording = fixture.load(data.decode())
        if recording.run.id != edition.run_id:
            raise ValueError("it holds another run than its name says")
        return recording


def fetch_summary(bucket: Bucket, entry: SummaryKey) -> Run:
    """Returns the run without its pins."""
    with _checking(bucket, entry.key):
        first, _, rest = bucket.get(entry.key, _LARGEST_SUMMARY).partition(b"\n")
        match json.loads(first):
            case {"steps": int(steps), "crc": crc} if crc == zlib.crc32(rest, steps) and steps >= 0:
                run = replace(fixture.load(rest.decode()).run, step_count=steps)
            case _:
                raise ValueError("its checksum is wrong")
        if run.id != entry.edition.run_id or summary_key(run, entry.edition) != entry:
            raise ValueError("it describes another run than its name says")
        return run


@contextmanager
def _checking(bucket: Bucket, key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, zstd.ZstdError) as error:
        raise DamagedObject(printable(f"{bucket.url}/{key} is damaged: {error}")) from None
