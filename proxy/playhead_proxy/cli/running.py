"""The commands that run an agent."""

import shlex
from pathlib import Path

import click

from playhead_proxy.cli import options
from playhead_proxy.errors import PlayheadError
from playhead_proxy.store import Store


@click.command(cls=options.AgentCommand, context_settings={"allow_interspersed_args": False})
@click.option("--name", help="What to call the run.  [default: the script's name]")
@options.labels
@options.store
@options.command
def record(name: str | None, labels: dict[str, str], store: Path, command: tuple[str, ...]) -> int:
    """Run an agent and record what it sends and receives.

    Exits with the agent's code, or 125 if Playhead itself failed.
    """
    if not command:
        raise PlayheadError("name the agent's command, as in: playhead record -- python agent.py")
    from playhead_proxy.launch.record import record

    with Store.open(store, create=True) as opened:
        return record(opened, command, name=name, labels=labels)


@click.command(cls=options.AgentCommand)
@click.argument("run")
@options.pace
@options.store
@options.command
def replay(run: str, pace: float, store: Path, command: tuple[str, ...]) -> int:
    """Run an agent offline, answered from a recorded run.

    RUN is an id, the start of one, a name (its newest run) or `last`.

    Exits with the agent's code, 123 if the replay diverged, or 125 if Playhead itself failed.
    """
    with Store.open(store) as opened:
        recording = opened.load(opened.find(run).id)
        if not command:
            # A recording is data: Playhead never runs a command that it finds in one.
            recorded = recording.run.pins.get("command")
            words = [str(word) for word in recorded] if isinstance(recorded, list) else ["python", "agent.py"]
            raise PlayheadError(
                f"name the agent's command, as in: {shlex.join(['playhead', 'replay', run, '--', *words])}"
            )
        from playhead_proxy.engine.replayer import Options
        from playhead_proxy.launch.replay import replay

        return replay(store, recording, command, Options(pace=pace))


@click.command()
@options.store
def demo(store: Path) -> int:
    """Catch a flaky trading agent, and reproduce its mistake offline."""
    from playhead_proxy.demo import run_demo

    return run_demo(store)


COMMANDS = (record, replay, demo)
