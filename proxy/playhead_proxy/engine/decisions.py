"""What a replay does with one input, whether that came through the proxy or from the SDK."""

from collections.abc import Callable
from dataclasses import dataclass

from playhead_proxy.engine.release import Lane
from playhead_proxy.engine.report import Entry
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Message, Outcome, Response, Step


@dataclass(frozen=True, slots=True)
class Serve:
    step: Step
    """With the outcome to give."""
    lane: Lane | None
    adapt: Callable[[Response], Response]
    check: Callable[[Message | None, Message | None], Miss | None]
    """Is given each recorded and actual client message of a WebSocket; None stands for a missing one."""
    done: Callable[[], None]
    entry: Entry | None = None


@dataclass(frozen=True, slots=True)
class GoLive:
    finish: Callable[[Outcome], None]
    """Takes the redacted outcome."""


@dataclass(frozen=True, slots=True)
class Refuse:
    miss: Miss


@dataclass(frozen=True, slots=True)
class Ignore:
    pass


@dataclass(frozen=True, slots=True)
class Stop:
    """The replay has passed its `--until`."""


type Decision = Serve | GoLive | Refuse | Ignore | Stop
