"""`playhead serve`, `env`, `ca` and `health`: the commands for a proxy that stands on its own."""

import http.client
import json
import os
import shlex
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import click

from playhead_proxy.cli import importing, options
from playhead_proxy.cli.options import DURATION, PATH, SIZE, Parsed, option
from playhead_proxy.cli.record_replay import replay_options
from playhead_proxy.cli.style import say
from playhead_proxy.config.replay_options import ReplayOptions, Where
from playhead_proxy.errors import PlayheadError
from playhead_proxy.server.address import Address
from playhead_proxy.store import Store

if TYPE_CHECKING:
    from playhead_proxy.server.authority import Authority

_SHORTEST_TOKEN = 8


def _route(text: str) -> tuple[Address, str]:
    address, _, target = text.partition("=")
    with suppress(ValueError):
        url = urlsplit(target)
        is_plain = not (url.query or url.fragment or "@" in url.netloc)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and is_plain:
            return Address.parse(address), target
    raise ValueError("it takes HOST:PORT=URL, as in 127.0.0.1:9000=https://api.openai.com")


def _token(text: str) -> str | None:
    if text and (len(text) < _SHORTEST_TOKEN or quote(text, safe="+/=") != text or "~" in text):
        raise ValueError(f"it needs {_SHORTEST_TOKEN} or more letters, digits or any of - _ . + / =")
    return text or None


def _option(usage: str, help: str, **more: Any) -> Callable[[Any], Any]:
    """A container is configured by variables, so each flag has one."""
    return option(usage, help, envvar="PLAYHEAD_" + usage.split()[0][2:].upper().replace("-", "_"), **more)


_ADDRESS, _ROUTE, _TOKEN = Parsed("HOST:PORT", Address.parse), Parsed("HOST:PORT=URL", _route), Parsed("TEXT", _token)
_port = partial(_option, type=_ADDRESS, show_default=True)
_listen = _port("--listen", "The proxy's address.", default="127.0.0.1:8080")
_control = _port("--control", "The address of the control port, for the SDK.", default="127.0.0.1:8081")


@click.command()
@option("--replay RUN", "Answer from this run instead of recording.", "run", envvar="PLAYHEAD_REPLAY")
@_listen
@_control
@_option("--token", "Clients must give this token on both ports. Any address but loopback needs one.", type=_TOKEN)
@_option("--reverse", "Also listen here and forward to URL, for a client with no proxy.", type=_ROUTE, multiple=True)
@_port("--transparent", "Also listen here, for connections that a firewall redirects.")
@_option("--ingress", "Listen here, forward to the agent at URL, and open a run for each request.", type=_ROUTE)
@_option("--pass-through HOST[:PORT]", "Leave this host alone, unrecorded. * stands for anything.", multiple=True)
@_option(
    "--publish-ca DIR",
    "Write the certificate (playhead.pem) and a bundle with the system's trust (bundle.pem) here.",
    type=PATH,
)
@option("--name TEXT", "Name the runs of traffic that has no run of its own.", default="ambient", show_default=True)
@options.labels
@_option("--push URL", "Ship finished runs to this s3:// or file:// URL.")
@_option("--strict", "Refuse traffic that cannot be recorded.")
@_option("--idle", "End a run after this long without a step.  [default: 60s; in replay 10m]", type=DURATION)
@_option("--drain", "On SIGTERM, wait this long for calls in flight.", type=DURATION, default="10s", show_default=True)
@_option("--max-age", "Remove runs older than this, such as 7d.", type=DURATION)
@_option("--max-size", "Remove the oldest runs beyond this size, such as 2GB.", type=SIZE)
@_option("--log-format", "How to write the log.", type=click.Choice(["text", "json"]), default="text")
@replay_options(Where.SERVE)
@options.store
def serve(run: str | None, chosen: ReplayOptions, **given: Any) -> None:
    """Run the proxy until it is stopped, for agents started elsewhere.

    `playhead env` prints the variables that point a process at it.
    """
    with importing():
        from playhead_proxy.sidecar.service import SidecarConfig

    config, rules = SidecarConfig(**given), options.settings().rules
    if run is None:
        if any((chosen.check, chosen.live, chosen.stub, chosen.fault, chosen.until, chosen.thread)):
            raise PlayheadError("cut-points and checks need --replay RUN")
        from playhead_proxy.sidecar.recording import RecordingService

        RecordingService(config, rules.secrets).run()
        return
    if config.ingress or config.pass_through:
        raise PlayheadError("--ingress and --pass-through are for recording. A replay lets nothing out unnamed")
    from playhead_proxy.related.prelude import relatives
    from playhead_proxy.session.options import resolve
    from playhead_proxy.sidecar.replaying import ReplayingService

    with options.opened_run(config.store, run) as recording, Store.open(config.store) as store:
        ReplayingService(config, recording, resolve(chosen, rules), partial(relatives, store, recording.run)).run()


