"""`playhead export` and `import`, which take runs out of the store and bring them in."""

import re
from dataclasses import replace
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import COUNT, PATH, Parsed, option
from playhead_proxy.cli.style import say
from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import safe, writing
from playhead_proxy.formats.fixture.rules import with_rules
from playhead_proxy.insight.duplicates import placed
from playhead_proxy.insight.pins import with_model_pins
from playhead_proxy.model import Recording
from playhead_proxy.redact.scrub import scrubbed
from playhead_proxy.related import threads
from playhead_proxy.related.standalone import RunCopier, lacks
from playhead_proxy.session.redaction import build_redactor
from playhead_proxy.store import Store, Writer
from playhead_proxy.text import count


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None


@click.command()
@click.argument("run")
@option(
    "-o, --output FILE",
    "Write to this file, or to stdout for `-`. With --format otlp, it may be an http(s) URL.",
    required=True,
)
@option(
    "--format",
    "Write this format.  [default: har for a FILE that ends in .har, else fixture]",
    "form",
    type=click.Choice(["fixture", "har", "otlp"]),
)
@option("--thread N", "Export only this conversation and its calls.", type=COUNT)
@option("--scrub", "Replace e-mail addresses, phone numbers and card numbers by stand-ins.")
@option(
    "--scrub-pattern",
    "Also replace what this matches, or its first group. It implies --scrub.",
    "patterns",
    type=Parsed("REGEX", _pattern),
    multiple=True,
)
@option("--pytest", "Also write a test beside the fixture.", "with_test")
@option("--step SELECTOR", "With --pytest, test this call.  [default: the last tool boundary]")
@options.store
def export(
    run: str,
    output: str,
    form: str | None,
    thread: int | None,
    scrub: bool,
    patterns: tuple[re.Pattern[str], ...],
    with_test: bool,
    step: str | None,
    store: Path,
) -> None:
    """Write a run as a fixture, a HAR file or OpenTelemetry spans.

    RUN is an id, the start of one, a name (its newest run), `last` or a file's path.
    """
    form = form or ("har" if output.lower().endswith(".har") else "fixture")
    if writing.is_endpoint(output) and form != "otlp":
        raise PlayheadError("only spans can be sent to a URL: add --format otlp, or name a file")
    if step is not None and not with_test:
        raise PlayheadError("--step goes with --pytest")
    if with_test and (form != "fixture" or output == "-"):
        raise PlayheadError("--pytest writes a test beside a fixture, so it needs -o FILE and that format")
    settings = options.settings()
    with options.opened_run(store, run) as whole, Store.open(store) as opened:
        redactor, recording = build_redactor(settings.rules.secrets), _copied(opened, whole, thread)
        for each in [whole] if recording is whole else [whole, recording]:
            safe.teach(redactor, each)
        recording = with_model_pins(recording.as_copy())
        recording = with_rules(safe.cleaned(recording, redactor), settings.rule_tables)
        scrubbing = scrubbed(recording, patterns) if scrub or patterns else None
        exported, test = scrubbing.recording if scrubbing else recording, None
        if with_test:
            from playhead_proxy.testing.scaffold import scaffold

            test = scaffold(exported, Path(output).expanduser(), step)
        where, shortcomings = writing.deliver(exported, form, output, say), list(lacks(recording))
    say(f"exported run {recording.run.id} ({count(len(recording.steps), 'step')}) to {where}")
    for line in shortcomings:
        say(line)
    if test:
        test.write()
        say(f"wrote {test.file}" + (f"; {test.advice}" if test.advice else ""))
    if scrubbing:
        for line in (scrubbing.summary(), *(scrubbing.advice() if form == "fixture" else ())):
            say(line)


def _copied(store: Store, recording: Recording, thread: int | None) -> Recording:
    copy = RunCopier(store).copy(recording)
    if thread is None:
        return copy
    return threads.narrowed(copy, thread if copy is recording else threads.renumbered(thread, recording, copy))


@click.command("import")
@click.argument("file", type=PATH)
@option("--name TEXT", "Give the run this name.  [default: a fixture's own name, else the file's]")
@options.store
def import_(file: Path, name: str | None, store: Path) -> None:
    """Add a fixture, a VCR.py cassette or a HAR file to the store, and print the run's id."""
    redactor = build_redactor(options.settings().rules.secrets)
    recording = with_model_pins(safe.load(file, redactor).as_copy())
    if name:
        recording = replace(recording, run=replace(recording.run, name=redactor.text(name)))
    with Store.open(store, create=True) as opened:
        recording, is_there = placed(opened, recording)
        if not is_there:
            with Writer(opened) as writer:
                writer.put_recording(recording).result()
    steps = count(len(recording.steps), "step")
    say(f"{file} is in the store already" if is_there else f"imported {steps} as {recording.run.name}")
    click.echo(recording.run.id)
