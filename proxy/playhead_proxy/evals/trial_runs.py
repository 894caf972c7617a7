"""A trial is kept as a run that carries its own result. So the store is also what an evaluation resumes from."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from playhead_proxy.evals.observation import Observation
from playhead_proxy.evals.results import Result, Spent, Trial
from playhead_proxy.insight.models import with_model_pins
from playhead_proxy.model import Note, Pins, Recording
from playhead_proxy.store import KEEP, Store

_NOTE = "trial"


@dataclass(frozen=True, slots=True)
class Earlier:
    evaluation: str
    started: float
    trials: Mapping[tuple[str, int], Trial]
    """By their series' key and their number."""


def as_run(seen: Observation, trial: Trial, key: str, labels: Mapping[str, str]) -> Recording:
    """`labels` has `eval`, `case` and `variant`."""
    run = seen.recording.run
    models = with_model_pins(Recording(replace(run, pins=Pins()), seen.steps)).run.pins.models or ()
    inherited = {name: value for name, value in run.labels.items() if name != KEEP}
    run = replace(
        run,
        name=labels["case"],
        labels={**inherited, **labels, "trial": str(trial.number), "result": trial.result.value},
        pins=run.pins | Pins(models=models, eval=key),
    )
    notes = [note for note in seen.recording.notes if note.kind != _NOTE]
    return Recording(run, seen.recording.steps, [*notes, Note(_NOTE, asdict(trial) | {"result": trial.result.value})])


def latest(store: Store, keys: Collection[str]) -> Earlier | None:
    """The trials of each case, from the newest evaluation of it. Those that ended in an error are to be made again."""
    runs = [run for run in store.runs() if run.pins.eval in keys]
    newest = {run.labels.get("case"): run.labels.get("eval") for run in reversed(runs)}
    runs = [run for run in runs if "eval" in run.labels and run.labels["eval"] == newest[run.labels.get("case")]]
    trials = {}
    for run in runs:
        for note in store.load(run.id).notes:
            if note.kind == _NOTE and (trial := _trial(note.data)).run == run.id and trial.result is not Result.ERROR:
                trials[run.pins.eval or "", trial.number] = trial
    return Earlier(runs[0].labels["eval"], runs[-1].started, trials) if runs else None


def _trial(data: Mapping[str, Any]) -> Trial:
    return Trial(
        number=data["number"],
        result=Result(data["result"]),
        run=data["run"],
        reasons=tuple(data["reasons"]),
        trajectory=tuple(data["trajectory"]),
        spent=Spent(**data["spent"]),
        seconds=data["seconds"],
        votes={rubric: tuple(votes) for rubric, votes in data["votes"].items()},
    )
