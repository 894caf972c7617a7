"""`playhead serve`: the proxy on its own, for processes that something else starts.

How a sidecar was asked to run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from playhead_proxy.server.address import Address


@dataclass(frozen=True, slots=True, kw_only=True)
class SidecarConfig:
    store: Path
    listen: Address
    control: Address
    token: str | None
    reverse: Sequence[tuple[Address, str]]
    transparent: Address | None
    publish_ca: Path | None
    idle: float | None
    drain: float
    log_format: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordingConfig:
    """What only a recording sidecar has."""

    name: str
    labels: dict[str, str]
    ingress: tuple[Address, str] | None
    pass_through: Sequence[str]
    push: str | None
    strict: bool
    max_age: float | None
    max_size: int | None
