"""Which of a store's runs one remote has. A file a run, so processes share it freely; losing one costs an upload."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from playhead_proxy.model import Run, Status
from playhead_proxy.remote import objects
from playhead_proxy.store import Store

_ALL = ".all"


class ShippedRuns:
    def __init__(self, store: Store, url: str) -> None:
        self._store = store
        self._folder = store.directory / "shipped" / _hash(url)

    def has(self, run: Run) -> bool:
        """Whether the run was shipped as it is now."""
        return _has(self._folder, run)

    def add(self, run: Run) -> None:
        with suppress(OSError):  # A full or read-only disk must not stop runs from leaving it.
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / _hash(run.id)).write_bytes(_state(run))

    def promise_all(self) -> None:
        """Tells other processes that every run of this store is meant to be shipped."""
        with suppress(OSError):
            self._folder.parent.mkdir(exist_ok=True)
            self._folder.with_suffix(_ALL).touch()

    def forget(self, run_id: str) -> None:
        with suppress(OSError):
            (self._folder / _hash(run_id)).unlink()

    def unshipped(self) -> list[str]:
        """Of the runs that have stopped, oldest first."""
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
    try:
        return (folder / _hash(run.id)).read_bytes() == _state(run)
    except OSError:
        return False


def _hash(text: str) -> str:
    return objects.digest(text.encode(errors="surrogatepass"))


def _state(run: Run) -> bytes:
    return _hash(ascii(run)).encode()
