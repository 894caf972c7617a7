"""Finds runs in a bucket while reading as little as it can: names, then summaries or sieves, and only then runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, groupby

from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.search import Found, matches
from playhead_proxy.model import Run
from playhead_proxy.remote import keys, parcel, sieve
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.remote.keys import Edition, Entry
from playhead_proxy.remote.query import Query
from playhead_proxy.text import printable

_AT_ONCE = 16
_SURELY_AN_ID = 8


@dataclass(frozen=True, slots=True)
class Hit:
    run: Run
    found: Found | None


def search(bucket: Bucket, query: Query, on_damage: Callable[[parcel.Damaged], None]) -> Iterator[Hit]:
    """Newest first, and lazily: a caller who stops early has read little more than it took."""

    def examine(entry: Entry) -> Hit | None:
        try:
            return _examine(bucket, query, entry)
        except parcel.Damaged as damage:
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
    """The run meant by an id, `last`, a name or the start of an id."""
    starting = {} if reference == "last" else _starting_with(bucket, reference)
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


def with_id(bucket: Bucket, run_id: str) -> Edition | None:
    return _starting_with(bucket, run_id).get(run_id)


def _examine(bucket: Bucket, query: Query, entry: Entry) -> Hit | None:
    text, edition = query.grep or "", entry.edition
    if sieve.can_narrow(text) and not sieve.may_hold(parcel.fetch_sieve(bucket, edition), text):
        return None
    if not query.admits(run := parcel.fetch_summary(bucket, entry)):
        return None
    found = matches(parcel.fetch_run(bucket, edition), text) if text else None
    return Hit(run, found) if found or not text else None


def _entries(bucket: Bucket, since: float = -math.inf, until: float = math.inf) -> Iterator[Entry]:
    """The latest edition of each run that may have been going between the two times, newest first."""
    folders = bucket.folders(keys.SUMMARIES)
    long_runs: dict[str, dict[str, float]] = defaultdict(dict)
    for key, written in (bucket.keys(keys.LONG) if keys.LONG in folders else {}).items():
        if entry := keys.parse_entry(key):
            long_runs[keys.day_folder(entry.started)][key] = written
    days = {day for day in folders if keys.day_folder(since - keys.DAY) <= day <= keys.day_folder(until)}
    for day in sorted(days | long_runs.keys(), reverse=True):
        listing = long_runs[day] | (bucket.keys(day) if day in days else {})
        entries = {entry.edition: entry for entry in map(keys.parse_entry, listing) if entry}
        latest = _latest((edition, listing[entry.key]) for edition, entry in entries.items())
        within = (each for each in map(entries.__getitem__, latest.values()) if each.ended >= since)
        yield from sorted((each for each in within if each.started <= until), key=lambda each: -each.started)


def _latest(editions: Iterable[tuple[Edition, float]]) -> dict[str, Edition]:
    ordered = sorted(editions, key=lambda pair: (pair[0].progress, pair[1], pair[0].digest))
    return {edition.run_id: edition for edition, _ in ordered}


def _starting_with(bucket: Bucket, start: str) -> Mapping[str, Edition]:
    if not (start and start.isascii() and start.isprintable()):
        return {}
    own = f"{keys.RUNS}/{keys.shard(start)}"
    is_whole = len(keys.shard(start)) == keys.SHARD
    shards = [own] if is_whole else [each for each in bucket.folders(keys.RUNS) if each.startswith(own)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        listed = [(keys.parse_edition(key), at) for each in pool.map(bucket.keys, shards) for key, at in each.items()]
    return _latest((edition, at) for edition, at in listed if edition and edition.run_id.startswith(start))


def _named(bucket: Bucket, name: str) -> Edition | None:
    """As in a store, `last` is never a saved replay, and a name is one only if it has no recording."""
    is_last, hashed, replay = name == "last", keys.name_hash(name), None
    entries = (entry for entry in _entries(bucket) if is_last or entry.name_hash == hashed)
    for _, same_second in groupby(entries, lambda entry: entry.started):
        summaries = [(parcel.fetch_summary(bucket, entry), entry.edition) for entry in same_second]
        for run, edition in sorted(summaries, key=lambda pair: -pair[0].started):
            if run.source is None and (is_last or run.name == name):
                return edition
            if not is_last and run.name == name:
                replay = replay or edition
    return replay
