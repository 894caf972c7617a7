"""Brings a run from a bucket into a store. What is pulled is untrusted: it may add to a run, but never change one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import safe
from playhead_proxy.model import Recording, Status
from playhead_proxy.redact import Redactor
from playhead_proxy.related import borrowing, prelude, runs, standalone
from playhead_proxy.related.runs import BACKGROUND_WORK_S, end_of
from playhead_proxy.remote import catalog, objects
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.remote.catalog import RunFilter
from playhead_proxy.remote.objects import Edition
from playhead_proxy.remote.shipped import ShippedRuns
from playhead_proxy.store import Store, Writer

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
        neighbours = list(_others(bucket, _neighbour_ids(named), redactor, say))
    with Store.open(path, create=True) as store:
        wanted = {named.run.id, *(each.run.id for each in neighbours)}
        own = {run.id: store.load(run.id) for run in store.runs() if run.id in wanted}
        for each in (named, *neighbours):
            if each.run.id in own and not _is_same_run(own[each.run.id], each):
                advice = "Pull into another store with --store"
                raise PlayheadError(f"{path} has a different run with the id {each.run.id}. {advice}")
        shipped, news = ShippedRuns(store, bucket.url), []
        with Writer(store) as writer:
            for each in (*neighbours, named):
                news.append(_keep(writer, own.get(each.run.id), each))
                if news[-1]:
                    shipped.add(store.run(each.run.id))
    return Pulled(named, news[-1], sum(news[:-1]))


def _fetched(bucket: Bucket, edition: Edition, redactor: Redactor) -> Recording:
    return safe.cleaned(objects.fetch_run(bucket, edition), redactor).as_copy()


def _others(bucket: Bucket, ids: Iterable[str], redactor: Redactor, say: Callable[[str], None]) -> Iterator[Recording]:
    for run_id in ids:
        try:
            if edition := catalog.with_id(bucket, run_id):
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


def _neighbour_ids(recording: Recording) -> list[str]:
    ids = runs.neighbours(recording.run)
    return [each for each in dict.fromkeys(ids) if each != recording.run.id][:_MOST_NEIGHBOURS]


def _is_same_run(own: Recording, other: Recording) -> bool:
    shared = set().union(*(read(each) for each in (own, other) for read in (borrowing.ids_in, prelude.ids_in)))
    mine, theirs = ({step.id for step in each.steps} - shared for each in (own, other))
    return own.run.started == other.run.started and (mine <= theirs or theirs <= mine)


def _keep(writer: Writer, own: Recording | None, pulled: Recording) -> bool:
    """Returns whether the store gained anything."""
    if own is None:
        writer.put_recording(pulled).result()
        return True
    if own.run.status is Status.RECORDING or objects.progress(pulled) <= objects.progress(own):
        return False
    if borrowing.ids_in(own):
        # Some of what it borrowed may have turned out to be another's, and a step cannot be taken out of a run.
        mine = {step.id: step for step in own.steps if step.outcome and step.id not in borrowing.ids_in(own)}
        steps = list(({step.id: step for step in pulled.steps} | mine).values())
        run = replace(pulled.run, labels={**pulled.run.labels, **own.run.labels})
        for written in [writer.remove(run.id), writer.put_recording(Recording(run, steps, pulled.notes))]:
            written.result()
        return True
    for note in (note for note in pulled.notes if note not in own.notes):
        writer.put_note(own.run.id, note).result()
    ended = {step.id for step in own.steps if step.outcome}
    for step in pulled.steps:
        if step.id not in ended:
            writer.put_step(own.run.id, step).result()
    writer.put_run(pulled.run).result()
    return True
