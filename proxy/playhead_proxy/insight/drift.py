"""Where the model behind a name changed, as far as the providers' replies tell.

Each run's `models` pin says what was asked for and what answered. A provider may spread its calls over several
configurations at once, so a new fingerprint alone is no change: the old ones must be gone for good.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from playhead_proxy.model import Run, header
from playhead_proxy.store import Store

_LATEST = re.compile(r"[-_:@/]latest$")
# As in gpt-4o-2024-08-06, claude-haiku-4-5@20251001, gpt-4-0613 and gemini-1.5-pro-002.
_VERSION = re.compile(r"[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{4}|0\d\d)(?![a-z\d])")
# Among fingerprints that rotate, a few runs in a row can miss the usual ones by chance.
_SETTLED = 5

type _Sighting = tuple[str, Run]


@dataclass(frozen=True, slots=True)
class SeenValue:
    value: str
    runs: tuple[Run, ...]
    """The oldest comes first."""


@dataclass(frozen=True, slots=True)
class ModelChange:
    what: str
    """This is `model` or `fingerprint`."""
    old: tuple[str, ...]
    new: tuple[str, ...]
    before: Run
    after: Run
    """This is the first run with the new value, and may be the same run."""
    times: int = 1
    """One model gave way to the other this often. The runs are those of the first time."""


@dataclass(frozen=True, slots=True)
class ModelHistory:
    provider: str
    asked: str
    runs: tuple[Run, ...]
    served: tuple[SeenValue, ...]
    fingerprints: tuple[SeenValue, ...]
    rotates: bool
    """Whether several fingerprints were in use at a time."""
    changes: tuple[ModelChange, ...]
    floating: str
    """This says why the name is known not to fix a version. It is empty if that is not known."""


@dataclass(frozen=True, slots=True)
class Drift:
    histories: tuple[ModelHistory, ...]
    replays: int
    """This many replays were left out, as were the `undated` imports."""
    undated: int


def drift(store: Store, runs: Iterable[Run], *, fingerprints: bool = True) -> Drift:
    kept, replays, undated = [], 0, 0
    for run in runs:
        if run.source and "eval" not in run.labels:
            # It repeats old answers under a new date. A trial does too, but pins only the models that it called.
            replays += 1
        elif run.pins.models is not None and not _is_dated(store, run):
            undated += 1
        else:
            kept.append(run)
    return Drift(histories(kept, fingerprints=fingerprints), replays, undated)


def histories(runs: Iterable[Run], *, fingerprints: bool = True) -> tuple[ModelHistory, ...]:
    answers: dict[tuple[str, str], list[tuple[str, str, Run]]] = {}
    for run in sorted(runs, key=lambda run: (run.started, run.id)):
        for model in run.pins.models or ():
            if model.asked:
                answer = model.served, model.fingerprint if fingerprints else "", run
                answers.setdefault((model.provider, model.asked), []).append(answer)
    return tuple(_history(*name, answers[name]) for name in sorted(answers))


def _is_dated(store: Store, run: Run) -> bool:
    """A cassette whose replies have no Date header is given the time of its import."""
    if run.pins.imported is None or run.pins.imported.startswith("har"):
        return True
    return any(step.response and header(step.response.headers, "date") for step in store.outline(run.id))


def _history(provider: str, asked: str, answers: list[tuple[str, str, Run]]) -> ModelHistory:
    served = [(model, run) for model, _, run in answers if model]
    changes, rotates = _model_changes(served), False
    # Model by model, or each change of model would be told again as a change of fingerprint.
    for model in dict.fromkeys(model for model, fingerprint, _ in answers if fingerprint):
        eras = _eras([(fingerprint, run) for own, fingerprint, run in answers if fingerprint and own == model])
        if any(len(_values(era)) > 1 for era in eras):
            rotates, eras = True, _settled(eras)
        changes += [ModelChange("fingerprint", _values(a), _values(b), a[-1][1], b[0][1]) for a, b in pairwise(eras)]
    return ModelHistory(
        provider,
        asked,
        runs=tuple({run.id: run for _, _, run in answers}.values()),
        served=_seen(served),
        fingerprints=_seen([(fingerprint, run) for _, fingerprint, run in answers if fingerprint]),
        rotates=rotates,
        changes=tuple(sorted(changes, key=lambda change: change.after.started)),
        floating=_floating(provider, asked.lower(), _values(served)),
    )


def _model_changes(served: Sequence[_Sighting]) -> list[ModelChange]:
    changes: dict[tuple[str, str], ModelChange] = {}
    for (old, before), (new, after) in pairwise(served):
        if known := changes.get((old, new)):
            changes[old, new] = replace(known, times=known.times + 1)
        elif old != new:
            changes[old, new] = ModelChange("model", (old,), (new,), before, after)
    return list(changes.values())


def _eras(sightings: Sequence[_Sighting]) -> list[list[_Sighting]]:
    """Divides the sightings between two runs wherever no earlier fingerprint is ever seen again."""
    last = {value: at for at, (value, _) in enumerate(sightings)}
    eras: list[list[_Sighting]] = []
    reach = -1
    for at, (value, run) in enumerate(sightings):
        if at > reach and not (at and sightings[at - 1][1] is run):
            eras.append([])
        eras[-1].append((value, run))
        reach = max(reach, last[value])
    return eras


def _settled(eras: list[list[_Sighting]]) -> list[list[_Sighting]]:
    """Joins each short era to a neighbour."""
    joined: list[list[_Sighting]] = []
    has_settled = False
    for era in eras:
        is_long = len({run.id for _, run in era}) >= _SETTLED
        if not joined or (is_long and has_settled):
            joined.append([])
        joined[-1] += era
        has_settled |= is_long
    return joined


def _values(sightings: Sequence[_Sighting]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(value for value, _ in sightings))


def _seen(sightings: Sequence[_Sighting]) -> tuple[SeenValue, ...]:
    runs: dict[str, dict[str, Run]] = {}
    for value, run in sightings:
        runs.setdefault(value, {})[run.id] = run
    return tuple(SeenValue(value, tuple(own.values())) for value, own in runs.items())


def _floating(provider: str, asked: str, served: Sequence[str]) -> str:
    """The lack of a date proves nothing: claude-sonnet-4-6 is a fixed snapshot."""
    if _LATEST.search(asked):
        return "the name says `latest`"
    if len(served) > 1:
        return "more than one model has answered to it"
    if provider == "ollama" and ":" not in asked:
        return "Ollama reads a name with no tag as `latest`"
    # An ARN is opaque, and may well stand for one version.
    if served and _VERSION.search(served[0].lower()) and not _VERSION.search(asked) and not asked.startswith("arn:"):
        return "the reply names a version that the request did not"
    return ""
