"""Finds runs in a bucket while reading as little as it can: names, then summaries or Bloom filters, and then runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import batched, groupby

from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.search import SearchHit, matches
from playhead_proxy.model import Run
from playhead_proxy.remote import bloom, objects
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.remote.objects import Edition, SummaryKey
from playhead_proxy.store import RunFilter
from playhead_proxy.text import printable

_AT_ONCE = 16
_SURELY_AN_ID = 8
_LARGEST_FILTER = 16 << 20


@dataclass(frozen=True, slots=True)
class RemoteRun:
    run: Run
    found: SearchHit | None


def search(bucket: Bucket, query: RunFilter, on_damage: Callable[[objects.DamagedObject], None]) -> Iterator[RemoteRun]:
    """Yields the newest first, and lazily: a caller who stops early has read little more than it took."""

    def examine(entry: SummaryKey) -> RemoteRun | None:
        try:
            return _examine(bucket, query, entry)
        except objects.DamagedObject as damage:
            on_damage(damage)
            return None

    since = -math.inf if query.since is None else query.since
    until = math.inf if query.until is None else query.until
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        batches = batched(_entries(bucket, since, until), _AT_ONCE)
        examined = (pair for batch in batches for pair in zip(batch, pool.map(examine, batch), strict=True))
        for _, same_second in groupby(examined, lambda pair: pair[0].started):
            yield from sorted((hit for _, hit in same_second if hit), key=lambda hit: -hit.run.started)


def resolve(bucket: Bucket, reference: str) -> Edition:
    """Finds the run meant by an id, `last`, a name or the start of an id."""
    starting = {} if reference == "last" else starting_with(bucket, reference)
    if reference in starting:
        return starting[reference]
    # To rule out a name takes a listing of every day, which a long start of an id is spared.
    if not (starting and len(reference) >= _SURELY_AN_ID) and (named := _named(bucket, reference)):
        return named
    if len(starting) > 1:
        listed = ", ".join(sorted(starting)[:5]) + (", ..." if len(starting) > 5 else "")
        raise PlayheadError(f"several runs in {bucket.url} start with {reference!r}: {listed}. Give more of the id")
    if not starting:
        raise PlayheadError(printable(f"{bucket.url} has no run {reference!r}. `playhead ls --remote` lists its runs"))
    return next(iter(starting.values()))


def _examine(bucket: Bucket, query: RunFilter, entry: SummaryKey) -> RemoteRun | None:
    text, edition = query.grep or "", entry.edition
    with suppress(ValueError):  # A filter that is missing or too large only makes the search slower.
        if bloom.can_narrow(text) and not bloom.may_hold(bucket.get(edition.bloom_key, _LARGEST_FILTER), text):
            return None
    if not query.admits(run := objects.fetch_summary(bucket, entry)):
        return None
    found = matches(objects.fetch_run(bucket, edition), text) if text else None
    return RemoteRun(run, found) if found or not text else None


def _entries(bucket: Bucket, since: float = -math.inf, until: float = math.inf) -> Iterator[SummaryKey]:
    """Yields the latest edition of each run that may have been going between the two times, newest first."""
    folders = bucket.folders(objects.SUMMARIES)
    long_runs: dict[str, dict[str, float]] = defaultdict(dict)
    for key, written in (bucket.keys(objects.LONG) if objects.LONG in folders else {}).items():
        if entry := objects.parse_summary_key(key):
            long_runs[objects.day_folder(entry.started)][key] = written
    days = {day for day in folders if objects.day_folder(since - objects.DAY) <= day <= objects.day_folder(until)}
    for day in sorted(days | long_runs.keys(), reverse=True):
        listing = long_runs[day] | (bucket.keys(day) if day in days else {})
        entries = {entry.edition: entry for entry in map(objects.parse_summary_key, listing) if entry}
        latest = _latest((edition, listing[entry.key]) for edition, entry in entries.items())
        within = (each for each in map(entries.__getitem__, latest.values()) if each.ended >= since)
        yield from sorted((each for each in within if each.started <= until), key=lambda each: -each.started)


def _latest(editions: Iterable[tuple[Edition, float]]) -> dict[str, Edition]:
    ordered = sorted(editions, key=lambda pair: (pair[0].progress, pair[1], pair[0].digest))
    return {edition.run_id: edition for edition, _ in ordered}


def starting_with(bucket: Bucket, start: str) -> Mapping[str, Edition]:
    """Returns the latest edition of each run whose id starts so, by that id."""
    if not (start and start.isascii() and start.isprintable()):
        return {}
    own = f"{objects.RUNS}/{objects.shard(start)}"
    is_whole = len(objects.shard(start)) == objects.SHARD
    shards = [own] if is_whole else [each for each in bucket.folders(objects.RUNS) if each.startswith(own)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        listed = [pair for each in pool.map(partial(objects.editions_in, bucket), shards) for pair in each.items()]
    return _latest((edition, at) for edition, at in listed if edition.run_id.startswith(start))


def _named(bucket: Bucket, name: str) -> Edition | None:
    """As in a store, `last` is never a saved replay, and a name is one only if it has no recording."""
    is_last, hashed, replay = name == "last", objects.name_hash(name), None
    entries = (entry for entry in _entries(bucket) if is_last or entry.name_hash == hashed)
    for _, same_second in groupby(entries, lambda entry: entry.started):
        summaries = [(objects.fetch_summary(bucket, entry), entry.edition) for entry in same_second]
        for run, edition in sorted(summaries, key=lambda pair: -pair[0].started):
            if run.source is None and (is_last or run.name == name):
                return edition
            if not is_last and run.name == name:
                replay = replay or edition
    return replay
