"""Options and arguments that several commands share.

Keeps the garbage collector out of the way of a large import.
"""

import gc
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import reduce, wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
from click.shell_completion import CompletionItem

from playhead_proxy.cli import units
from playhead_proxy.config.settings import Settings, with_rules_of
from playhead_proxy.config.settings import find as find_settings
from playhead_proxy.errors import PlayheadError
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Recording
from playhead_proxy.server.address import Address
from playhead_proxy.session import run_source
from playhead_proxy.store import Store
from playhead_proxy.wire.decoding import ASPECTS

if TYPE_CHECKING:
    from playhead_proxy.engine.replay.replayer import ResolvedOptions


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


def replay_options(
    recording: Recording,
    *,
    tolerate: frozenset[str],
    thread: int | None,
    partial: bool,
    exact: bool,
    pace: float,
    **cuts: Any,
) -> "ResolvedOptions":
    """From the values of the `matching` options."""
    from playhead_proxy.engine.replay.cuts import Cuts
    from playhead_proxy.engine.replay.replayer import ResolvedOptions
    from playhead_proxy.related import threads

    only = None if thread is None else frozenset(threads.positions(recording, thread))
    # Among the calls around a thread there may be other conversations'.
    return ResolvedOptions(
        rules=replace(rules_for(recording), tolerate=tolerate),
        only=only,
        partial=partial or only is not None,
        exact=exact,
        pace=pace,
        cuts=Cuts.parse(**cuts),
    )


def _aspects(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
    aspects = frozenset(aspect.strip() for value in values for aspect in value.split(",") if aspect.strip())
    if unknown := aspects.difference(ASPECTS):
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(ASPECTS)}")
    return aspects


def _complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    if "/" in typed or typed.startswith("."):
        return [CompletionItem(typed, type="file")]
    try:
        configured = find_settings(Path.cwd()).defaults.get("store")
        store = context.params.get("store")
        with Store.open(
            Path(str(configured)) if configured and store == Path(".playhead") else store or Path(".playhead")
        ) as opened:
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


class WritableType(click.ParamType[Path]):
    name = "PATH"
    envvar_list_splitter = "\n"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if not str(value) or "\n" in str(value):
            self.fail(f"{value!r} is empty or has a line break", param, ctx)
        return Path(os.path.expanduser(value)).absolute()


def _together[F](*decorators: Callable[[F], F]) -> Callable[[F], F]:
    return lambda function: reduce(lambda decorated, decorate: decorate(decorated), reversed(decorators), function)


def _switch(name: str, about: str) -> Callable[[Any], Any]:
    return click.option(f"--{name}/--no-{name}", envvar=f"PLAYHEAD_{name.upper().replace('-', '_')}", help=about)


store = click.option(
    "--store", metavar="DIR", callback=_store, help="Where runs are kept.  [default: $PLAYHEAD_STORE, else ./.playhead]"
)
labels = click.option("--label", "labels", metavar="K=V", multiple=True, callback=_labels, help="Label the run.")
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
_pace = click.option(
    "--pace",
    metavar="FACTOR",
    type=click.FloatRange(min=0),
    default=0.0,
    envvar="PLAYHEAD_PACE",
    callback=_finite,
    help="Multiply the recorded delays by this: 1 is real time, 0.5 twice as fast.  [default: no delays]",
)
thread = click.option("--thread", metavar="N", type=int, help="Only this conversation, and the calls around it.")
boundaries = click.option(
    "--boundary",
    "boundaries",
    metavar="MODULE:FUNCTION[=KIND]",
    multiple=True,
    help="Treat this Python function, or Class.method, as a boundary. Adds to those in the settings.",
    callback=lambda context, _, given: (
        ()
        if context.resilient_parsing
        else tuple(dict.fromkeys([*cast(list[str], settings().defaults.get("boundaries", [])), *given]))
    ),
)
matching = _together(
    click.option("--live", metavar="SELECTOR", multiple=True, help="Run these steps for real; the rest is served."),
    click.option("--stub", metavar="SELECTOR=FILE", multiple=True, help="Answer these steps from a file."),
    click.option(
        "--fault",
        metavar="SELECTOR=FAULT",
        multiple=True,
        help="Make these steps fail: 503, timeout, reset, cut, raise:TYPE.",
    ),
    click.option("--until", metavar="SELECTOR", help="End the replay after this step."),
    click.option(
        "--on-miss",
        type=click.Choice(["fail", "stale", "live"]),
        default="fail",
        help="`stale` serves the next recorded answer; `live` forwards model calls and read-only requests.",
    ),
    click.option(
        "--tolerate",
        metavar=",".join(ASPECTS),
        multiple=True,
        envvar="PLAYHEAD_TOLERATE",
        callback=_aspects,
        help="Serve a model call though these parts of it have changed.",
    ),
    thread,
    _switch("exact", "Accept no difference, not even a clock or a fresh id."),
    _switch("partial", "Do not count steps that were never asked for as a divergence."),
    _pace,
)
_isolation = _together(
    click.option(
        "--allow",
        type=AllowedType(),
        multiple=True,
        envvar="PLAYHEAD_ALLOW",
        help="Let the agent reach this address or Unix socket, such as a database or a debugger.",
    ),
    click.option(
        "--write",
        type=WritableType(),
        multiple=True,
        envvar="PLAYHEAD_WRITE",
        help="Let the agent really write this file or folder, such as a coverage file. It need not exist.",
    ),
    click.option(
        "--isolation",
        type=click.Choice(["auto", "guard"]),
        default="auto",
        envvar="PLAYHEAD_ISOLATION",
        help="`guard` does without a network namespace, which is weaker.",
    ),
    _switch("require-isolation", "Refuse to run without a network namespace and a file sandbox."),
)


def confinement(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the options that confine an agent, and gives the command their values as one `Isolation`."""

    @wraps(command)
    def with_isolation(
        allow: tuple[Address | Path, ...], write: tuple[Path, ...], isolation: str, require_isolation: bool, **rest: Any
    ) -> int:
        with importing():
            from playhead_proxy.isolation.fences import Isolation

        chosen = Isolation(allowed=allow, write=write, guard_only=isolation == "guard", required=require_isolation)
        return command(isolation=chosen, **rest)

    return cast(Callable[..., int], _isolation(with_isolation))


listen = click.option(
    "--listen",
    type=AddressType(),
    default="127.0.0.1:8080",
    envvar="PLAYHEAD_LISTEN",
    show_default=True,
    help="The proxy's address.",
)
control = click.option(
    "--control",
    type=AddressType(),
    default="127.0.0.1:8081",
    envvar="PLAYHEAD_CONTROL",
    show_default=True,
    help="The address of the control port, which the SDK talks to.",
)
checks = click.option(
    "--check", "checks", metavar="EXPR", multiple=True, help="JMESPath over the report, which must be true."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
command = click.argument("command", nargs=-1, type=click.UNPROCESSED)


@contextmanager
def importing() -> Iterator[None]:
    """Modules live as long as the process, so searching them for garbage, now or at its exit, is time lost."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
