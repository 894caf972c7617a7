"""`playhead doctor`: records an agent, replays it at once, and lists what keeps it from replaying faithfully.

It offers a rule only for noise. If the replay differs from the recording, it replays again, serving past misses both
times. What differs between those two replays is noise. A last replay, with rules for that noise, leaves the real
changes.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus

from playhead_proxy.config.replay_options import ReplayOptions
from playhead_proxy.config.rules import parse
from playhead_proxy.engine.record.recorder import GAP, UNRECORDED
from playhead_proxy.engine.replay.report import Played
from playhead_proxy.isolation.fences import GUARD
from playhead_proxy.launch.record import record
from playhead_proxy.launch.replay import Replayed, replaying
from playhead_proxy.match import canonical
from playhead_proxy.match.cursor import Cursor
from playhead_proxy.match.difference import Difference, SuggestedRule, for_any_item, rule_as_toml, rules_as_tables
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.miss import Miss, date_warnings
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Kind, Recording, Request, Step
from playhead_proxy.related.prelude import relatives
from playhead_proxy.server.address import split_address
from playhead_proxy.server.authority import Authority
from playhead_proxy.session.messages import say
from playhead_proxy.session.options import allowed_by, resolve
from playhead_proxy.store import Store
from playhead_proxy.text import clip, count, printable
from playhead_proxy.wire.providers import route_of

_MOST_FILES = 5
_MOST_ITEMS = 3
"""Noise in more items of a list than this gets one rule for all of them."""
_PROMPT = re.compile(rb'"(?:messages|prompt|contents)"\s*:')
_FIND_THE_MODEL = """\
check whether the agent stopped before its first call, was answered from a cache, or has a
  client that goes round the proxy. If its model runs in its own process, or has an API that is not in
  docs/integrations/clients.md, name the function that calls it: --boundary MODULE:FUNCTION=llm."""


@dataclass(frozen=True, slots=True)
class Noise:
    step: str
    """A selector for the steps that have it."""
    example: Difference
    rules: tuple[SuggestedRule, ...]
    """Empty if no narrow rule covers it."""


@dataclass(frozen=True, slots=True)
class Finding:
    lines: Sequence[str]
    """What is wrong, and then its remedy."""
    blocks: bool = True


def examine(store: Store, command: Sequence[str], options: ReplayOptions, rules: Rules) -> list[Finding]:
    allowed = set(map(str, allowed_by(options)))
    say("the first run is live: the agent will call its real models and tools, and whatever they do will happen")
    recorded = record(store, command, rules.secrets, name="doctor", labels={}, boundaries=options.boundaries)
    again = ", in which the tools named above run again" if recorded.unguarded else ""
    say(f"the later runs are replays of the first{again}")
    recording, *blocks = (store.load(run.id) for run in recorded.runs)

    def replay(options: ReplayOptions, rules: Rules) -> Replayed:
        with suppress(OSError):  # Input from a file can be read again.
            os.lseek(0, 0, os.SEEK_SET)
        related, authority = partial(relatives, store, recording.run), Authority.existing(store.path)
        with replaying(recording, command, resolve(options, rules), related, authority) as replayed:
            return replayed

    rules, past_misses = replace(rules, offers_rules=False), replace(options, on_miss="stale")
    replayed = replay(past_misses, rules)
    noises: list[Noise] = []
    misses = [entry.miss for entry in replayed.report.entries if entry.miss and not _is_blocked(entry.miss)]
    if misses or replayed.report.count(Played.STALE):
        say("the replay differs from the recording; a second one will tell noise from a real change")
        # Both must start from the same files: what one leaves in a writable path is no noise in the next.
        # But with no sandbox, the agent needs those paths to get anywhere.
        if options.write and not (sealed := replay(replace(past_misses, write=()), rules)).report.refused:
            replayed, past_misses = sealed, replace(past_misses, write=())
        noises = noise_between(replayed.session.as_run(), replay(past_misses, rules).session.as_run(), rules)
        more = parse(rules_as_tables(rule for each in noises for rule in each.rules))
        say("the last replay shows what is left without that noise")
        replayed = replay(options, replace(rules, volatile=rules.volatile + more.volatile))
    findings = [*_without_a_model([recording, *blocks]), *(_of_noise(each, rules) for each in noises)]
    findings += [*_misses(recording, replayed, noises), *_in_replay(recording, replayed)]
    findings += [_warning(f"T{problem[1:]}.", remedy) for problem, remedy in recorded.unguarded]
    for each in (recording, *blocks):
        findings += [*_in_recording(each, allowed), *_tomorrow(each, rules)]
    return findings


def noise_between(first: Recording, second: Recording, rules: Rules) -> list[Noise]:
    alike: dict[tuple[str, SuggestedRule | str], list[Difference]] = defaultdict(list)
    for step, difference in _differences(first, second, rules):
        alike[step, for_any_item(difference.rule) if difference.rule else difference.path].append(difference)
    found = []
    for (step, _), differences in alike.items():
        exact = list(dict.fromkeys(each.rule for each in differences if each.rule))
        chosen = [for_any_item(exact[0])] if len(exact) > _MOST_ITEMS else exact
        scoped = tuple((table, (("step", step), *pairs)) for table, pairs in chosen)
        found.append(Noise(step, differences[0], scoped))
    return found


def _differences(first: Recording, second: Recording, rules: Rules) -> Iterator[tuple[str, Difference]]:
    cursor = Cursor(
        first.steps, RunContext.of(first), RunContext.of(second), replace(rules, mutates=()), in_any_order=True
    )
    # Equal steps pair off first, and each other with the one most like it: a fan-out may come in another order.
    unequal = []
    for step in second.steps:
        if match := cursor.find(step):
            cursor.play(match)
        elif not rules.ignores(step):
            unequal.append(step)
    unpaired = {each.position: each.name for each in cursor.unplayed()}
    for step in unequal:
        miss = cursor.diagnose(step)
        if miss.nearest is not None and miss.nearest in unpaired:
            cursor.consume(miss.nearest)
            selector = _selector(unpaired.pop(miss.nearest), step.name)
            yield from ((selector, difference) for difference in miss.differences)


def _selector(one: str, other: str) -> str:
    """Selects the steps of both names, which differ if their paths hold an id."""
    segments = zip(one.split("/"), other.split("/"), strict=False)
    return "/".join(a if a == b else "*" for a, b in segments).replace("#", "*").replace("?", "*")


def _finding(problem: str, remedy: str, *, blocks: bool = True) -> Finding:
    return Finding([printable(problem), printable(f"  Remedy: {remedy}", keep="\n")], blocks)


_warning = partial(_finding, blocks=False)


def _in_recording(recording: Recording, allowed: set[str]) -> Iterator[Finding]:
    if code := recording.run.exit_code:
        yield _warning(f"The agent exited with {code} when run live.", "none, if that is expected.")
    for note in recording.notes:
        if note.kind == GAP:
            yield _finding(f"The recording has a gap: {note.data['cause']}.", "remove that cause, and record again.")
        elif note.kind == UNRECORDED and (address := str(note.data["address"])) not in allowed:
            remedy = "if it is HTTP, make its client use HTTPS_PROXY. If not, make the function that uses it a "
            remedy += f"boundary, or replay with --allow {address}."
            yield _finding(f"Traffic to {address} was not recorded: {note.data['why']}.", remedy)


def _without_a_model(recordings: Sequence[Recording]) -> Iterator[Finding]:
    """A replay of a run in which no model answered proves nothing about the agent. Embeddings are no answer."""
    steps = [step for recording in recordings for step in recording.steps]
    calls = [step for step in steps if step.kind is Kind.LLM]
    chats = [step for step in calls if not _is_embedding(step)]
    if not calls:
        names = clip(", ".join(dict.fromkeys(step.name for step in steps)), 300)
        found = f"The run has only {count(len(steps), 'other step')}: {names}." if steps else "Nothing was recorded."
        yield _finding(f"No model call was recorded. {found}", _FIND_THE_MODEL)
    elif all(map(_has_failed, chats or calls)):
        remedy = "check the agent's key and the model's address. `playhead show doctor` has the errors."
        but = ", except those for embeddings" if not all(map(_has_failed, calls)) else ""
        yield _finding(f"Every model call failed when run live{but}, so only the failure was replayed.", remedy)
    elif not chats and (sign := next(_signs_of_a_chat(recordings), None)):
        yield _finding(f"Only calls for embeddings were recorded as model calls, but {sign}.", _FIND_THE_MODEL)
    elif not chats:
        yield _warning(
            "The agent asked a model only for embeddings.", f"none, if it is meant to. If not, {_FIND_THE_MODEL}"
        )


def _is_embedding(step: Step) -> bool:
    route = route_of(step.input, by_path_alone=True) if isinstance(step.input, Request) else None
    return route is not None and route.dialect == "embeddings"


def _signs_of_a_chat(recordings: Sequence[Recording]) -> Iterator[str]:
    """Lists what suggests that the agent made, or was about to make, a chat call that is not in the run as one."""
    for recording in recordings:
        if code := recording.run.exit_code:
            yield f"the agent exited with {code}, perhaps before its first chat call"
        yield from (f"traffic to {address} was not recorded" for address in _unrecorded(recording))
        for step in recording.steps:
            if step.kind is Kind.HTTP and isinstance(step.input, Request) and _PROMPT.search(step.input.body):
                yield f"{clip(step.name, 200)} has a prompt"


def _unrecorded(recording: Recording) -> list[str]:
    return [str(note.data["address"]) for note in recording.notes if note.kind == UNRECORDED]


def _has_failed(step: Step) -> bool:
    if step.response:
        return step.response.status >= HTTPStatus.BAD_REQUEST
    return step.outcome is None or (step.outcome.result is None and step.outcome.failure is not None)


def _of_noise(found: Noise, rules: Rules) -> Finding:
    example = found.example
    lines = [
        f"{clip(found.step, 200)} has another {clip(example.path, 200)} in each replay of the unchanged agent.",
        f"    first:  {example.recorded}",
        f"    second: {example.actual}",
    ]
    if found.rules:
        lines.append(f"  Remedy: that is noise. To stop comparing it, add to {rules.file}:")
        lines += [f"    {line}" for rule in found.rules for line in rule_as_toml(rule, rules.table_prefix).split("\n")]
    else:
        lines.append("  Remedy: make the agent send the same each time. A rule for this would hide real changes too.")
    return Finding([printable(line) for line in lines])


def _is_blocked(miss: Miss) -> bool:
    return miss.name.startswith("a connection to ")


def _misses(recording: Recording, replayed: Replayed, noises: Sequence[Noise]) -> Iterator[Finding]:
    unrecorded = [split_address(address) for address in _unrecorded(recording)]
    uncovered = {each.example.path for each in noises if not each.rules}
    seen: set[tuple[str, str]] = set()
    for miss in (entry.miss for entry in replayed.report.entries if entry.miss):
        # A connection that could not be recorded has its finding already, and so has noise that no rule covers.
        if _is_blocked(miss) and any(host in miss.name or f":{port}" in miss.name for host, port in unrecorded):
            continue
        changes = {(str(each.recorded), str(each.actual)) for each in miss.differences if each.path not in uncovered}
        if miss.differences and changes <= seen:  # A history or a retry repeats its differences.
            continue
        seen |= changes
        remedy = [
            "  Remedy: this is a real change since the recording, and not noise, so no rule is offered. Look for what",
            "  the live run left behind, such as a file, a cache or a commit, and for input that it used up.",
        ]
        yield Finding([*miss.lines(), *([] if miss.remedy else remedy)])


def _in_replay(recording: Recording, replayed: Replayed) -> Iterator[Finding]:
    if not replayed.report.count(Played.MISS) and (unplayed := replayed.report.unplayed):
        example = f"{unplayed[0].position + 1}, {unplayed[0].name}"
        problem = f"The replay never asked for {count(len(unplayed), 'step')}, such as {example}."
        yield _finding(problem, "look for a cache that the live run filled, or a file that it left behind.")
    for file in replayed.report.refused[:_MOST_FILES]:
        problem = f"The replay could not discard a write to {file.path}, and so refused it."
        yield _finding(problem, "replay on Linux with user namespaces, or with --write for a path that may change.")
    if not replayed.report.diverged and replayed.agent_code != recording.run.exit_code:
        problem = f"The agent exited with {replayed.agent_code} in replay, and {recording.run.exit_code} when recorded."
        yield _finding(problem, "look for files that the live run left behind, or for what it reads from stdin.")
    if replayed.session.failed:
        yield _finding("Playhead itself failed during the replay.", "see its message above, and report it.")
    if replayed.fences.files.is_guard_only:
        problem = "With no sandbox or Landlock, native code and other programs can change files in replay."
        remedy = "replay on Linux. Until then, check that what is called noise does not come from such a file."
        yield _warning(problem, remedy)
    if replayed.fences.strength == GUARD:
        problem = "Without a network namespace, native code and other programs can reach the network in replay."
        yield _warning(problem, "replay on Linux with user namespaces, or in a container with no network.")


def _tomorrow(recording: Recording, rules: Rules) -> Iterator[Finding]:
    seen = set()
    for step, path, value in date_warnings(recording, rules):
        if (step.name, path) not in seen:
            seen.add((step.name, path))
            place = canonical.format_path(path)
            problem = f"{step.name} sends today's date, {value}, in {place}. From tomorrow it will miss."
            yield _warning(problem, "replay with --clock recorded, unless that date is a constant.")
