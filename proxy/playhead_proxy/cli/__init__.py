"""The `playhead` command. Each command imports what it needs when it runs, so `ls` never loads mitmproxy."""

import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import NoReturn

import click

from playhead_proxy.cli import (
    blame,
    drift,
    evaluate,
    export_import,
    ls_show_diff,
    mcp,
    purge,
    push_pull,
    record_replay,
    rm_keep_gc,
    serve,
    ui,
    verify,
)
from playhead_proxy.cli.options import AgentCommand
from playhead_proxy.config import settings
from playhead_proxy.errors import PlayheadError
from playhead_proxy.session import FAILED
from playhead_proxy.text import printable

_BAD_INPUT = 2

logger = logging.getLogger(__name__)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="playhead")
@click.option("--store", metavar="DIR", help="Where runs are kept. Every command but mcp and health takes this too.")
@click.option(
    "--config",
    metavar="FILE",
    envvar="PLAYHEAD_CONFIG",
    help="The settings file.  [default: the nearest playhead.toml]",
)
@click.option(
    "--debug-log",
    metavar="FILE",
    envvar="PLAYHEAD_DEBUG_LOG",
    help="Append a log of what Playhead does, for a bug report.",
)
@click.pass_context
def playhead(context: click.Context, store: str | None, config: str | None, debug_log: str | None) -> None:
    """Record an LLM agent's run, and replay it offline.

    Start with `playhead demo`.
    """
    if debug_log:
        _start_debug_log(debug_log)
        logger.debug("running the command %s", context.invoked_subcommand)
    context.obj = settings.load(Path(config)) if config else settings.find(_working_folder())
    context.default_map = dict.fromkeys(playhead.commands, context.obj.defaults)


for _command in (
    *record_replay.COMMANDS,
    *ls_show_diff.COMMANDS,
    *ui.COMMANDS,
    *evaluate.COMMANDS,
    *blame.COMMANDS,
    *drift.COMMANDS,
    *export_import.COMMANDS,
    *push_pull.COMMANDS,
    *serve.COMMANDS,
    *mcp.COMMANDS,
    *rm_keep_gc.COMMANDS,
    *verify.COMMANDS,
    *purge.COMMANDS,
):
    playhead.add_command(_command)


def main() -> NoReturn:
    # An agent may well exit with 2, so the commands that pass on its exit code keep that apart from their own failure.
    named = next((playhead.commands[word] for word in sys.argv[1:] if word in playhead.commands), None)
    failure = FAILED if isinstance(named, AgentCommand) else _BAD_INPUT
    try:
        code = playhead.main(prog_name="playhead", standalone_mode=False)
        if sys.stdout:
            sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        code = _BAD_INPUT
    except click.ClickException as error:
        code = _complain(error.format_message(), failure)
    except PlayheadError as error:
        code = _complain(str(error), getattr(error, "exit_code", failure))
    except click.Abort:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    except MemoryError:
        code = _complain("there is not enough memory for this. docs/limits.md says what large runs need.", FAILED)
    except Exception as error:
        # Its message may quote a secret.
        logger.debug("crashed with %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        sys.excepthook(*sys.exc_info())
        code = FAILED
    logger.debug("exiting with %s", code or 0)
    if isinstance(named, AgentCommand) and code == 128 + signal.SIGINT and any(map(os.isatty, (0, 1, 2))):
        # A shell stops its loop or script only if its child died of Ctrl-C, as the agent has.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(code)


def _start_debug_log(file: str) -> None:
    from playhead_proxy.session import debug_log

    os.environ[debug_log.VARIABLE] = os.path.abspath(file)  # The trials of an eval are processes of their own.
    debug_log.start()


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise PlayheadError("the current folder no longer exists") from None


def _complain(message: str, code: int) -> int:
    click.echo(f"playhead: {printable(message)}", err=True)
    return code
