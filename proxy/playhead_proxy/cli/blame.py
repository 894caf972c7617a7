"""`playhead blame`, which finds the part of a model call's context that a bad decision depends on."""

import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.terminal.style import print_json, say
from playhead_proxy.text import count

_CALLS_PER_LINE = 10


def _endpoint(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    from playhead_proxy.evals.variant import check_endpoint

    try:
        return check_endpoint(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command(context_settings={"show_default": True})
@options.run()
@click.argument("step", type=int)
@click.option(
    "--check",
    metavar="EXPR",
    required=True,
    help="Evaluate this JMESPath on each reply. Its value on the recorded one, true or false, is the bad decision.",
)
@click.option(
    "--repeat",
    metavar="N",
    type=click.IntRange(1, 1000),
    default=5,
    help="Confirm a finding on this many calls with it and without; up to 8 times as many if the model is noisy.",
)
@click.option("--endpoint", metavar="URL", callback=_endpoint, help="Send the calls to this base URL instead.")
@click.option("--api-key-env", metavar="NAME", help="Take the key from this variable, not the provider's usual one.")
@click.option("--model", metavar="NAME", help="Ask this model instead.")
@click.option("--max-calls", metavar="N", type=click.IntRange(min=1), default=400, help="Stop after N calls.")
@click.option("--max-tokens", metavar="N", type=click.IntRange(min=1), default=5_000_000, help="Stop after N tokens.")
@click.option("--concurrency", metavar="N", type=click.IntRange(1, 256), default=4, help="Make N calls at a time.")
@click.option("--hosted-tools", is_flag=True, help="Resend a call with tools that the provider runs for real.")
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
    from playhead_proxy.cli.terminal.blame import print_blame
    from playhead_proxy.evals.blame.inquiry import Inquiry, blame_view
    from playhead_proxy.evals.budget import Budget
    from playhead_proxy.evals.client import ModelClient
    from playhead_proxy.evals.variant import Variant
    from playhead_proxy.wire.steering import Steering

    variant = Variant(name="--model", endpoint=endpoint, key_variable=api_key_env, steering=Steering(model=model))
    with options.opened_run(store, run) as recording:
        secrets = options.rules_for(recording).secrets
        inquiry = Inquiry(recording, step, check, variant, secrets, hosted_tools=hosted_tools)
    budget = Budget(max_calls, max_tokens)
    with _progress(count(len(inquiry.context.parts), "part")) as progress:
        found = inquiry.run(ModelClient(budget), repeat=repeat, concurrency=concurrency, progress=progress)
    if as_json:
        print_json(blame_view(found))
    else:
        print_blame(found)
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


COMMANDS = (blame,)
