"""`playhead mcp`, which an MCP client starts in place of its server."""

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import option
from playhead_proxy.mcp import shim


@click.command(cls=options.WithCommand, context_settings={"allow_interspersed_args": False})
@option("--server NAME", "Use this name for the server in steps' names.  [default: its script or package]")
@options.command
def mcp(server: str | None, command: tuple[str, ...]) -> None:
    """Stand in for an MCP server that speaks over stdio.

    In a recording, each request becomes a step. In a replay, the server is started only for a call that is --live.
    Anywhere else, this just runs COMMAND.
    """
    if not command:
        raise click.UsageError("name the server's command, as in: playhead mcp -- python server.py")
    shim.run(command, server)
