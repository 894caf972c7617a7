"""Prints the parts that a bad decision depends on, or why that cannot be told."""

import json

from playhead_proxy.cli.terminal.style import Styled, block, line
from playhead_proxy.evals.blame.context import Standing
from playhead_proxy.evals.blame.inquiry import Blame, explanation
from playhead_proxy.evals.blame.search import LEVEL, Cause, SampleCounts
from playhead_proxy.evals.statistics import wilson
from playhead_proxy.text import clip, count

_MOST_SHOWN = 2_000


def print_blame(blame: Blame) -> None:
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
