"""The commands for a proxy that stands on its own."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from playhead_proxy.cli import options
from playhead_proxy.server.address import Address
from playhead_proxy.store import Store

if TYPE_CHECKING:
    from playhead_proxy.server.authority import Authority


@click.command()
@click.option("--replay", "run", metavar="RUN", help="Answer from this run instead of recording.")
@options.listen
@options.control
@click.option("--name", default="ambient", show_default=True, help="What to call the recorded run.")
@options.labels
@options.matching
@options.store
def serve(
    run: str | None, listen: Address, control: Address, name: str, labels: dict[str, str], store: Path, **matching: Any
) -> None:
    """Run the proxy until it is stopped, for agents started elsewhere.

    `playhead env` prints the variables that point a process at it.
    """
    from playhead_proxy.launch.serve import serve_recording, serve_replay

    if run is None:
        with Store.open(store, create=True) as opened:
            serve_recording(opened, listen, control, options.settings().rules, name=name, labels=labels)
    else:
        with options.opened_run(store, run) as recording:
            serve_replay(_authority(store), recording, listen, control, options.replay_options(recording, **matching))


@click.command()
@options.listen
@options.control
@options.store
def env(listen: Address, control: Address, store: Path) -> None:
    """Print the variables that point a shell at `playhead serve`.

    Use it as: eval "$(playhead env)"
    """
    from playhead_proxy.launch.environment import proxy_variables, write_bundle

    authority = _authority(store)
    variables = proxy_variables(listen, write_bundle(authority, authority.key_file.parent))
    for name, value in (variables | {"PLAYHEAD_URL": f"http://{control}"}).items():
        click.echo(f"export {name}={shlex.quote(value)}")


@click.command()
@options.store
def ca(store: Path) -> None:
    """Print the certificate that clients of `playhead serve` must trust."""
    click.echo(_authority(store).certificate.decode(), nl=False)


def _authority(store: Path) -> "Authority":
    from playhead_proxy.server.authority import Authority

    with Store.open(store, create=not store.exists()):
        return Authority.open(store)


COMMANDS = (serve, env, ca)
