"""`playhead record`, `replay`, `doctor` and `demo`: the commands that run an agent."""

import gc
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Run
from playhead_proxy.store import Store
from playhead_proxy.text import count

_UNTIL_THE_COMMAND = {"allow_interspersed_args": False}


@click.command(cls=options.AgentCommand, context_settings=_UNTIL_THE_COMMAND)
@click.option("--name", help="What to call the run.  [default: the script's name]")
@options.labels
@options.replay_options(Where.RECORD)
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
    with _importing():
        from playhead_proxy.launch.agent import record

    secrets = options.settings().rules.secrets
    with Store.open(store, create=True) as opened:
        return record(opened, command, secrets, name=name, labels=labels, boundaries=chosen.boundaries).exit_code


@click.command(cls=options.AgentCommand)
@options.run()
@options.replay_options(Where.REPLAY)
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
        with _importing():
            from playhead_proxy.launch.agent import replay
            from playhead_proxy.session.options import resolve

        return replay(store, recording, command, resolve(chosen, options.settings().rules))


@click.command(cls=options.WithCommand, context_settings=_UNTIL_THE_COMMAND)
@options.replay_options(Where.DOCTOR_AND_EVAL)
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


@contextmanager
def _importing() -> Iterator[None]:
    """Modules live as long as the process, so searching them for garbage, now or at its exit, is time lost."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


COMMANDS = (record, replay, doctor, demo)
