"""Turns the user's `ReplayOptions` into the engine's: first by themselves, and then for one run or one step of it."""

import logging
from dataclasses import fields, replace
from pathlib import Path

from playhead_proxy.config.replay_options import ReplayOptions
from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.engine.replay import checks
from playhead_proxy.engine.replay.cuts import Cut, parse_cuts, selector
from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import LazySteps, Recording
from playhead_proxy.related import prelude, threads
from playhead_proxy.server.address import Address

logger = logging.getLogger(__name__)


def resolve(options: ReplayOptions, rules: Rules) -> ResolvedOptions:
    """Reads the selectors, stubs, faults, checks and addresses, and raises `PlayheadError` for one that is wrong."""
    values = {each.name: getattr(options, each.name) for each in fields(ReplayOptions)}
    # Only names: a value may be a credential, as that of --inbound-header is.
    logger.debug("options: %s", [each.name for each in fields(ReplayOptions) if values[each.name] != each.default])
    checks.validate(options.check)
    return ResolvedOptions(
        **values,
        rules=replace(rules, tolerate=frozenset(options.tolerate)),
        cuts=parse_cuts(options),
        allowed=frozenset((each.host, each.port) for each in allowed_by(options) if isinstance(each, Address)),
    )


def allowed_by(options: ReplayOptions) -> tuple[Address | Path, ...]:
    """Gives the addresses and Unix sockets that the agent may reach."""
    return tuple(map(_allowed, options.allow))


def _allowed(text: str) -> Address | Path:
    try:
        return Path(text) if text.startswith("/") else Address.parse(text)
    except PlayheadError:
        raise PlayheadError(f"--allow takes HOST:PORT, or a Unix socket's absolute path, and not {text!r}") from None


def for_run(recording: Recording, options: ResolvedOptions) -> ResolvedOptions:
    """Adds the rules that the run brings along, and finds the steps of `--thread`."""
    options = replace(options, rules=with_rules_of(recording, options.rules))
    if options.thread is None:
        return options
    # Among the calls around a thread there may be other conversations'.
    return replace(options, only=frozenset(threads.positions(recording, options.thread)), partial=True)


def for_step(recording: Recording, options: ResolvedOptions, position: int) -> tuple[Recording, ResolvedOptions]:
    """Makes the step run live with no parent, and expects only the calls inside it. Steps keep their numbers."""
    steps = recording.steps
    inside, carried, only = {steps[position].id}, prelude.ids_in(recording), {position}
    for other, step in enumerate(steps):
        if step.parent in inside:
            inside.add(step.id)
        if step.id in inside or step.id in carried:
            only.add(other)
    freed = LazySteps(lambda at: replace(steps[at], parent=None) if at == position else steps[at], range(len(steps)))
    live = Cut("--live", selector(selector_of(recording, position)))
    return replace(recording, steps=freed), replace(options, only=frozenset(only), cuts=(live, *options.cuts))


def selector_of(recording: Recording, position: int) -> str:
    """Gives the selector for this step alone."""
    name = recording.steps[position].name
    namesakes = map(selector(f"{name}#1").selects, recording.steps[: position + 1])
    return f"{name}#{sum(namesakes)}"
