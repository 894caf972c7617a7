"""The runs in a store, the indexes that find one by name or by time, and the version of the store's format.

That version changes apart from Playhead's. The key and the coding of its record never change, so that any release can
tell what it is looking at.
"""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from playhead_proxy.model import Pins, Run, Status
from playhead_proxy.store import keys
from playhead_proxy.store.errors import StoreDamage, StoreRefusal
from playhead_proxy.store.lmdb_file.tree import Tree, WriteTable
from playhead_proxy.store.table import Table, utf8
from playhead_proxy.text import clip

FORMAT_VERSION = 2

MIGRATIONS: dict[int, Callable[[WriteTable], None]] = {
    1: lambda table: None,  # Format 2 only adds to a call's record, so no record needs rewriting.
}
"""To change the format, raise `FORMAT_VERSION` and add a converter here, under the version that it reads."""
KEEP = "keep"
"""The label that protects a run from retention."""
_RUN_FIELDS = ("id", "name", "started", "status", "ended", "labels", "pins", "exit_code", "source")
"""These names are the format, as well as fields of `Run`."""
_SUGGEST_FROM_NEWEST = 200
_EMPTY_RUN_BYTES = 1000


def check_version(table: Table) -> int:
    """Returns the store's version, and refuses one that this release cannot use."""
    try:
        found: int = table.need(keys.FORMAT)
    except StoreDamage as error:
        raise StoreDamage("its format version cannot be read, so it may be another program's database") from error
    if found > FORMAT_VERSION:
        raise StoreRefusal(
            f"has format {found}, but this Playhead reads formats up to {FORMAT_VERSION}. Upgrade Playhead."
        )
    return found


def migrate(table: WriteTable) -> None:
    """All steps share one transaction, so a crash leaves the old format whole."""
    for old in range(check_version(table), FORMAT_VERSION):
        MIGRATIONS[old](table)
    table.put(keys.FORMAT, FORMAT_VERSION)


@dataclass(slots=True)
class Tally:
    """How much a run holds. It numbers what is added next, and shows when something is missing."""

    steps: int = 0
    notes: int = 0
    blobs: int = 0
    size: int = 0
    """Roughly, in bytes."""

    @classmethod
    def read(cls, table: Table, serial: int) -> "Tally":
        return cls(*table.need(keys.tally(serial)))

    def write(self, table: WriteTable, serial: int) -> None:
        table.put(keys.tally(serial), [self.steps, self.notes, self.blobs, self.size])


@dataclass(frozen=True, slots=True)
class Listing:
    run: Run
    serial: int
    """The run's number in this store, under which its contents are kept. It is never given out again."""
    writer: str
    """The token of the lease under which the run was last written."""


def is_kept(run: Run) -> bool:
    return KEEP in run.labels


def get(table: Table, run_id: str) -> Listing | None:
    record = table.get(keys.run(run_id)) if _fits(run_id) else None
    if record is None:
        return None
    return Listing(run_of(record, Tally.read(table, record["serial"]).steps), record["serial"], record["writer"])


def run_of(record: Mapping[str, Any], step_count: int) -> Run:
    fields = {name: record[name] for name in _RUN_FIELDS}
    fields |= {"status": Status(record["status"]), "pins": Pins.from_stored(record["pins"])}
    return Run(**fields, step_count=step_count)


def need(table: Table, run_id: str) -> Listing:
    listing = get(table, run_id)
    if listing is None:
        raise _unknown(run_id)
    return listing


def put(table: WriteTable, run: Run, writer: str) -> int:
    """Creates or updates the run, and returns its serial. A run stays kept, which its recorder may not know it is."""
    if not _fits(run.id):
        raise StoreRefusal(f"cannot keep the run {_quote(run.id)}. Give it an id of 1 to {keys.MAX_ID_BYTES} bytes.")
    old = get(table, run.id)
    if old and is_kept(old.run):
        run = replace(run, labels={KEEP: old.run.labels[KEEP], **run.labels})
    serial = old.serial if old else _new_serial(table)
    before = keys.indexed(old.run, serial) if old else set()
    after = keys.indexed(run, serial)
    for key in before - after:
        table.delete(key)
    for key in after - before:
        table.put(key, run.id)
    record = {name: getattr(run, name) for name in _RUN_FIELDS}
    record |= {"status": Status(run.status), "pins": run.pins.to_stored(), "serial": serial, "writer": writer}
    table.put(keys.run(run.id), record)
    return serial


