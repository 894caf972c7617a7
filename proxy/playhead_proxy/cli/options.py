"""Options and arguments that several commands share."""

import math
import os
from pathlib import Path
from typing import Any

import click

from playhead_proxy.errors import PlayheadError
from playhead_proxy.server.address import Address


class AgentCommand(click.Command):
    """A command that runs an agent, and exits with the agent's code."""

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx)[:-1], "-- COMMAND..."]


def _store(context: click.Context, _: click.Parameter, value: str | None) -> Path:
    chosen = value or context.find_root().params.get("store") or os.environ.get("PLAYHEAD_STORE") or ".playhead"
    return Path(chosen).expanduser()


def _labels(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{value!r} is not KEY=VALUE")
        labels[name] = text
    return labels


def _finite(_: click.Context, __: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number")
    return value


class AddressType(click.ParamType[Address]):
    name = "HOST:PORT"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address:
        try:
            return value if isinstance(value, Address) else Address.parse(value)
        except PlayheadError as error:
            self.fail(str(error), param, ctx)


store = click.option(
    "--store", metavar="DIR", callback=_store, help="Where runs are kept.  [default: $PLAYHEAD_STORE, else ./.playhead]"
)
labels = click.option("--label", "labels", metavar="K=V", multiple=True, callback=_labels, help="Label the run.")
pace = click.option(
    "--pace",
    metavar="FACTOR",
    type=click.FloatRange(min=0),
    default=0.0,
    envvar="PLAYHEAD_PACE",
    callback=_finite,
    help="Multiply the recorded delays by this: 1 is real time, 0.5 twice as fast.  [default: no delays]",
)
listen = click.option(
    "--listen",
    type=AddressType(),
    default="127.0.0.1:8080",
    envvar="PLAYHEAD_LISTEN",
    show_default=True,
    help="The proxy's address.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
command = click.argument("command", nargs=-1, type=click.UNPROCESSED)
