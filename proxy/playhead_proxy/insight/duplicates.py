"""Tells whether a store already has a run that is being imported, and which id it gets if not."""

import hashlib
from dataclasses import replace

from playhead_proxy.formats import fixture
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.model import Recording, new_id
from playhead_proxy.store import Store


def placed(store: Store, recording: Recording) -> tuple[Recording, bool]:
    """Returns the run with the id to keep it under, and whether it is there already. No other run is replaced."""
    taken = {run.id for run in store.runs()}
    if recording.run.id not in taken:
        return recording, False
    own = _digest(recording)
    for run_id in (recording.run.id, own[:16]):
        if run_id not in taken or _digest(with_model_pins(store.load(run_id))) == own:
            return _with_id(recording, run_id), run_id in taken
    return _with_id(recording, new_id()), False


def _digest(recording: Recording) -> str:
    return hashlib.sha256(fixture.dump(_with_id(recording, "-")).encode()).hexdigest()


def _with_id(recording: Recording, run_id: str) -> Recording:
    return replace(recording, run=replace(recording.run, id=run_id))
