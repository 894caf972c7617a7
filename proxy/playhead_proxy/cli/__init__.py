"""The `playhead` command. A file holds one command and its printing, or a few commands that belong together.

`options` has what several commands take, and `style` is how they print.

What must always hold:
- Only the file of the command that runs is imported. mitmproxy is imported only once an agent is about to need it.
- Recorded text is printed through `style`, which spells control characters out, so it can never be a terminal escape.
- A failure that the user can act on is one line on stderr, with no traceback.
"""

import gc
import logging
import os
import signal
import sys
import traceback
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import click

from playhead_proxy.cli.options import option
from playhead_proxy.cli.style import say
from playhead_proxy.config import tomlfile
from playhead_proxy.errors import PlayheadError
from playhead_proxy.session import FAILED

# Each command's file, and its line in `playhead --help`, which so imports none of them.
COMMANDS = {
    "blame": ("blame", "Find the passage or paragraph behind a bad decision."),
    "ca": ("serve", "Print the certificate that clients of `playhead serve` must trust."),
    "demo": ("record_replay", "Catch a flaky trading agent, and reproduce its mistake offline."),
    "diff": ("diff", "Show where two runs first really differ, and which pins changed."),
    "doctor": ("record_replay", "Find what keeps an agent from replaying faithfully."),
    "drift": ("drift", "Show where a provider changed the model behind a name."),
    "env": ("serve", "Print the variables that point a shell at `playhead serve`."),
    "eval": ("evaluate", "Measure how often the LIVE model gets recorded cases right."),
    "export": ("export_import", "Write a run as a fixture, a HAR file or OpenTelemetry spans."),
    "gc": ("rm_keep_gc", "Remove old runs, and give the space of all removed runs back to the disk."),
    "health": ("serve", "Ask a running sidecar how it is."),
    "import": ("export_import", "Add a fixture, a VCR.py cassette or a HAR file to the store, and print the run's id."),
    "keep": ("rm_keep_gc", "Protect a run from `gc`, from a sidecar's limits and from `rm`, by labelling it `keep`."),
    "ls": ("ls", "List the runs, newest first."),
    "mcp": ("mcp", "Stand in for an MCP server that speaks over stdio."),
    "pull": ("push_pull", "Copy a run from object storage into the store, and print its id."),
    "purge": ("purge", "Replace a secret by a placeholder in every run, and erase it from the store's file."),
    "push": ("push_pull", "Copy runs to object storage."),
    "record": ("record_replay", "Run an agent and record what it sends and receives."),
    "replay": ("record_replay", "Run an agent offline, answered from a recorded run."),
    "rm": ("rm_keep_gc", "Remove runs from the store."),
    "serve": ("serve", "Run the proxy until it is stopped, for agents started elsewhere."),
    "show": ("show", "Show a run as a timeline, or all of one step."),
    "ui": ("ui", "Browse, search and compare runs in a browser."),
    "verify": ("verify", "Check every page and every step in the store."),
}
_PASS_ON_AN_EXIT_CODE = ("record", "replay", "mcp")
_BAD_INPUT = 2

logger = logging.getLogger(__name__)


class _Commands(UserDict[str, click.Command]):
    """Holds a stub for each command, and imports the real one when it is asked for by name."""

    def __getitem__(self, name: str) -> click.Command:
        module = import_module(f"{__name__}.{COMMANDS[name][0]}")
        return next(each for each in vars(module).values() if isinstance(each, click.Command) and each.name == name)


class _LazyGroup(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Gives only a stub, which is all that a list of the commands needs."""
        return click.Command(cmd_name, help=COMMANDS[cmd_name][1]) if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, self.commands[name] if name else None, rest


@click.group(
    cls=_LazyGroup,
    commands=_Commands(dict.fromkeys(COMMANDS, click.Command(None))),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="playhead")
@option("--store DIR", "Where runs are kept. Every command but mcp and health takes this too.")
@option("--config FILE", "The settings file.  [default: the nearest playhead.toml]", envvar="PLAYHEAD_CONFIG")
@option("--debug-log FILE", "Append a log of what Playhead does, for a bug report.", envvar="PLAYHEAD_DEBUG_LOG")
@click.pass_context
def playhead(context: click.Context, store: str | None, config: str | None, debug_log: str | None) -> None:
    """Record an LLM agent's run, and replay it offline.

    Start with `playhead demo`.
    """
    if debug_log:
        from playhead_proxy.session.debug_log import start

        start(debug_log)
    try:
        file = Path(config) if config else tomlfile.find_settings(Path.cwd())
    except FileNotFoundError:
        raise PlayheadError("the current folder no longer exists") from None
    logger.debug("running the command %s; settings: %s", context.invoked_subcommand, file)
    if file:
        from playhead_proxy.config.settings import load

        context.obj = load(file)
        context.default_map = dict.fromkeys(COMMANDS, context.obj.defaults)


@contextmanager
def importing() -> Iterator[None]:
    """Modules live as long as the process, so searching them for garbage, now or at its exit, is time lost."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main() -> NoReturn:
    name = next(filter(COMMANDS.__contains__, sys.argv[1:]), None)
    runs_an_agent = name in _PASS_ON_AN_EXIT_CODE
    # An agent may well exit with 2, so the commands that pass on its exit code keep that apart from their own failure.
    code = _run(name, FAILED if runs_an_agent else _BAD_INPUT)
    logger.debug("exiting with %s", code)
    if runs_an_agent and code == 128 + signal.SIGINT and any(map(os.isatty, (0, 1, 2))):
        # A shell stops its loop or script only if its child died of Ctrl-C, as the agent has.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(code)


def _run(name: str | None, failure: int) -> int:
    """Runs the command, and turns whatever ends it into a message and an exit code."""
    try:
        if name:
            with importing():
                import_module(f"{__name__}.{COMMANDS[name][0]}")
        code = playhead.main(prog_name="playhead", standalone_mode=False)
        if sys.stdout:
            sys.stdout.flush()
        return code or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return _BAD_INPUT
    except click.ClickException as error:
        say(error.format_message())
        return failure
    except (click.Abort, KeyboardInterrupt):
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except MemoryError:
        say("there is not enough memory for this. docs/reference/limits.md says what large runs need.")
        return FAILED
    except Exception as error:
        # The log gets where it was raised, and not its message, which may quote a secret.
        logger.debug("failed with %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        if isinstance(error, PlayheadError):
            say(str(error))
            return getattr(error, "exit_code", failure)
        sys.excepthook(*sys.exc_info())
        return FAILED
