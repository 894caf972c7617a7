"""Options and arguments that several commands share. Every command loads this, so it imports little until it must."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from playhead_proxy.cli import units
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Recording

if TYPE_CHECKING:
    from playhead_proxy.config.settings import Settings


class WithCommand(click.Command):
    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx)[:-1], "-- COMMAND..."]


class Parsed[T](click.ParamType[T]):
    """The type of an option whose text a function reads. That function's error says what is wrong."""

    def __init__(self, name: str, parse: Callable[[str], T]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> T:
        try:
            return self._parse(value)
        except (ValueError, PlayheadError) as error:
            self.fail(str(error), param, ctx)


def option(usage: str, help: str, *name: str, **more: Any) -> Callable[[Any], Any]:
    """Declares an option as its help shows it, as in `-n, --limit N`. With no value and no type, it is a switch."""
    *others, last = usage.split(", ")
    flag, _, metavar = last.partition(" ")
    if not (metavar or "type" in more):
        more["is_flag"] = True
    return click.option(*others, flag, *name, metavar=metavar or None, help=help, **more)


def settings() -> "Settings":
    from playhead_proxy.config.settings import Settings

    return click.get_current_context().find_object(Settings) or Settings()


def opened_run(store: Path, reference: str) -> AbstractContextManager[Recording]:
    from playhead_proxy.session.run_source import opened_run

    return opened_run(store, reference, settings().rules.secrets)


def remote_url(url: str | None) -> str:
    if found := url or os.environ.get("PLAYHEAD_REMOTE") or settings().defaults.get("remote"):
        return str(found)
    raise PlayheadError("no remote is named: give --remote URL, or set PLAYHEAD_REMOTE or `remote` in playhead.toml")


def _complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    from playhead_proxy.config.settings import find as find_settings
    from playhead_proxy.store import Store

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
    for value in values:
        if value.find("=") < 1:
            raise click.BadParameter(f"{value!r} is not KEY=VALUE")
    return dict(value.split("=", 1) for value in values)


def _moment(text: str, *, end_of_day: bool) -> float:
    try:
        return units.parse_moment(text, datetime.now(), end_of_day=end_of_day)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time. Try {units.MOMENT_EXAMPLES}") from None


def filters(command: Callable[..., int]) -> Any:
    """Adds the options that make a `RunFilter`, under the names of its fields."""
    start, end = (Parsed("TIME", partial(_moment, end_of_day=each)) for each in (False, True))
    since = option("--since", f"Only runs that were going at or after: {units.MOMENT_EXAMPLES}.", type=start)
    until = option("--until", "Only runs that had started by then.", type=end)
    label = option("--label K=V", "Only runs with this label; K alone for any value.", "labels", multiple=True)
    return since(until(label(command)))


DURATION, SIZE = Parsed("DURATION", units.parse_duration), Parsed("SIZE", units.parse_size)
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)

store = option("--store DIR", "Where runs are kept.  [default: $PLAYHEAD_STORE, else ./.playhead]", callback=_store)
labels = option("--label K=V", "Add this label to the run.", "labels", multiple=True, callback=_labels)
as_json = option("--json", "Print JSON.", "as_json")
command = click.argument("command", nargs=-1, type=click.UNPROCESSED)
