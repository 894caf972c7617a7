"""`playhead blame`, which finds the part of a model call's context that a bad decision depends on."""

import itertools
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import COUNT, Parsed, option
from playhead_proxy.cli.style import Styled, block, line, print_json, say
from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.evals.blame.context import Standing
from playhead_proxy.evals.blame.inquiry import Blame, Inquiry, blame_view, explanation
from playhead_proxy.evals.blame.search import LEVEL, Cause, SampleCounts
from playhead_proxy.evals.budget import Budget
from playhead_proxy.evals.client import ModelClient
from playhead_proxy.evals.statistics import wilson
from playhead_proxy.evals.variant import Variant, check_endpoint
from playhead_proxy.text import clip, count
from playhead_proxy.wire.steering import Steering

_CALLS_PER_LINE = 10
_MOST_SHOWN = 2_000


@click.command(context_settings={"show_default": True})
@options.run()
@click.argument("step", type=int)
@option(
    "--check EXPR",
    "Evaluate this JMESPath on each reply. Its value on the recorded one, true or false, is the bad decision.",
    required=True,
)
@option(
    "--repeat N",
    "Confirm a finding on this many calls with it and without; up to 8 times as many if the model is noisy.",
    type=click.IntRange(1, 1000),
    default=5,
)
@option("--endpoint", "Send the calls to this base URL instead.", type=Parsed("URL", check_endpoint))
@option("--api-key-env NAME", "Take the key from this variable, not the provider's usual one.")
@option("--model NAME", "Ask this model instead.")
@option("--max-calls N", "Stop after N calls.", type=COUNT, default=400)
@option("--max-tokens N", "Stop after N tokens.", type=COUNT, default=5_000_000)
@option("--concurrency N", "Make N calls at a time.", type=click.IntRange(1, 256), default=4)
@option("--hosted-tools", "Resend a call with tools that the provider runs for real.")
@options.as_json
@options.store
def blame(
    run: str,
    step: int,
    check: str,
    repeat: int,
    endpoint: str | None,
    api_key_env: str | None,
    model: str | None,
    max_calls: int,
    max_tokens: int,
    concurrency: int,
    hosted_tools: bool,
    as_json: bool,
    store: Path,
) -> int:
    """Find the passage or paragraph behind a bad decision.

    This resends the model call at STEP to the live model, with parts of its context left out. The exit code is 1 if no
    cause is found.
    """
    variant = Variant(name="--model", endpoint=endpoint, key_variable=api_key_env, steering=Steering(model=model))
    with options.opened_run(store, run) as recording:
        secrets = with_rules_of(recording, options.settings().rules).secrets
        inquiry = Inquiry(recording, step, check, variant, secrets, hosted_tools=hosted_tools)
    budget = Budget(max_calls, max_tokens)
    with _progress(count(len(inquiry.context.parts), "part")) as progress:
        found = inquiry.run(ModelClient(budget), repeat=repeat, concurrency=concurrency, progress=progress)
    if as_json:
        print_json(blame_view(found))
    else:
        _print_blame(found)
    return int(not found.finding.causes)


@contextmanager
def _progress(parts: str) -> Iterator[Callable[[int], None]]:
    """Redraws one line in a terminal, and prints a line now and then in a log. The total is not known beforehand."""
    calls, redraws = itertools.count(1), bool(sys.stderr and sys.stderr.isatty())

    def answered(left_out: int) -> None:
        text = f"call {(number := next(calls))}, without {left_out} of {parts}"
        if redraws:
            click.echo(f"\rplayhead: {text}\x1b[K", err=True, nl=False)
        elif number % _CALLS_PER_LINE == 0:
            say(text)

    say(f"searching {parts} against the live model")
    try:
        yield answered
    finally:
        if redraws:
            click.echo("\r\x1b[K", err=True, nl=False)


def _print_blame(blame: Blame) -> None:
    finding, decision = blame.finding, blame.decision
    line("The bad decision: ", Styled(decision.check, "strong"), f" is {json.dumps(decision.bad)}, as it was recorded.")
    for rank, cause in enumerate(finding.causes):
        line()
        _print_cause(blame, cause, is_first=rank == 0)
    line()
    if not finding.causes:
        line(Styled("Cannot tell: ", "warning"), explanation(finding), ".")
        for part in blame.parts:
            if part.standing is Standing.REQUEST:
                block(2, "request", part.text, full=False)
    elif finding.doubt:
        line(Styled("There may be more: ", "warning"), explanation(finding), ".")
    for warning in blame.warnings:
        line(Styled("Note: ", "warning"), warning, ".")
    spent = blame.spent
    totals = [count(len(blame.parts), "part"), count(spent.calls, "call")]
    totals += [count(tokens, "token")] if (tokens := spent.input_tokens + spent.output_tokens) else []
    totals += [f"{count(finding.errors, 'provider error')} not counted as answers"] if finding.errors else []
    line(Styled(", ".join(totals), "faint"))


def _print_cause(blame: Blame, cause: Cause, *, is_first: bool) -> None:
    several = len(cause.parts) > 1
    what = f"these {len(cause.parts)} parts, any one of which is enough" if several else "this part"
    line(Styled(f"It {'depends on' if is_first else 'also needs'} {what}:", "error" if is_first else "strong"))
    for at, alone in zip(cause.parts, cause.alone, strict=True):
        part = blame.parts[at]
        source = f", retrieved at step {part.retrieved_by}" if part.retrieved_by else ""
        block(2, "place", f"{', '.join(filter(None, (part.path, part.within)))} ({part.role}{source})")
        block(2, "text", clip(part.text, _MOST_SHOWN), "told")
        if several:
            block(2, "only this", _rate(alone))
        if part.standing is Standing.MAYBE_REQUEST:
            block(2, "note", "this may be the user's request itself, without which there is nothing to decide")
    block(2, "with", _rate(cause.present))
    block(2, "without", _rate(cause.absent))
    block(2, "test", f"Fisher's exact on fresh samples, p = {cause.p:.2g} (at most {LEVEL:g} is needed)")
    if not cause.absent.flips:
        block(2, "note", "without it the check is mostly neither true nor false: the model does something else")


def _rate(tally: SampleCounts) -> str:
    low, high = wilson(tally.bad, tally.total)
    neither = f"; no true or false in {tally.neither}" if tally.neither else ""
    return f"bad in {tally.bad} of {tally.total} (95% interval {low:.0%} to {high:.0%}){neither}"
