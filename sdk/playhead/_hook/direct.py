"""While recording, reports each connection that goes round the proxy, since the run will not hold what it carried."""

from __future__ import annotations

import sys

from playhead._hook import addresses, imports, journal, peers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_reported: set[str] = set()
_is_on = False


def install() -> None:
    switch(True)
    _patch()


def switch(is_on: bool) -> None:
    global _is_on
    _is_on = is_on
    _reported.clear()


@imports.once
def _patch() -> None:
    imports.after("socket", _watch)


def _watch(socket: Any) -> None:
    peers.watch(socket)
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "socket.connect" or not _is_on or addresses.is_exempt() or not peers.is_stream(arguments[0]):
        return
    peer = peers.Peer.of(*arguments)
    if peer and str(peer) not in _reported and peer.is_outside():
        _reported.add(str(peer))
        journal.write("direct", str(peer))
