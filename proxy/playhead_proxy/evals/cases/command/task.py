"""All that one trial needs, so that it can run on a machine with nothing but Playhead and the agent's packages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from playhead_proxy.engine.replay.replayer import ResolvedOptions
from playhead_proxy.evals.cases import Observation
from playhead_proxy.evals.results import Spent
from playhead_proxy.evals.variant import Variant
from playhead_proxy.launch.replay import Launch
from playhead_proxy.model import Recording


@dataclass(frozen=True, slots=True)
class File:
    content: bytes
    is_executable: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    recording: Recording
    relatives: Sequence[Recording]
    command: Sequence[str]
    folder: Path | Mapping[str, File]
    """Where the agent runs, or the files to make that place from."""
    options: ResolvedOptions
    launch: Launch
    variant: Variant
    timeout: float
    turns: int
    """The model calls after which the agent is taken to be in a loop."""
    calls: int = 0
    tokens: int = 0
    """This trial's share of the budget."""


@dataclass(frozen=True, slots=True)
class Done:
    observation: Observation | None
    """None if its share of the budget ran out."""
    spent: Spent
    guessed_tokens: int = 0
