"""`playhead ui`, which shows runs in a browser."""

import asyncio
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import click

from playhead_proxy.cli import options
from playhead_proxy.cli.options import Parsed, option
from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Status
from playhead_proxy.server.address import ANY_PORT, Address, listen
from playhead_proxy.server.viewer.app import viewing
from playhead_proxy.server.viewer.run_source import RunSource
from playhead_proxy.store import Store

_DEFAULT = Address("127.0.0.1", 8090)


@click.command()
@click.argument("run", required=False)
@option(
    "--listen",
    f"Listen on this loopback address.  [default: {_DEFAULT}, or a free port if that is taken]",
    "address",
    type=Parsed("HOST:PORT", Address.parse),
)
@option("--no-browser", "Print the address, and do not open a browser.")
@options.store
def ui(run: str | None, address: Address | None, no_browser: bool, store: Path) -> None:
    """Browse, search and compare runs in a browser.

    With RUN, which may be a file, it opens on that run. The address holds a token, without which nothing is shown.
    """
    with ExitStack() as resources:
        # Not `Store.open`: whatever is wrong with the store is shown on the page, and may be mended meanwhile.
        source, fragment = RunSource(resources.enter_context(Store(store))), ""
        if run is not None:
            recording = resources.enter_context(options.opened_run(store, run))
            if os.path.isfile(run) and recording.run.status is not Status.RECORDING:
                recording = replace(recording, run=replace(recording.run, id=run, step_count=len(recording.steps)))
                source = replace(source, file=recording)
            fragment = f"#/runs/{quote(recording.run.id, safe='', errors='replace')}"
        listener = resources.enter_context(_listener(address))
        token = secrets.token_hex(24)
        url = f"http://{Address.of(listener)}/?token={token}{fragment}"
        rules = options.settings().rules

        async def serve() -> None:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            async with viewing(listener, source, rules, token):
                click.echo(url)
                if sys.stdout and sys.stdout.isatty():
                    click.echo("Ctrl-C stops the viewer.", err=True)
                    if not no_browser:
                        _open_browser(url, resources)
                await stop.wait()

        asyncio.run(serve())


def _listener(address: Address | None) -> socket.socket:
    if address and not address.is_loopback:
        raise PlayheadError(f"{address} is not a loopback address, and the viewer has no TLS. Reach it with ssh -L.")
    try:
        return listen(address or _DEFAULT)
    except PlayheadError:
        if address:
            raise
        return listen(ANY_PORT)


def _open_browser(url: str, resources: ExitStack) -> None:
    # With no display the choice would fall on a text browser, which takes over the terminal and cannot show the page.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        # Other users can see a browser's command line. So it is given a private file, which leads on to the address.
        page = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="playhead-ui-")), "open.html")
        page.touch(0o600)
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">Playhead</a>')
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
