"""Brings a run from a bucket into a store. What is pulled is untrusted: it may add to a run, but never change one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import safe
from playhead_proxy.model import LazySteps, Recording, Status
from playhead_proxy.redact import Redactor
from playhead_proxy.related import borrowing, prelude, runs, standalone
from playhead_proxy.related.runs import BACKGROUND_WORK_S, end_of
from playhead_proxy.remote import catalog, objects
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.remote.objects import Edition
from playhead_proxy.remote.shipped import ShippedRuns
from playhead_proxy.store import RunFilter, Store, Writer

_MOST_NEIGHBOURS = 16


@dataclass(frozen=True, slots=True)
class Pulled:
    recording: Recording
    is_news: bool
    neighbours: int
    """How many of them brought something new."""


def pull(bucket: Bucket, reference: str, path: Path, redactor: Redactor, say: Callable[[str], None]) -> Pulled:
    """Everything is fetched and checked before the store is touched. The named run goes in last, to be `last`."""
    named = _fetched(bucket, catalog.resolve(bucket, reference), redactor)
    neighbours = []
    if runs.lenders(named.run) and (named.run.pins.sidecar or named.run.pins.is_block):
        named = named if borrowing.last_note(named) else _completed(bucket, named, redactor, say)
    else:
        ids = [each for each in dict.fromkeys(runs.neighbours(named.run)) if each != named.run.id]
        neighbours = list(_others(bucket, ids[:_MOST_NEIGHBOURS], redactor, say))
    with Store.open(path, create=True) as store:
        wanted = {named.run.id, *(each.run.id for each in neighbours)}
        own = {run.id: store.load(run.id) for run in store.runs() if run.id in wanted}
        for each in (named, *neighbours):
            if each.run.id in own and not _is_same_run(own[each.run.id], each):
                advice = "Pull into another store with --store"
                raise PlayheadError(f"{path} has a different run with the id {each.run.id}. {advice}")
        fuller = [_merged(own[each.run.id], each) if each.run.id in own else each for each in (*neighbours, named)]
        with Writer(store) as writer:
            for each in filter(None, fuller):
                writer.put_recording(each, replacing=each.run.id in own).result()
                ShippedRuns(store, bucket.url).add(store.run(each.run.id))
    return Pulled(named, bool(fuller[-1]), sum(map(bool, fuller[:-1])))


def _fetched(bucket: Bucket, edition: Edition, redactor: Redactor) -> Recording:
    return safe.cleaned(objects.fetch_run(bucket, edition), redactor).as_copy()


def _others(bucket: Bucket, ids: Iterable[str], redactor: Redactor, say: Callable[[str], None]) -> Iterator[Recording]:
    for run_id in ids:
        try:
            if edition := catalog.starting_with(bucket, run_id).get(run_id):
                yield _fetched(bucket, edition, redactor)
        except objects.DamagedObject as damage:
            say(f"left out a neighbouring run: {damage}")


def _completed(bucket: Bucket, named: Recording, redactor: Redactor, say: Callable[[str], None]) -> Recording:
    """Completes a run that was shipped without its steps in shared runs. Those runs are read, and not kept."""
    run = named.run
    lenders = list(_others(bucket, runs.lenders(run)[:_MOST_NEIGHBOURS], redactor, say))
    during = RunFilter(since=run.started - BACKGROUND_WORK_S, until=(run.ended or run.started) + BACKGROUND_WORK_S)
    found = (hit.run for hit in catalog.search(bucket, during, lambda damage: say(f"left out a run: {damage}")))
    ids = [other.id for other in found if other.id not in (run.id, *runs.lenders(run))]
    peers = [each for each in _others(bucket, ids, redactor, say) if runs.is_peer(run, each.run)]
    copy = standalone.standing_alone(named, [*lenders, *peers], list(map(standalone.timeless, peers)))
    has_overlapped = any(each.run.started < end_of(run) and run.started < end_of(each.run) for each in peers)
    is_covered = any(each.run.started <= end_of(run) and run.started <= end_of(each.run) for each in lenders)
    if run.pins.sidecar and has_overlapped and not is_covered:
        cause = "it overlapped another run, and the bucket has no ambient run with the calls that were made meanwhile"
        return replace(copy, notes=[*copy.notes, borrowing.gap(cause)])
    return copy


def _is_same_run(own: Recording, other: Recording) -> bool:
    shared = set().union(*(read(each) for each in (own, other) for read in (borrowing.ids_in, prelude.ids_in)))
    mine, theirs = ({step.id for step in each.steps} - shared for each in (own, other))
    return own.run.started == other.run.started and (mine <= theirs or theirs <= mine)


def _merged(own: Recording, pulled: Recording) -> Recording | None:
    """Returns the store's run with what the pulled copy adds to it, or None if that is nothing."""
    if own.run.status is Status.RECORDING or objects.progress(pulled) <= objects.progress(own):
        return None
    # Some of what it borrowed may have turned out to be another's, so the later copy decides on those steps.
    lent = borrowing.ids_in(own)
    chosen = {step.id: pulled.steps[at : at + 1] for at, step in enumerate(pulled.steps)}
    for at, step in enumerate(own.steps):
        if step.id not in lent and (step.outcome or step.id not in chosen):
            chosen[step.id] = own.steps[at : at + 1]
    slices = list(chosen.values())  # A slice of lazy steps holds no body in memory.
    notes = pulled.notes if lent else [*own.notes, *(note for note in pulled.notes if note not in own.notes)]
    run = replace(pulled.run, labels={**pulled.run.labels, **own.run.labels})
    return Recording(run, LazySteps(lambda at: slices[at][0], range(len(slices))), notes)
