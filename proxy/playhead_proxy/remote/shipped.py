"""Remembers which of a store's runs one remote has, in a file for each run. Losing such a file costs an upload."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from playhead_proxy.formats.writing import write_atomically
from playhead_proxy.model import Pins, Run, Status, new_id
from playhead_proxy.related.runs import lenders
from playhead_proxy.remote import objects
from playhead_proxy.store import Store

_ALL = ".all"
_OUTDATED = b"outdated"
"""The state of a run whose objects in the remote may hold a secret that has since been taken out of it."""


class ShippedRuns:
    def __init__(self, store: Store, url: str) -> None:
        self._store = store
        self._folder = store.directory / "shipped" / _hash(url)
        self._rewrites = self._folder.with_suffix(".rewritten")

    def has(self, run: Run) -> bool:
        """Tells whether the run was shipped as it is now."""
        return _has(self._folder, run)

    def add(self, run: Run) -> None:
        with suppress(OSError):  # A full or read-only disk must not stop runs from leaving it.
            _write(self._folder / _hash(run.id), _state(run))

    def note_rewrite(self, run_id: str) -> None:
        write_atomically(self._rewrites / new_id(), [run_id.encode(errors="surrogatepass")])

    def mark_outdated(self) -> list[Run]:
        """Marks and returns the runs whose rewrites were noted, and those whose copies may hold steps of theirs."""
        noted = {path: path.read_bytes().decode(errors="surrogatepass") for path in self._rewrites.glob("[!.]*")}
        ids = set(noted.values())
        outdated = [run for run in self._store.runs() if ids.intersection([run.id, *lenders(run)])] if ids else []
        for run in outdated:
            _write(self._folder / _hash(run.id), _OUTDATED)
        for path in noted:
            path.unlink(missing_ok=True)
        return outdated

    def is_outdated(self, run_id: str) -> bool:
        return _stored_state(self._folder, run_id) == _OUTDATED

    def promise_all(self) -> None:
        """Tells other processes that every run of this store is meant to be shipped."""
        with suppress(OSError):
            self._folder.parent.mkdir(exist_ok=True)
            self._folder.with_suffix(_ALL).touch()

    def forget(self, run_id: str) -> None:
        with suppress(OSError):
            (self._folder / _hash(run_id)).unlink()

    def unshipped(self) -> list[str]:
        """Lists the runs that have stopped and are not shipped, oldest first."""
        stopped = (run for run in self._store.runs() if run.status is not Status.RECORDING)
        return [run.id for run in stopped if not self.has(run)][::-1]

    def prune(self) -> None:
        """Forgets the runs that the store no longer has."""
        with suppress(OSError):
            marked = {path.name for path in self._folder.iterdir()}
            for name in marked - {_hash(run.id) for run in self._store.runs()}:
                (self._folder / name).unlink(missing_ok=True)


def awaiting_shipment(store: Store) -> Callable[[Run], bool]:
    """Tells whether a sidecar has been shipping this store, and no remote that it used has a run as it is now."""
    folders = [mark.with_suffix("") for mark in (store.directory / "shipped").glob(f"*{_ALL}")]
    return lambda run: bool(folders) and not any(_has(folder, run) for folder in folders)


def carry_over(store: Path, old: Run, new: Run) -> None:
    """A run that was shipped still counts as shipped once it has been edited in the store."""
    for folder in (store / "shipped").glob("*/"):
        if _has(folder, old):
            with suppress(OSError):
                (folder / _hash(old.id)).unlink()
                (folder / _hash(new.id)).write_bytes(_state(new))


def _has(folder: Path, run: Run) -> bool:
    return _stored_state(folder, run.id) == _state(run)


def _stored_state(folder: Path, run_id: str) -> bytes | None:
    try:
        return (folder / _hash(run_id)).read_bytes()
    except OSError:
        return None


def _write(path: Path, state: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(state)


def _hash(text: str) -> str:
    return objects.digest(text.encode(errors="surrogatepass"))


def _state(run: Run) -> bytes:
    """The pins count as they are stored, so that the state does not change with the fields of `Pins`."""
    return _hash(ascii(replace(run, pins=cast(Pins, run.pins.to_stored())))).encode()
