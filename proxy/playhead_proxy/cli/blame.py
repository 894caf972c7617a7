"""The command that finds what in a model call's context a bad decision depends on."""

import json
import sys
from pathlib import Path

import click

from playhead_proxy.cli import options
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
    help="JMESPath over the decoded reply. Its value on the recorded reply, true or false, is the bad decision.",
)
@click.option(
    "--repeat",
    metavar="N",
    type=click.IntRange(1, 1000),
    default=5,
    help="Confirm a finding on this many calls with it and without; up to 8 times as many if the model is noisy.",
)
@click.option("--endpoint", metavar="URL", callback=_endpoint, help="Send the calls to this base URL instead.")
@click.option("--api-key-env", metavar="NAME", help="The variable with the key, if not the provider's usual one.")
@click.option("--model", metavar="NAME", help="Ask this model instead.")
@click.option("--max-calls", metavar="N", type=click.IntRange(min=1), default=400, help="Stop after so many calls.")
@click.option(
    "--max-tokens", metavar="N", type=click.IntRange(min=1), default=5_000_000, help="Stop after so many tokens in all."
)
@click.option("--concurrency", metavar="N", type=click.IntRange(1, 256), default=4, help="At most so many at once.")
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

    Resends the model call at STEP to the live model, with parts of its context left out. Exits with 1 if it cannot
    tell.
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
    with _Progress(len(inquiry.context.parts)) as progress:
        found = inquiry.run(ModelClient(budget), repeat=repeat, concurrency=concurrency, progress=progress.answered)
    if as_json:
        click.echo(json.dumps(blame_view(found), indent=2))
    else:
        print_blame(found)
    return int(not found.finding.causes)


class _Progress:
    """One line that is redrawn in a terminal, and a line now and then in a log. The total is not known beforehand."""

    def __init__(self, parts: int) -> None:
        self._parts, self._calls = parts, 0
        self._redraws = bool(sys.stderr and sys.stderr.isatty())

    def __enter__(self) -> "_Progress":
        click.echo(f"playhead: searching {count(self._parts, 'part')} against the live model", err=True)
        return self

    def answered(self, left_out: int) -> None:
        self._calls += 1
        text = f"playhead: call {self._calls}, without {left_out} of {count(self._parts, 'part')}"
        if self._redraws:
            click.echo(f"\r{text}\x1b[K", err=True, nl=False)
        elif self._calls % _CALLS_PER_LINE == 0:
            click.echo(text, err=True)

    def __exit__(self, *_: object) -> None:
        if self._redraws:
            click.echo("\r\x1b[K", err=True, nl=False)


COMMANDS = (blame,)
