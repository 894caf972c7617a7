"""Options and arguments that several commands share."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import reduce, wraps
from itertools import islice, starmap
from pathlib import Path
from typing import Any, cast

import click
from click.shell_completion import CompletionItem

from playhead_proxy.cli import units
from playhead_proxy.config.replay_options import Option, ReplayOptions, Where, options_in
from playhead_proxy.config.settings import Settings, with_rules_of
from playhead_proxy.config.settings import find as find_settings
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Recording
from playhead_proxy.server.address import Address
from playhead_proxy.session import run_source
from playhead_proxy.store import Store


class WithCommand(click.Command):
    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx)[:-1], "-- COMMAND..."]


class AgentCommand(WithCommand):
    """A command that runs an agent, and exits with the agent's code."""


def settings() -> Settings:
    found = click.get_current_context().find_object(Settings)
    assert found
    return found


def rules_for(recording: Recording) -> Rules:
    return with_rules_of(recording, settings().rules)


def opened_run(store: Path, reference: str) -> AbstractContextManager[Recording]:
    return run_source.opened_run(store, reference, settings().rules.secrets)


def replay_options(where: Where) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Adds a flag for each replay option that this place takes. The command gets them as one argument, `chosen`."""
    table = options_in(where)

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_options(**given: Any) -> Any:
            values = {name: given.pop(name) for name in table}
            return command(chosen=ReplayOptions(**values), **given)

        return cast(Callable[..., Any], _together(*starmap(_flag, table.items()))(with_options))

    return decorate


def _flag(name: str, option: Option) -> Callable[[Any], Any]:
    def parse(context: click.Context, _: click.Parameter, value: Any) -> Any:
        if option.adds_to_setting and not context.resilient_parsing:
            value = (*cast(tuple[str, ...], settings().defaults.get(name, ())), *value)
        try:
            return option.default if value is None else option.parse(value, Path())
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    flag, is_switch = (option.flag or name).replace("_", "-"), isinstance(option.default, bool)
    kind = click.Choice(option.choices) if option.choices else click.types.StringParamType()
    vars(kind)["envvar_list_splitter"] = option.separator
    return click.option(
        f"--{flag}/--no-{flag}" if is_switch else f"--{flag}",
        name,
        type=click.BOOL if is_switch else kind,
        metavar=option.metavar,
        multiple=option.default == (),
        envvar=option.variable(name),
        callback=parse,
        help=option.help,
    )


def _complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    if "/" in typed or typed.startswith("."):
        return [CompletionItem(typed, type="file")]
    try:
        store = context.params.get("store") or Path(".playhead")
        if store == Path(".playhead"):  # The group's callback, which loads the settings, has not run.
            store = Path(str(find_settings(Path.cwd()).defaults.get("store", store)))
        with Store.open(store) as opened:
            runs = list(islice(opened.runs(), 200))
    except (PlayheadError, OSError):
        runs = []
    # A name is recorded text, which some shells would expand.
    words = ["last", *(word for run in runs for word in (run.name, run.id) if re.fullmatch(r"[\w.-]+", word))]
    return [CompletionItem(word) for word in dict.fromkeys(words) if word.startswith(typed)]


def run(name: str = "run") -> Callable[[Any], Any]:
    return click.argument(name, metavar="RUN", shell_complete=_complete_run)


def _store(context: click.Context, _: click.Parameter, value: str | None) -> Path:
    given = context.get_parameter_source("store") is click.core.ParameterSource.COMMANDLINE
    chosen = (given and value) or context.find_root().params.get("store") or os.environ.get("PLAYHEAD_STORE") or value
    return Path(os.path.expanduser(chosen or ".playhead"))


def _labels(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{value!r} is not KEY=VALUE")
        labels[name] = text
    return labels


def _moment(_: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    try:
        return (
            None if value is None else units.parse_moment(value, datetime.now(), end_of_day=parameter.name == "until")
        )
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{value!r} is not a time. Try {units.MOMENT_EXAMPLES}") from None


class AddressType(click.ParamType[Address]):
    name = "HOST:PORT"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address:
        try:
            return value if isinstance(value, Address) else Address.parse(value)
        except PlayheadError as error:
            self.fail(str(error), param, ctx)


def _together[F](*decorators: Callable[[F], F]) -> Callable[[F], F]:
    return lambda function: reduce(lambda decorated, decorate: decorate(decorated), reversed(decorators), function)


store = click.option(
    "--store", metavar="DIR", callback=_store, help="Where runs are kept.  [default: $PLAYHEAD_STORE, else ./.playhead]"
)
labels = click.option(
    "--label", "labels", metavar="K=V", multiple=True, callback=_labels, help="Add this label to the run."
)
filters = _together(
    click.option(
        "--since",
        metavar="TIME",
        callback=_moment,
        help=f"Only runs that were going at or after: {units.MOMENT_EXAMPLES}.",
    ),
    click.option("--until", metavar="TIME", callback=_moment, help="Only runs that had started by then."),
    click.option(
        "--label", "labels", metavar="K=V", multiple=True, help="Only runs with this label; K alone for any value."
    ),
)
thread = _flag("thread", options_in(Where.REPLAY)["thread"])
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
command = click.argument("command", nargs=-1, type=click.UNPROCESSED)