def keep(table: WriteTable, run_id: str, kept: bool) -> None:
    labels = {name: value for name, value in need(table, run_id).run.labels.items() if kept or name != KEEP}
    record = table.need(keys.run(run_id))
    table.put(keys.run(run_id), {**record, "labels": {KEEP: "true", **labels} if kept else labels})


def remove(table: WriteTable, run_id: str) -> int:
    """Removes the run with all that it holds, and returns its serial."""
    listing = need(table, run_id)
    for key in (*keys.indexed(listing.run, listing.serial), keys.run(run_id)):
        table.delete(key)
    table.delete_all(keys.contents(listing.serial))
    census = table.need(keys.CENSUS)
    table.put(keys.CENSUS, {**census, "runs": census["runs"] - 1})
    return listing.serial


def latest(table: Table, most: int, before: Listing | None = None) -> list[Listing]:
    """Lists the runs that started last, or last `before` another. At the end, it checks that none is missing."""
    below = keys.by_start(before.run, before.serial) if before else keys.BY_START + keys.END
    found = [_indexed(table, run_id) for run_id in islice(table.scan(keys.BY_START, below=below), most)]
    if not found:
        table.scan_exactly(keys.BY_START, table.need(keys.CENSUS)["runs"])
    return found


def sizes(snapshot: Tree) -> dict[str, int]:
    """Returns each run's share of the pages that hold records, in bytes, by its id."""
    runs = snapshot.scan(keys.RUNS)
    weights = {run["id"]: _EMPTY_RUN_BYTES + Tally.read(snapshot, run["serial"]).size for run in runs}
    scale = snapshot.header.records.pages * snapshot.header.page_size / (sum(weights.values()) or 1)
    return {run_id: round(weight * scale) for run_id, weight in weights.items()}


def resolve(table: Table, reference: str) -> str:
    """Returns the id of the run that the user means."""
    if get(table, reference):
        return reference
    index = keys.RECORDINGS_BY_ARRIVAL if reference == "last" else keys.named(reference)
    for run_id in table.scan(index, below=index + keys.END):
        return _indexed(table, run_id).run.id
    if reference != "last" and _fits(reference):
        ids: list[str] = [record["id"] for record in islice(table.scan(keys.run(reference)), 6)]
        if len(ids) == 1:
            return ids[0]
        if ids:
            listed = ", ".join(ids[:5]) + (", ..." if ids[5:] else "")
            raise StoreRefusal(
                f"has several runs whose ids start with {_quote(reference)}: {listed}. Give more of the id."
            )
    names = {clip(each.run.name, 200) for each in latest(table, _SUGGEST_FROM_NEWEST)}
    if not names or reference == "last":
        raise nothing_recorded(reference)
    raise _unknown(reference, *difflib.get_close_matches(clip(reference, 200), names))


def _unknown(reference: str, *close_names: str) -> StoreRefusal:
    guess = f" Did you mean {' or '.join(map(_quote, close_names))}?" if close_names else ""
    return StoreRefusal(f"has no run {_quote(reference)}.{guess} `playhead ls` lists its runs.")


def nothing_recorded(reference: str) -> StoreRefusal:
    return StoreRefusal(
        f"has no run {_quote(reference)}: it has no recordings yet. "
        "Make one with `playhead record -- COMMAND`, or choose another store with --store."
    )


def _new_serial(table: WriteTable) -> int:
    census = table.need(keys.CENSUS)
    serial: int = census["serials"]
    table.put(keys.CENSUS, {"runs": census["runs"] + 1, "serials": serial + 1})
    Tally().write(table, serial)
    return serial


def _indexed(table: Table, run_id: str) -> Listing:
    listing = get(table, run_id)
    if listing is None:
        raise StoreDamage(f"run {run_id} is in an index, but its record is missing")
    return listing


def _fits(run_id: str) -> bool:
    return 0 < len(utf8(run_id)) <= keys.MAX_ID_BYTES


def _quote(text: str) -> str:
    return repr(clip(text, 80))
