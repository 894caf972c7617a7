"""The commands that run an agent."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import importing
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Run
from playhead_proxy.store import Store
from playhead_proxy.text import count

if TYPE_CHECKING:
    from playhead_proxy.isolation.fences import Isolation

_UNTIL_THE_COMMAND = {"allow_interspersed_args": False}


@click.command(cls=options.AgentCommand, context_settings=_UNTIL_THE_COMMAND)
@click.option("--name", help="What to call the run.  [default: the script's name]")
@options.labels
@options.boundaries
@options.store
@options.command
def record(
    name: str | None, labels: dict[str, str], boundaries: tuple[str, ...], store: Path, command: tuple[str, ...]
) -> int:
    """Run an agent and record what it sends and receives.

    Exits with the agent's code, or 125 if Playhead itself failed.
    """
    if not command:
        raise _no_command(["record"])
    with importing():
        from playhead_proxy.launch.record import record

    with Store.open(store, create=True) as opened:
        return record(
            opened, command, options.settings().rules, name=name, labels=labels, boundaries=boundaries
        ).exit_code


@click.command(cls=options.AgentCommand)
@options.run()
@options.matching
@options.checks
@click.option(
    "--no-boundary",
    "waived",
    metavar="MODULE:FUNCTION",
    multiple=True,
    help="Do without a boundary that the run was recorded with.",
)
@options.boundaries
@click.option(
    "--clock",
    type=click.Choice(["real", "recorded"]),
    default="real",
    envvar="PLAYHEAD_CLOCK",
    help="With `recorded`, the agent's clock starts when the run did.",
)
@click.option(
    "--inbound", metavar="URL", help="Send the request that started the run to the agent, which listens here."
)
@click.option(
    "--inbound-header",
    "inbound_headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    help="Replace or add a header of that request, such as a credential.",
)
@click.option(
    "--inbound-timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 86400, min_open=True),
    default=60,
    show_default=True,
    help="How long to wait for the agent to listen, and for each piece of its reply.",
)
@options.confinement
@click.option(
    "--report", metavar="FILE", type=click.Path(path_type=Path), help="Write what became of each step, as JSON."
)
@click.option(
    "--keep-files", metavar="DIR", type=click.Path(path_type=Path), help="Save the files that the agent wrote, here."
)
@options.store
@options.command
def replay(
    run: str,
    checks: tuple[str, ...],
    waived: tuple[str, ...],
    boundaries: tuple[str, ...],
    clock: str,
    inbound: str | None,
    inbound_headers: tuple[str, ...],
    inbound_timeout: float,
    isolation: "Isolation",
    report: Path | None,
    keep_files: Path | None,
    store: Path,
    command: tuple[str, ...],
    **matching: Any,
) -> int:
    """Run an agent offline, answered from a recorded run.

    RUN is an id, the start of one, a name (its newest run), `last` or a fixture.

    Exits with the agent's code, 123 if the replay diverged, or 125 if Playhead itself failed.
    """
    with options.opened_run(store, run) as recording:
        if not command:
            raise _no_command(["replay", run], recording.run)
        with importing():
            from playhead_proxy.launch.inbound import Inbound
            from playhead_proxy.launch.replay import Launch, replay

        if inbound_headers and inbound is None:
            raise PlayheadError("--inbound-header needs --inbound URL")
        launch = Launch(
            isolation=isolation,
            recorded_clock=clock == "recorded",
            boundaries=boundaries,
            waived=waived,
            checks=checks,
            report_file=report,
            keep_files=keep_files,
            request=None if inbound is None else Inbound.parse(inbound, inbound_headers, inbound_timeout),
        )
        return replay(store, recording, command, options.replay_options(recording, **matching), launch).exit_code


@click.command(cls=options.WithCommand, context_settings=_UNTIL_THE_COMMAND)
@options.boundaries
@options.confinement
@options.store
@options.command
def doctor(
    boundaries: tuple[str, ...],
    isolation: "Isolation",
    store: Path,
    command: tuple[str, ...],
) -> int:
    """Find what keeps an agent from replaying faithfully.

    Runs the agent LIVE, with its real models and tools, and then replays that up to four times.
    Exits with 1 if it finds an obstacle.
    """
    if not command:
        raise _no_command(["doctor"])
    from playhead_proxy.launch.doctor import examine
    from playhead_proxy.launch.replay import Launch

    with Store.open(store, create=True) as opened:
        findings = examine(
            opened, command, options.settings().rules, Launch(isolation=isolation, boundaries=boundaries)
        )
    obstacles = sum(finding.blocks for finding in findings)
    if obstacles:
        verdict = f"{count(obstacles, 'obstacle')} to a faithful replay"
    elif findings:
        verdict = f"This agent replays faithfully, with {count(len(findings), 'warning')}."
    else:
        verdict = "This agent replays faithfully."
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


COMMANDS = (record, replay, doctor, demo)
