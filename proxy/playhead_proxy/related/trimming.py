"""Takes out of a run what belongs to other users, before a copy of it leaves the store."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256

from playhead_proxy.match.evidence import CONSTANT, GIVEN, MADE, plain_id
from playhead_proxy.model import Json, Kind, Note, Pins, Recording, Step
from playhead_proxy.redact import PLACEHOLDER
from playhead_proxy.related import answers, borrowing, ownership, prelude, values
from playhead_proxy.related.borrowing import Loan
from playhead_proxy.related.ownership import Execution
from playhead_proxy.related.values import IDENTITY, PATH, RUN_NAME, Values
from playhead_proxy.text import count

STRANGERS = "strangers"
"""The kind of the note that holds `digests` of the credentials which only the steps that were left out had sent."""

_LEFT_OUT = "(left out)"
_MANY = 3
_SURROUNDINGS = (
    *("boundaries", "clock_shift", "commit", "credentials", "cwd", "hash_seed", "home", "models", "neighbours", "node"),
    *("packages", "prelude", "process_started", "python", "random_seed", "temp", "timezone", "utc_offset"),
)
"""Pins that describe the process and no user."""


def without_strangers(loan: Loan, own: Sequence[Step], crowd: int = 1) -> Loan:
    """Leaves out the untied steps that name one of several users, who is not known to be this one, and notes the gap.

    In a `crowd` of conversations, any value names a user if it is one of many at its place, and not all asked for it.
    """
    varying = values.varying([*own, *loan.pool])
    held = values.of_steps([*own, *(step for step in loan.steps if step.id in loan.own)]).held
    asked = Counter(pair for step in loan.pool for pair in varying[step.id].pairs)
    rare = {pair for pair, times in asked.items() if times < crowd} if crowd >= _MANY else set()
    choices = Counter(place for place, _ in rare)

    def names(differing: Values) -> set[str]:
        return differing.personal | {value for place, value in differing.pairs & rare if choices[place] >= _MANY}

    steps = [step for step in loan.steps if step.id in loan.own or names(varying[step.id]) <= held]
    lost = len(loan.steps) - sum(not borrowing.is_withheld(step) for step in steps)
    cause = f"it lacks the replies to {count(lost, 'request')} of its time that may have been another user's"
    return replace(loan, steps=steps, notes=[*loan.notes, borrowing.gap(cause)] if lost else loan.notes)


def needed_prelude(
    carried: Sequence[Step], start_up: Collection[str], own: Sequence[Step], executions: Sequence[Execution]
) -> Iterator[Step]:
    """The prelude's steps but for those that were made for another user. The first execution is the run's own.

    A cold process may need any step that is nobody's, so only the request shows that a step is somebody else's.
    """
    ties, varying = ownership.ties(carried, dict(enumerate(executions))), values.varying([*carried, *own])
    mine, is_service = values.of_steps(own), any(step.kind is Kind.INBOUND for step in own)
    sign_ins = ownership.sources(Values.union(map(values.sent, own)).credentials, reversed(carried))
    kept: list[Step] = []
    given, taken_away = mine.credentials.copy(), set[str]()
    for step in carried:
        differing, shown = varying[step.id], values.sent(step).credentials
        is_others = ties[step.id].is_by_request and 0 not in ties[step.id].owners
        if differing.personal - mine.held - given:
            is_stranger = is_others or step.id not in start_up
        elif is_service:  # Its other runs are known by their requests. A call with this run's token is for all of them.
            is_stranger = is_others and step.id not in start_up and (_has_plain(differing) or not shown & given)
        else:  # Other blocks are known by calls that any of them might make.
            is_stranger = is_others and _has_plain(differing)
        if step.id in sign_ins or not (is_stranger or shown & taken_away - given):
            kept.append(step)
            given |= values.told(step).credentials
        else:
            taken_away |= values.told(step).credentials
    # Of steps that asked the same and were told otherwise, the one that is tied to the run stays, or else no reply.
    for group in answers.same_requests(kept):
        if answers.agree(rivals := answers.rivals(group)) or any(step.id in start_up for step in group):
            yield from group
        else:
            yield ownership.chosen(rivals, mine) or borrowing.withheld(group[-1])


def _has_plain(found: Values) -> bool:
    return any(PLACEHOLDER.lower() not in value for _, value in found.pairs)


def trimmed(copy: Recording, dropped: Sequence[Step], others: Iterable[Execution]) -> Recording:
    """Takes out of its notes, pins, labels and name what only the `dropped` steps or the other executions explain."""
    run, steps, known = copy.run, copy.steps, Values.union(each.values for each in others)
    kept, varying = values.of_steps(steps), values.varying([*steps, *dropped])
    differing = Values.union(varying[step.id] for step in dropped)
    # A path's words are mostly the names of routes, unless some other execution goes by them.
    words = {value for place, value in differing.pairs if not place.startswith(PATH) or value in known.held}
    words |= differing.where(lambda _, value: " " in value).words | values.of_steps(dropped).ids
    theirs = known.ids | known.personal | known.where(lambda place, _: place == RUN_NAME).words
    words |= theirs - Values.of([(RUN_NAME, run.name)]).words
    foreign = {word for word in words - kept.held if len(word) > 2}

    def is_foreign(value: Json) -> bool:
        found = Values.of(values.leaves(value))
        return not foreign.isdisjoint(found.words | found.credentials)

    pins = {name: pin for name, pin in run.pins.to_stored().items() if name in _SURROUNDINGS or not is_foreign(pin)}
    if command := run.pins.command:
        # The program and its script are nobody's, whatever words they share with a prompt.
        pins["command"] = [*command[:2], *(_LEFT_OUT if is_foreign(word) else word for word in command[2:])]
    first, *rest = run.name.split(" ")
    run = replace(
        run,
        name=" ".join([first, *(_LEFT_OUT if is_foreign(word) and "." not in word else word for word in rest)]),
        labels={key: value for key, value in run.labels.items() if not (is_foreign(value) and dropped)},
        pins=Pins.from_stored(pins),
        step_count=len(steps),
    )
    notes = list(_own_notes(copy, dropped))
    if strangers := Values.union(map(values.sent, dropped)).credentials - kept.credentials:
        notes.append(Note(STRANGERS, {"digests": sorted(digest(run.id, s.removeprefix(IDENTITY)) for s in strangers)}))
    return Recording(run, steps, notes)


def digest(run_id: str, identity: str) -> str:
    """It is salted with the run's id, so that two copies do not show which users they have in common."""
    return sha256(f"{run_id} {identity.lower()}".encode(errors="replace")).hexdigest()[:12]


def _own_notes(copy: Recording, dropped: Sequence[Step]) -> Iterator[Note]:
    ids = {step.id for step in copy.steps}
    sent = plain_id("\n".join(value for step in copy.steps for _, value in values.sent(step).pairs))
    absent = tuple({f"{step.name} " for step in dropped} - {f"{step.name} " for step in copy.steps})

    def was_sent(kind: str, value: str) -> bool:
        """A constant that stood in a header is noted as `name: value`."""
        return plain_id(value.split(": ", 1)[-1] if kind == CONSTANT else value) in sent

    def only(note: Note, is_wanted: Callable[[str], bool]) -> Note:
        lists = {key: value for key, value in note.data.items() if isinstance(value, list)}
        return Note(
            note.kind, {**note.data} | {key: [v for v in some if is_wanted(str(v))] for key, some in lists.items()}
        )

    for note in copy.notes:
        if note.kind in (prelude.PRELUDE, borrowing.BORROWED):
            yield only(note, ids.__contains__)
        elif note.kind in (MADE, GIVEN, CONSTANT):
            if (left := only(note, partial(was_sent, note.kind))).data.get("values"):
                yield left
        elif not str(note.data.get("cause")).startswith(absent):
            yield note
