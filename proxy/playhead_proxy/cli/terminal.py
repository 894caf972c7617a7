"""Runs and steps for a person to read. Recorded text is never read as markup or as terminal escapes."""

import json
import shlex
from collections.abc import Sequence
from datetime import datetime

import click

from playhead_proxy.engine import views
from playhead_proxy.model import Headers, Recording, Request, Response, Run, Status, Step
from playhead_proxy.text import clip, count, printable

_STATUS_COLOURS = {Status.COMPLETE: "green", Status.RECORDING: "cyan", Status.INTERRUPTED: "yellow"}


def print_runs(runs: Sequence[Run]) -> None:
    width = max(len("NAME"), *(len(clip(printable(run.name), 40)) for run in runs))
    click.secho(f"{'ID':16}  {'NAME':{width}}  {'STARTED':19}  {'STATUS':11}  STEPS  LABELS", bold=True)
    for run in runs:
        status = click.style(f"{run.status:11}", fg=_STATUS_COLOURS[run.status])
        name = clip(printable(run.name), 40)
        click.echo(f"{run.id:16}  {name:{width}}  {_when(run)}  {status}  {run.step_count:5}  {_labels(run)}".rstrip())


def print_run(recording: Recording, outline: Sequence[Step]) -> None:
    run = recording.run
    click.secho(f"{printable(run.name)}  {run.id}", bold=True)
    ending = "" if run.exit_code is None else f", exit code {run.exit_code}"
    click.echo(f"{_when(run)}, {run.status}, {count(len(outline), 'step')}{ending}  {_labels(run)}".rstrip())
    if isinstance(command := run.pins.get("command"), list):
        click.echo(printable(clip("$ " + shlex.join(map(str, command)), 300)))
    for note in recording.notes:
        if note.kind in ("gap", "unrecorded"):
            click.secho(printable(f"{note.kind}: {', '.join(map(str, note.data.values()))}"), fg="yellow")
    click.echo()
    for index, step in enumerate(outline, 1):
        click.echo(f"{index:4}  {step.started - run.started:7.2f}s  {printable(step.name)}  {_ending(step)}")


def print_step(step: Step, index: int) -> None:
    click.echo(f"{click.style(f'{index}  {printable(step.name)}', bold=True)}  {_ending(step)}\n")
    if isinstance(step.input, Request):
        _print_message(f"{step.input.method} {step.input.url}", step.input.headers, step.input.body)
    else:
        _print_text(json.dumps(views.input_view(step.input), indent=2, ensure_ascii=False))
    result = step.outcome and step.outcome.result
    if isinstance(result, Response):
        _print_message(f"{result.status} {result.reason}", result.headers, result.body)
        for message in result.messages:
            content = message.data.decode(errors="replace") if message.is_text else count(len(message.data), "byte")
            _print_text(f"{message.at:7.2f}s {'>' if message.from_client else '<'} {content}")
    elif result:
        _print_text(json.dumps(views.output_view(result), indent=2, ensure_ascii=False))


def _print_message(first_line: str, headers: Headers, body: bytes) -> None:
    click.secho(printable(first_line), fg="cyan")
    for name, value in headers:
        click.secho(printable(f"{name}: {value}"), dim=True)
    if body:
        click.echo()
        _print_text(_readable(body))
    click.echo()


def _readable(body: bytes) -> str:
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return f"({count(len(body), 'byte')} of binary data)"
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text.replace("\r\n", "\n").rstrip("\n")


def _print_text(text: str) -> None:
    click.echo(printable(text, keep="\n\t"))


def _ending(step: Step) -> str:
    if step.outcome is None:
        return click.style("unfinished", fg="yellow")
    words = []
    if isinstance(response := step.outcome.result, Response):
        words.append(click.style(str(response.status), fg="red" if response.status >= 400 else "green"))
    if failure := step.outcome.failure:
        words.append(click.style(printable(f"{failure.kind}: {failure.message}"), fg="red"))
    return "  ".join([*words, click.style(f"{(step.outcome.ended - step.started) * 1000:,.0f} ms", dim=True)])


def _when(run: Run) -> str:
    return datetime.fromtimestamp(run.started).strftime("%Y-%m-%d %H:%M:%S")


def _labels(run: Run) -> str:
    words = [f"{name}={value}" for name, value in run.labels.items()]
    return printable(" ".join([*words, f"(replay of {run.source})"] if run.source else words))
