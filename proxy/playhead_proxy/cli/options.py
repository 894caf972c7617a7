"""Options and arguments that several commands share."""

import math
import os
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from playhead_proxy.errors import PlayheadError
from playhead_proxy.server.address import Address
from playhead_proxy.settings import Settings


class WithCommand(click.Command):
    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx)[:-1], "-- COMMAND..."]


class AgentCommand(WithCommand):
    """A command that runs an agent, and exits with the agent's code."""


def settings() -> Settings:
    found = click.get_current_context().find_object(Settings)
    assert found
    return found


def _store(context: click.Context, _: click.Parameter, value: str | None) -> Path:
    given = context.get_parameter_source("store") is click.core.ParameterSource.COMMANDLINE
    chosen = (given and value) or context.find_root().params.get("store") or os.environ.get("PLAYHEAD_STORE") or value
    return Path(chosen or ".playhead").expanduser()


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


class AllowedType(click.ParamType[Address | Path]):
    name = "HOST:PORT"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address | Path:
        return Path(value) if str(value).startswith("/") else AddressType().convert(value, param, ctx)


def _together[F](*decorators: Callable[[F], F]) -> Callable[[F], F]:
    return lambda function: reduce(lambda decorated, decorate: decorate(decorated), reversed(decorators), function)


def _switch(name: str, about: str) -> Callable[[Any], Any]:
    return click.option(f"--{name}/--no-{name}", envvar=f"PLAYHEAD_{name.upper().replace('-', '_')}", help=about)


store = click.option(
    "--store", metavar="DIR", callback=_store, help="Where runs are kept.  [default: $PLAYHEAD_STORE, else ./.playhead]"
)
labels = click.option("--label", "labels", metavar="K=V", multiple=True, callback=_labels, help="Label the run.")
_pace = click.option(
    "--pace",
    metavar="FACTOR",
    type=click.FloatRange(min=0),
    default=0.0,
    envvar="PLAYHEAD_PACE",
    callback=_finite,
    help="Multiply the recorded delays by this: 1 is real time, 0.5 twice as fast.  [default: no delays]",
)
matching = _together(
    _switch("exact", "Accept no difference, not even a clock or a fresh id."),
    _switch("partial", "Do not count steps that were never asked for as a divergence."),
    _pace,
)
isolation = _together(
    click.option(
        "--allow",
        type=AllowedType(),
        multiple=True,
        envvar="PLAYHEAD_ALLOW",
        help="Let the agent reach this address or Unix socket, such as a database or a debugger.",
    ),
    click.option(
        "--isolation",
        type=click.Choice(["auto", "guard"]),
        default="auto",
        envvar="PLAYHEAD_ISOLATION",
        help="`guard` does without a network namespace, which is weaker.",
    ),
    _switch("require-isolation", "Refuse to run without a network namespace."),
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