@click.command()
@_listen
@_control
@option("--name TEXT", "Put the shell's traffic into a run of this name.")
@option("--mode", "What the sidecar does.  [default: ask it]", type=click.Choice(["record", "replay"]))
@options.store
def env(listen: Address, control: Address, name: str | None, mode: str | None, store: Path) -> None:
    """Print the variables that point a shell at `playhead serve`.

    Use it as: eval "$(playhead env)"
    """
    from playhead_proxy.session.agent_env import proxy_variables, write_bundle

    authority, token = _authority(store), os.environ.get("PLAYHEAD_TOKEN")
    # Without a password, several clients drop the user.
    user = f"{quote(name or '-', safe='')}:{quote(token or 'x', safe='')}@" if name or token else ""
    variables = proxy_variables(f"{user}{listen}", write_bundle(authority, authority.key_file.parent))
    variables |= {"PLAYHEAD_URL": f"http://{control}", "PLAYHEAD_PROXY": str(listen)}
    variables["PLAYHEAD_MODE"] = _mode(control, mode)
    for variable, value in variables.items():
        click.echo(f"export {variable}={shlex.quote(value)}")


def _mode(control: Address, stated: str | None) -> str:
    """The SDK must know the mode even if the sidecar goes away. An unknown one is empty, to clear an earlier value."""
    try:
        found = str(_ask(control, "/healthz")[1].get("mode", ""))
    except PlayheadError as error:
        if stated is None:
            remedy = "Boundaries will refuse to run while it is down. Start it first, or pass --mode"
            say(f"the mode is not known, because {error}. {remedy}.")
        return stated or ""
    if stated and found != stated:
        raise PlayheadError(f"--mode says {stated}, but the mode of the sidecar at {control} is {found or 'unknown'}")
    return found


@click.command()
@options.store
def ca(store: Path) -> None:
    """Print the certificate that clients of `playhead serve` must trust."""
    click.echo(_authority(store).certificate.decode(), nl=False)


@click.command()
@_control
@option("--ready", "Ask whether it takes traffic, not whether it is alive.")
def health(control: Address, ready: bool) -> int:
    """Ask a running sidecar how it is. Exits with 1 if it does not answer, or says that it is down."""
    try:
        status, state = _ask(control, "/readyz" if ready else "/healthz")
    except PlayheadError as error:
        say(str(error))
        return 1
    click.echo(json.dumps(state))
    return int(status != 200)


def _ask(control: Address, path: str) -> tuple[int, dict[str, Any]]:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(control.host, control.host)
    try:
        with closing(http.client.HTTPConnection(host, control.port, timeout=3)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, dict(json.loads(reply.read(65536)))
    except (OSError, ValueError, TypeError, http.client.HTTPException) as error:
        raise PlayheadError(f"no sidecar answers at {control}: {type(error).__name__}") from None


def _authority(store: Path) -> "Authority":
    from playhead_proxy.server.authority import Authority

    with Store.open(store, create=not store.exists()):
        return Authority.open(store)
