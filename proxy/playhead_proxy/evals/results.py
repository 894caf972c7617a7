"""What an evaluation observed. `summary` does the arithmetic on it."""

import operator
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from enum import StrEnum

BASELINE = "baseline"


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    LEFT = "left"
    """The agent asked for something that the recording has no answer to."""
    ERROR = "error"
    """The provider or the judge failed, or time ran out, so nothing is known of the behaviour."""


@dataclass(frozen=True, slots=True)
class Spent:
    calls: int = 0
    """This counts the requests to a provider, retries included."""
    input_tokens: int = 0
    output_tokens: int = 0
    uncounted: int = 0
    """This many answered calls gave no token counts."""

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(operator.add, astuple(self), astuple(other)))


@dataclass(frozen=True, slots=True)
class Trial:
    number: int
    result: Result
    run: str
    reasons: tuple[str, ...] = ()
    """These say why it did not pass. Like `trajectory`, they may hold anything that a model said, redacted."""
    trajectory: tuple[str, ...] = ()
    """This names each step, as in `model → place_order({"qty":1000})`. It is empty for an error."""
    spent: Spent = Spent()
    """The judge's calls are not counted here."""
    seconds: float = 0.0
    votes: Mapping[str, tuple[bool | None, ...]] = field(default_factory=dict)
    """These are the judge's votes, by rubric. None is a vote that could not be had or read."""


@dataclass(frozen=True, slots=True)
class Series:
    """The trials of one case under one variant."""

    case: str
    variant: str
    planned: int
    trials: tuple[Trial, ...]
    """There are fewer than `planned` if the evaluation stopped early."""
    min_pass_rate: float = 1.0
    min_graded: float = 0.5
    first_step: int = 1


@dataclass(frozen=True, slots=True)
class Labelled:
    """The judge's votes on an example whose right verdict is given."""

    rubric: str
    name: str
    should_pass: bool
    votes: tuple[bool | None, ...]


@dataclass(frozen=True, slots=True)
class Evaluation:
    id: str
    suite: str
    started: float
    seconds: float
    series: tuple[Series, ...]
    """They are ordered by case, and within one the baseline comes first."""
    k: int = 3
    alpha: float = 0.05
    judge_model: str = ""
    labelled: tuple[Labelled, ...] = ()
    spent: Spent = Spent()
    """This includes the judge's calls, but not those of resumed trials."""
    stopped: str = ""
    """This says why it ended early, as in `the cap of 200 calls was reached`."""
    warnings: tuple[str, ...] = ()


def majority(votes: tuple[bool | None, ...]) -> bool | None:
    """Returns None, which is an error, unless every vote could be read. A tie fails."""
    return None if not votes or None in votes else 2 * votes.count(True) > len(votes)
