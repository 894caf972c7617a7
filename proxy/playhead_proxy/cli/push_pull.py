"""`playhead push` and `pull`, which copy runs between the store and object storage."""

import os
import shlex
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import option
from playhead_proxy.cli.style import say
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Kind, Recording, Status
from playhead_proxy.related.standalone import lacks
from playhead_proxy.remote import pulling
from playhead_proxy.remote.bucket import Bucket, BucketError
from playhead_proxy.remote.shipped import ShippedRuns
from playhead_proxy.session.redaction import build_redactor
from playhead_proxy.store import Store
from playhead_proxy.text import count

_remote = option(
    "--remote URL",
    "Use this s3://BUCKET/PREFIX or file:///FOLDER.  [default: $PLAYHEAD_REMOTE, else the setting `remote`]",
    "url",
)


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@_remote
@options.store
def push(runs: tuple[str, ...], url: str | None, store: Path) -> int:
    """Copy runs to object storage. With no RUN, it copies every finished run that is not there yet."""
    url, failed = options.remote_url(url), 0
    with Store.open(store) as opened:
        ledger = ShippedRuns(opened, url)
        named = {run.id: run for run in map(opened.find, runs)}
        for run in named.values():
            if run.status is Status.RECORDING:
                raise PlayheadError(f"run {run.id} is still being recorded. Push it when it has ended")
        unshipped = ledger.unshipped()  # This also marks the runs whose earlier objects must be deleted.
        ids = list(named) or unshipped
        for run_id in ids:
            try:
                ledger.send(opened.load(run_id), say)
            except BucketError:
                raise
            except PlayheadError as error:
                failed += 1
                say(str(error))
            else:
                click.echo(run_id)
    pushed = f"pushed {count(len(ids) - failed, 'run')} to {ledger.bucket.url}"
    say(pushed if ids else f"{store} has nothing new to push")
    return int(failed > 0)


@click.command()
@click.argument("run")
@_remote
@options.store
def pull(run: str, url: str | None, store: Path) -> None:
    """Copy a run from object storage into the store, and print its id.

    RUN is an id, the start of one, a name (its newest run) or `last`.
    """
    redactor = build_redactor(options.settings().rules.secrets)
    pulled = pulling.pull(Bucket(options.remote_url(url)), run, store, redactor, say)
    found, steps = pulled.recording.run, count(len(pulled.recording.steps), "step")
    say(f"pulled {found.name} ({steps})" if pulled.is_news else f"run {found.id} is in the store already")
    if pulled.neighbours:
        say(f"also pulled {count(pulled.neighbours, 'neighbouring run')}")
    for line in lacks(pulled.recording):
        say(line)
    say(f"replay it with: {_replay_command(pulled.recording, store)}")
    click.echo(found.id)


def _replay_command(recording: Recording, store: Path) -> str:
    """The run's own command is not offered: it came from outside, and this line is made to be pasted into a shell."""
    words = ["playhead", "replay", recording.run.id]
    if store != Path(os.environ.get("PLAYHEAD_STORE") or str(options.settings().defaults.get("store", ".playhead"))):
        words += ["--store", str(store)]
    if any(step.kind is Kind.INBOUND for step in recording.steps):
        return shlex.join([*words, "--inbound", "http://127.0.0.1:8000", "--", "uvicorn", "app:app"])
    return shlex.join([*words, "--", "python", "agent.py"])
