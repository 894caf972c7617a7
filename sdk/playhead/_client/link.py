"""The one place that knows whether this process has a sidecar, and whether that records or replays."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any, NoReturn
from urllib.parse import unquote

from playhead import _context, _runtime
from playhead._client import exits
from playhead._client.control import ControlClient, Unreachable
from playhead._client.outbox import Outbox
from playhead._context import propagation, stamps
from playhead._errors import ReplayEnded, ReplayMiss, warn_once

_MODES = ("record", "replay")
_MODE_TIMEOUT_S = 2.0
_FLUSH_TIMEOUT_S = 10.0
_ASK_TIMEOUT_S = 300.0

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def run_field(run: _context.Run | None) -> dict[str, str] | None:
    """Returns a run as the protocol's events name it."""
    return None if run is None else {"id": run.id, "name": unquote(run.quoted_name)}


class Link:
    """The way to one sidecar. `on_stop` ends the agent when a replay has passed its last step."""

    def __init__(self, url: str, mode: str, on_stop: Callable[[], NoReturn]) -> None:
        self._mode = mode if mode in _MODES else None
        self.stop = on_stop
        self.process = os.getpid()
        # How to end each generator that is under way, should the process end first.
        self.unfinished: dict[str, Callable[[], None]] = {}
        self._control = ControlClient(url, os.environ.get("PLAYHEAD_TOKEN", ""), stamps.proxy_user())
        self._outbox = Outbox(self._post)
        self._is_ending = False
        with suppress(Unreachable):
            self._known_mode()

    @property
    def is_replay(self) -> bool:
        """Raises ReplayMiss while the mode is unknown, because to guess at recording would run a replay's bodies."""
        try:
            return self._known_mode() == "replay"
        except Unreachable as error:
            raise ReplayMiss(
                f"Playhead at {self._control.url} cannot be asked whether this is a replay: {error}. "
                "For an agent that is to carry on without its sidecar, set PLAYHEAD_MODE=record"
            ) from None

    def send(self, event: dict[str, Any]) -> None:
        self._outbox.put(_to_json(event))
        if self._is_ending:
            self.close(True)

    def settle(self) -> None:
        """In a replay, waits until the sidecar has every event, because its next verdict may depend on them."""
        if self._mode == "replay":
            self.flush(_FLUSH_TIMEOUT_S)

    async def settle_async(self) -> None:
        if self._mode == "replay":
            await _runtime.in_thread(self.settle)

    def flush(self, timeout: float) -> bool:
        try:
            self._outbox.flush(timeout)
        except Unreachable as error:
            if self._mode == "replay":
                raise self._no_replay(error) from None
            return False
        return True

    def ask(self, begin: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._control.request("ask", _to_json(begin), _ASK_TIMEOUT_S)
        except Unreachable as error:
            raise self._no_replay(error) from None

    async def ask_async(self, begin: dict[str, Any]) -> dict[str, Any]:
        try:
            return await self._control.request_async("ask", _to_json(begin), _ASK_TIMEOUT_S)
        except Unreachable as error:
            raise self._no_replay(error) from None

    def close(self, is_ending: bool = False) -> None:
        """Sends everything and `bye`. Later events count as another process's, and are sent at once if it is ending."""
        while self.unfinished:
            self.unfinished.popitem()[1]()
        outbox, self._outbox, self._is_ending = self._outbox, Outbox(self._post), is_ending
        with suppress(Unreachable):
            outbox.close(_FLUSH_TIMEOUT_S)

    def after_fork(self) -> None:
        """In a forked child: what is waiting is the parent's to send."""
        self.process, self._outbox, self.unfinished = os.getpid(), Outbox(self._post), {}

    def _known_mode(self) -> str:
        if self._mode is None:
            is_recording = self._control.request("mode", None, _MODE_TIMEOUT_S).get("mode") == "record"
            self._mode = "record" if is_recording else "replay"
        return self._mode

    def _post(self, batch: str, timeout: float) -> None:
        try:
            self._known_mode()
            self._control.request("events", batch, timeout)
        except Unreachable as error:
            if self._mode == "record":
                url = self._control.url
                warn_once(url, f"cannot record to {url}: {error}. The agent carries on; its run may show a gap")
            raise

    def _no_replay(self, error: Unreachable) -> ReplayMiss:
        return ReplayMiss(f"This is a replay, and Playhead at {self._control.url} cannot be asked: {error}")


_link: Link | None = None
_is_known = False
_connecting = RLock()


def current_link() -> Link | None:
    if not _is_known:
        _read_environment()
    return _link


def connect_early() -> None:
    """Connects early if there is a sidecar. The first call may come in a thread, which cannot set a signal handler."""
    if os.environ.get("PLAYHEAD_URL"):
        current_link()


def replaying() -> bool:
    """Tells whether this process is being replayed."""
    link = current_link()
    return link is not None and link.is_replay


def flush(timeout: float = _FLUSH_TIMEOUT_S) -> bool:
    """Waits until the sidecar has everything recorded so far, and says whether it has."""
    link = current_link()
    return link is None or link.flush(timeout)


@contextmanager
def attach(url: str, mode: str, *, on_stop: Callable[[], NoReturn] | None = None) -> Iterator[None]:
    """Links every thread of this process, and the children that it starts, to a sidecar until the block ends."""
    global _link, _is_known
    if mode not in _MODES:
        raise ValueError(f"the mode is 'record' or 'replay', not {mode!r}")
    variables = {"PLAYHEAD_URL": url, "PLAYHEAD_MODE": mode}
    before, variables_before = (_link, _is_known), {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    link = _connect(url, mode, on_stop or _raise_ended)
    try:
        yield
    finally:
        _link, _is_known = before
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(variables_before)
        link.close()


def _read_environment() -> None:
    global _is_known
    with _connecting:
        if not _is_known and (url := os.environ.get("PLAYHEAD_URL")):
            _connect(url, os.environ.get("PLAYHEAD_MODE", ""), _exit_quietly)
            _warn_if_installed_twice()
        _is_known = True


def _warn_if_installed_twice() -> None:
    """Lists the folder that holds this package, but only if the product is in it too."""
    folder = Path(__file__).parents[2]
    if (folder / "playhead_proxy").is_dir() and any(folder.glob("playhead_sdk-*.dist-info")):
        warn_once(
            "installed twice",
            "both playhead and playhead-sdk are installed, and they own the same files. "
            "Uninstall both, then install one",
        )


def _connect(url: str, mode: str, on_stop: Callable[[], NoReturn]) -> Link:
    global _link, _is_known
    link = Link(url, mode, on_stop)
    stamps.install()
    propagation.install(current_link)
    exits.before_exit(_close)
    _link, _is_known = link, True
    return link


def _close(is_ending: bool) -> None:
    if _link is not None:
        _link.close(is_ending)


def _raise_ended() -> NoReturn:
    raise ReplayEnded("The replay has passed its last step.")


def _exit_quietly() -> NoReturn:
    """Not SystemExit, which would end only a thread, and would run the agent's clean-up against a finished replay."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)


def _after_fork() -> None:
    global _connecting
    _connecting = RLock()
    if _link is not None:
        _link.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
