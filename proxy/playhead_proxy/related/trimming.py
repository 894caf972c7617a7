"""Takes out of a run what belongs to other users, before a copy of it leaves the store."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256

from playhead_proxy.match.evidence import GIVEN, MADE, plain_id
from playhead_proxy.model import Json, Kind, Note, Pins, Recording, Step
from playhead_proxy.redact import PLACEHOLDER
from playhead_proxy.related import answers, borrowing, ownership, values
from playhead_proxy.related.ownership import Execution
from playhead_proxy.related.runs import PRELUDE
from playhead_proxy.related.values import PATH, RUN_NAME, Values

_LEFT_OUT = "(left out)"
_STRANGERS = "strangers"
"""The kind of the note that holds `digests` of the credentials which only the steps that were left out had sent."""
_SURROUNDINGS = (
    *("boundaries", "clock_shift", "commit", "credentials", "cwd", "hash_seed", "home", "models", "neighbours", "node"),
    *("packages", "prelude", "process_started", "python", "random_seed", "temp", "timezone", "utc_offset"),
)
"""Pins that describe the process and no user."""


def needed_prelude(
    carried: Sequence[Step], start_up: Collection[str], own: Sequence[Step], executions: Sequence[Execution]
) -> list[Step]:
    """The prelude's steps but for those that were made for another user. The first execution is the run's own.

    A cold process may need any step that is nobody's, so only the request shows that a step is somebody else's.
    """
    ties, varying = ownership.ties(carried, executions), ownership.varying([*carried, *own])
    held, is_service = values.of_steps(own), any(step.kind is Kind.INBOUND for step in own)
    asked_for = set().union(*(values.sent(step).ids for step in own))
    sources = set()
    for step in reversed(carried):
        if not asked_for.isdisjoint(values.told(step).credentials - values.sent(step).ids):
            sources.add(step.id)
            asked_for |= values.sent(step).ids
    kept: list[Step] = []
    given, taken_away = held.credentials.copy(), set[str]()
    for step in carried:
        tie, differing = ties[step.id], Values(frozenset(varying[step.id]))
        names = {value for value in differing.personal - differing.credentials if not held.has(value)}
        is_others = tie.is_by_request and 0 not in tie.owners
        if is_service and step.id in start_up:
            is_stranger = is_others and bool(names or differing.credentials - given)
        else:
            has_other_key = bool(names or differing.credentials - given) and step.id not in start_up
            is_stranger = has_other_key or (is_others and _is_personal(step, differing, given, is_service))
        if step.id in sources or not (is_stranger or values.sent(step).credentials & taken_away - given):
            kept.append(step)
            given |= values.told(step).credentials
        else:
            taken_away |= values.told(step).credentials
    return sorted(_without_rivals(kept, start_up, held), key=lambda step: step.started)


def _is_personal(step: Step, differing: Values, given: set[str], is_service: bool) -> bool:
    """A service's other runs are known by their requests. Blocks are known by calls that any of them might make."""
    plain = [value for _, value in differing.pairs if PLACEHOLDER.lower() not in value]
    return bool(plain or differing.credentials - given) or (is_service and not values.sent(step).credentials & given)


def _without_rivals(steps: Sequence[Step], start_up: Collection[str], held: Values) -> Iterator[Step]:
    """Of steps that asked the same and were told otherwise, the one that is tied to the run or else no reply."""
    for group in answers.same_requests(steps):
        rivals = answers.rivals(group)
        if len(set(map(answers.answer, rivals))) < 2 or any(step.id in start_up for step in group):
            yield from group
        else:
            yield ownership.chosen(rivals, held) or borrowing.withheld(group[-1])


def with_only(recording: Recording, steps: Sequence[Step], dropped: Sequence[Step], others: Values) -> Recording:
    """With these steps, and with nothing in its notes, pins, labels and name that only others explain.

    `others` are the values by which the other executions are known.
    """
    kept, gone = values.of_steps(steps), values.of_steps(dropped)
    varying = ownership.varying([*steps, *dropped])
    differing = {pair for step in dropped for pair in varying[step.id]}
    # A path's words are mostly the names of routes, unless some other execution goes by them.
    words = {value for place, value in differing if not place.startswith(PATH) or others.has(value)}
    prose = Values(frozenset(pair for pair in differing if " " in pair[1])).words
    run_names = Values(frozenset(pair for pair in others.pairs if pair[0] == RUN_NAME)).words
    theirs = (others.ids | others.personal | run_names) - Values.of([(RUN_NAME, recording.run.name)]).words
    foreign = {word for word in gone.ids | words | prose | theirs if len(word) > 2 and not kept.has(word)}

    def is_foreign(value: Json) -> bool:
        found = Values.of(values.leaves(value))
        return not foreign.isdisjoint(found.words | found.credentials)

    run, ids = recording.run, {step.id for step in steps}
    pins = {
        name: value for name, value in run.pins.to_stored().items() if name in _SURROUNDINGS or not is_foreign(value)
    }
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
    sent = plain_id("\n".join(value for step in steps for _, value in values.sent(step).pairs))
    absent = {step.name for step in dropped} - {step.name for step in steps}
    notes = (_trimmed(note, ids, sent, absent) for note in recording.notes)
    strangers = Values.union(map(values.sent, dropped)).identities - kept.identities
    digests = sorted(_digest(run.id, identity) for identity in strangers)
    return Recording(run, steps, [*filter(None, notes), *([Note(_STRANGERS, {"digests": digests})] if digests else [])])


def was_left_out(recording: Recording, identity: str) -> bool:
    """Whether the credential was another user's in the recording that this is a copy of, and so is no rotated key."""
    lists = (note.data.get("digests") for note in recording.notes if note.kind == _STRANGERS)
    return any(isinstance(digests, list) and _digest(recording.run.id, identity) in digests for digests in lists)


def _digest(run_id: str, identity: str) -> str:
    """It is salted with the run's id, so that two copies do not show which users they have in common."""
    return sha256(f"{run_id} {identity.lower()}".encode(errors="replace")).hexdigest()[:12]


def _trimmed(note: Note, ids: set[str], sent: str, absent: set[str]) -> Note | None:
    """`ids` are those of the steps that stay, `sent` is what they sent, and `absent` the names of the others."""

    def only(is_wanted: Callable[[str], bool]) -> dict[str, Json]:
        lists = {key: value for key, value in note.data.items() if isinstance(value, list)}
        return {**note.data} | {key: [each for each in value if is_wanted(str(each))] for key, value in lists.items()}

    if note.kind in (PRELUDE, borrowing.BORROWED):
        return Note(note.kind, only(ids.__contains__))
    if note.kind in (MADE, GIVEN):
        data = only(lambda value: plain_id(value) in sent)
        return Note(note.kind, data) if data.get("values") else None
    cause = note.data.get("cause")
    return None if isinstance(cause, str) and any(cause.startswith(f"{name} ") for name in absent) else note
