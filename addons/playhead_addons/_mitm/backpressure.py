"""Keeps a large body from filling memory, and from keeping the event loop to itself.

It is sent a slice at a time, each after the last has left. One that is passed on as it arrives is read from its client
no faster than its origin takes it. mitmproxy does neither.
"""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import Protocol
from weakref import WeakKeyDictionary, WeakSet

from mitmproxy import connection
from mitmproxy.proxy import commands

SLICE = 256 << 10


@dataclass
class PlayheadDrainHook(commands.StartHook):  # type: ignore[no-untyped-call]
    """Completes when the peer has taken what was sent to it, and other connections have had a turn."""

    peer: connection.Connection
    is_needless: Callable[[], bool] = bool
    """Ends the wait early."""


class Queue(Protocol):
    """A place where an upload's bytes wait."""

    def is_full(self) -> bool: ...


_queues: WeakKeyDictionary[connection.Client, WeakSet[Queue]] = WeakKeyDictionary()

frames: WeakKeyDictionary[connection.Connection, Mapping[int, Sized]] = WeakKeyDictionary()
"""For each HTTP/2 origin and stream, the frames for which the origin has no room yet."""


def unsent_frames(origin: connection.Server) -> int:
    return sum(map(len, frames.get(origin, {}).values())) if origin.connected else 0


def watch(client: connection.Client, queue: Queue) -> None:
    _queues.setdefault(client, WeakSet()).add(queue)


def must_wait(client: connection.Client) -> bool:
    return any(queue.is_full() for queue in _queues.get(client, ()))
