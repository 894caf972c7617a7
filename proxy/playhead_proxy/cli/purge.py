"""`playhead purge`, which takes a secret out of a store."""

import os
import sys
from getpass import getpass
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import option
from playhead_proxy.cli.style import named, say
from playhead_proxy.engine import purge as purging
from playhead_proxy.errors import PlayheadError
from playhead_proxy.session.redaction import visible_environment
from playhead_proxy.store import Store, file_size
from playhead_proxy.text import count


class _Discreet(click.Command):
    """Click's errors quote the word that it did not understand, which may be the secret."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            raise PlayheadError(
                "purge takes one VALUE, and --env NAME, --dry-run or --store DIR. "
                "Quote a value with spaces, and put -- before one that starts with a dash"
            ) from None


@click.command(cls=_Discreet)
@click.argument("value", required=False)
@option("--env NAME", "Take the value from this variable, in the environment or .env.", "variable")
@option("--dry-run", "Say which runs hold it, and change nothing.")
@options.store
def purge(value: str | None, variable: str | None, dry_run: bool, store: Path) -> None:
    """Replace a secret by a placeholder in every run, and erase it from the store's file.

    Without VALUE, it prompts for the value without showing it, or reads all of stdin. That keeps the value out of `ps`
    and the shell's history.
    """
    if file_size(store) is None:
        raise PlayheadError(f"there is no store at {store}. Name one with --store")
    secret = _secret(value, variable)
    with Store.open(store) as opened:
        if any(run.id == secret for run in opened.runs()):
            raise PlayheadError("that is the id of a run. `playhead rm` removes a run; purge takes a secret's value")
    changes = purging.purge(store, [secret], dry_run=dry_run)
    _report([change for change in changes if change.places], len(changes), dry_run=dry_run)
    if value not in (None, "-"):
        say("the value was on the command line, so your shell's history may hold it too")


def _secret(value: str | None, variable: str | None) -> str:
    if variable is not None:
        if value is not None:
            raise PlayheadError("give either VALUE or --env NAME")
        value = visible_environment().get(variable)
        if value is None:
            raise PlayheadError("the variable that --env names is not set. Give its name, without a $")
    elif value in (None, "-"):
        if sys.stdin is None:
            value = ""
        elif sys.stdin.isatty():
            try:
                value = getpass("Value to purge (not shown): ")
            except (EOFError, KeyboardInterrupt):
                raise click.Abort from None
        else:
            value = os.fsdecode(sys.stdin.buffer.read())
    if not (value and value.strip()):
        raise PlayheadError("the value to purge is empty")
    return value.strip()


def _report(changes: list[purging.PurgedRun], total: int, *, dry_run: bool) -> None:
    for change in changes:
        say(f"{'would purge' if dry_run else 'purged'} {named(change.new)}: {', '.join(change.places)}")
    share = f"{len(changes):,} of {count(total, 'run')}"
    if dry_run:
        say(f"the value is in {share}; nothing was changed")
        return
    say(f"replaced the value by a placeholder in {share}" if changes else f"found the value in {share}")
    say("the store's file was written anew, without removed runs and free pages")
    if any(change.in_inputs for change in changes):
        say("if the agent itself sends the value, name its variable under [secrets] env, so that replays match")
    say("copies that were exported, pushed or backed up are not reached. If it is a credential, revoke it")
