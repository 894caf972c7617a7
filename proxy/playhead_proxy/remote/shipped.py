"""Sends a store's runs to one remote, and remembers which it has. Losing that memory only costs an upload.

The memory is a file for each run, with a digest of the run as it was sent. When a secret is taken out of a stored run,
that is noted first, then turned into an `outdated` mark on each run whose objects may hold the secret, and the mark
stays until those objects are deleted. So a crash between any two of these loses nothing.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from playhead_proxy.formats.writing import write_atomically
from playhead_proxy.model import Pins, Recording, Run, Status, new_id
from playhead_proxy.related.runs import lenders
from playhead_proxy.related.standalone import RunCopier
from playhead_proxy.remote import objects
from playhead_proxy.remote.bucket import AccessDenied, Bucket
from playhead_proxy.store import Store

_ALL, _REWRITTEN = ".all", ".rewritten"
_OUTDATED = b"outdated"


class ShippedRuns:
    def __init__(self, store: Store, url: str) -> None:
        self.bucket, self.copier = Bucket(url), RunCopier(store)
        self._store = store
        self._folder = store.directory / "shipped" / _hash(self.bucket.url)
        self._was_denied_deletion = False

    def has(self, run: Run) -> bool:
        """Tells whether the run was shipped as it is now."""
        return _has(self._folder, run)

    def add(self, run: Run) -> None:
        """Counts the run as shipped, unless it is outdated. Only `send` ends that."""
        if not self._is_outdated(run.id):
            self._mark_shipped(run)

    def send(self, recording: Recording, say: Callable[[str], None], pause: Callable[[], None] = lambda: None) -> None:
        """Uploads a copy that stands alone, and deletes the run's earlier objects if they may hold a secret."""
        run = recording.run
        edition = objects.send(self.bucket, self.copier.for_a_remote(recording), pause)
        try:
            if self._is_outdated(run.id):
                objects.delete_other_editions(self.bucket, run, edition)
        except AccessDenied as error:
            if not self._was_denied_deletion:
                say(
                    f"{error}. Earlier copies of run {run.id}, and perhaps of others, may hold a token that was "
                    "recognised later. Revoke the token, or delete those objects"
                )
            self._was_denied_deletion = True
        self._mark_shipped(run)

    def note_rewrite(self, run_id: str) -> None:
        write_atomically(self._folder.with_suffix(_REWRITTEN) / new_id(), [run_id.encode(errors="surrogatepass")])

    def promise_all(self) -> None:
        """Tells other processes that every run of this store is meant to be shipped."""
        with suppress(OSError):
            self._folder.parent.mkdir(exist_ok=True)
            self._folder.with_suffix(_ALL).touch()

    def forget(self, run_id: str) -> None:
        """Makes the run count as not shipped, though it has not changed, because its copy would be another now."""
        with suppress(OSError):
            if not self._is_outdated(run_id):
                (self._folder / _hash(run_id)).unlink()

    def unshipped(self) -> list[str]:
        """Lists the runs that have stopped and are not shipped or are outdated, oldest first."""
        noted, runs = _rewrites(self._folder), list(self._store.runs())
        self.copier = RunCopier(self._store)  # The old one may remember steps as they were.
        for run in runs:
            if _is_affected(run, noted):
                self._mark(run, _OUTDATED)
        for path in noted:
            path.unlink(missing_ok=True)
        return [run.id for run in reversed(runs) if run.status is not Status.RECORDING and not self.has(run)]

    def prune(self) -> None:
        """Forgets the runs that the store no longer has."""
        with suppress(OSError):
            marked = {path.name for path in self._folder.iterdir()}
            for name in marked - {_hash(run.id) for run in self._store.runs()}:
                (self._folder / name).unlink(missing_ok=True)

    def _mark_shipped(self, run: Run) -> None:
        with suppress(OSError):  # A full or read-only disk must not stop runs from leaving it.
            self._mark(run, _state(run))

    def _is_outdated(self, run_id: str) -> bool:
        return _stored_state(self._folder, run_id) == _OUTDATED

    def _mark(self, run: Run, state: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / _hash(run.id)).write_bytes(state)


def awaiting_shipment(store: Store) -> Callable[[Run], bool]:
    """Tells whether a sidecar has been shipping this store, and no remote that it used has a run as it is now."""
    folders = [mark.with_suffix("") for mark in (store.directory / "shipped").glob(f"*{_ALL}")]
    noted = {path: run_id for folder in folders for path, run_id in _rewrites(folder).items()}
    return lambda run: _is_affected(run, noted) or (bool(folders) and not any(_has(each, run) for each in folders))


def carry_over(store: Path, old: Run, new: Run) -> None:
    """A run that was shipped still counts as shipped once it has been edited in the store."""
    for folder in (store / "shipped").glob("*/"):
        if _has(folder, old):
            with suppress(OSError):
                (folder / _hash(old.id)).unlink()
                (folder / _hash(new.id)).write_bytes(_state(new))


def _rewrites(folder: Path) -> dict[Path, str]:
    """Returns the notes that have not become marks yet, each with the id of the run that was rewritten."""
    noted = {}
    for path in folder.with_suffix(_REWRITTEN).glob("[!.]*"):
        with suppress(FileNotFoundError):  # Another process has just dealt with it.
            noted[path] = path.read_bytes().decode(errors="surrogatepass")
    return noted


def _is_affected(run: Run, noted: dict[Path, str]) -> bool:
    return not {run.id, *lenders(run)}.isdisjoint(noted.values())


def _has(folder: Path, run: Run) -> bool:
    return _stored_state(folder, run.id) == _state(run)


def _stored_state(folder: Path, run_id: str) -> bytes | None:
    try:
        return (folder / _hash(run_id)).read_bytes()
    except OSError:
        return None


def _hash(text: str) -> str:
    return objects.digest(text.encode(errors="surrogatepass"))


def _state(run: Run) -> bytes:
    """The pins count as they are stored, so that the state does not change with the fields of `Pins`."""
    return _hash(ascii(replace(run, pins=cast(Pins, run.pins.to_stored())))).encode()
