"""`playhead record`, `replay`, `doctor` and `demo`: the commands that run an agent."""

import shlex
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, cast

import click

from playhead_proxy.cli import importing, options
from playhead_proxy.cli.options import option
from playhead_proxy.config.replay_options import Option, ReplayOptions, Where, options_in
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Run
from playhead_proxy.store import Store
from playhead_proxy.text import count

_UNTIL_THE_COMMAND = {"allow_interspersed_args": False}


def replay_options(where: Where) -> Callable[[Any], Any]:
    """Adds a flag for each replay option that this place takes. The command gets them as one argument, `chosen`."""
    table = options_in(where)

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_options(**given: Any) -> Any:
            values = {name: given.pop(name) for name in table}
            return command(chosen=ReplayOptions(**values), **given)

        for name in reversed(table):
            _flag(name, table[name])(with_options)
        return with_options

    return decorate


def _flag(name: str, row: Option) -> Callable[[Any], Any]:
    def parse(context: click.Context, _: click.Parameter, value: Any) -> Any:
        if row.adds_to_setting and not context.resilient_parsing:
            value = (*cast(tuple[str, ...], options.settings().defaults.get(name, ())), *value)
        try:
            return row.default if value is None else row.parse(value, Path())
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    flag, is_switch = (row.flag or name).replace("_", "-"), isinstance(row.default, bool)
    kind = click.Choice(row.choices) if row.choices else click.types.StringParamType()
    vars(kind)["envvar_list_splitter"] = row.separator
    return click.option(
        f"--{flag}/--no-{flag}" if is_switch else f"--{flag}",
        name,
        type=click.BOOL if is_switch else kind,
        metavar=row.metavar,
        multiple=row.default == (),
        envvar=row.variable(name),
        callback=parse,
        help=row.help,
    )


@click.command(cls=options.WithCommand, context_settings=_UNTIL_THE_COMMAND)
@option("--name TEXT", "What to call the run.  [default: the script's name]")
@options.labels
@replay_options(Where.RECORD)
@options.store
@options.command
def record(
    name: str | None, labels: dict[str, str], chosen: ReplayOptions, store: Path, command: tuple[str, ...]
) -> int | None:
    """Run an agent and record what it sends and receives.

    Exits with the agent's code, or 125 if Playhead itself failed.
    """
    if not command:
        raise _no_command(["record"])
    with importing():
        from playhead_proxy.launch.record import record

    secrets = options.settings().rules.secrets
    with Store.open(store, create=True) as opened:
        return record(opened, command, secrets, name=name, labels=labels, boundaries=chosen.boundaries).exit_code


@click.command(cls=options.WithCommand)
@options.run()
@replay_options(Where.REPLAY)
@options.store
@options.command
def replay(run: str, chosen: ReplayOptions, store: Path, command: tuple[str, ...]) -> int:
    """Run an agent offline, answered from a recorded run.

    RUN is an id, the start of one, a name (its newest run), `last` or a fixture.

    Exits with the agent's code, 123 if the replay diverged, or 125 if Playhead itself failed.
    """
    with options.opened_run(store, run) as recording:
        if not command:
            raise _no_command(["replay", run], recording.run)
        with importing():
            from playhead_proxy.launch.replay import replay
            from playhead_proxy.session.options import resolve

        return replay(store, recording, command, resolve(chosen, options.settings().rules))


@click.command(cls=options.WithCommand, context_settings=_UNTIL_THE_COMMAND)
@replay_options(Where.DOCTOR_AND_EVAL)
@options.store
@options.command
def doctor(chosen: ReplayOptions, store: Path, command: tuple[str, ...]) -> int:
    """Find what keeps an agent from replaying faithfully.

    Runs the agent LIVE, with its real models and tools, and then replays that up to four times.
    Exits with 1 if it finds an obstacle.
    """
    if not command:
        raise _no_command(["doctor"])
    from playhead_proxy.launch.doctor import examine

    with Store.open(store, create=True) as opened:
        findings = examine(opened, command, chosen, options.settings().rules)
    obstacles = sum(finding.blocks for finding in findings)
    warnings = f", with {count(len(findings), 'warning')}" if findings else ""
    verdict = f"This agent replays faithfully{warnings}."
    if obstacles:
        verdict = f"{count(obstacles, 'obstacle')} to a faithful replay"
    click.secho(f"\n{verdict}", bold=True, fg="red" if obstacles else "green")
    for finding in sorted(findings, key=lambda finding: not finding.blocks):
        mark = click.style("✗", fg="red") if finding.blocks else click.style("!", fg="yellow")
        click.echo(f"\n{mark} " + "\n".join(finding.lines))
    return int(obstacles > 0)


@click.command()
@options.store
def demo(store: Path) -> int:
    """Catch a flaky trading agent, and reproduce its mistake offline."""
    from playhead_proxy.demo import run_demo

    return run_demo(store)


def _no_command(words: list[str], run: Run | None = None) -> PlayheadError:
    # A recording is data: Playhead never runs a command that it finds in one.
    command = (run and run.pins.command) or ("python", "agent.py")
    return PlayheadError(f"name the agent's command, as in: {shlex.join(['playhead', *words, '--', *command])}")
