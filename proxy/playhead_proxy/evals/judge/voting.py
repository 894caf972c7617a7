"""Asks the judge several times about the same material."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.calling import Asked, Caller
from playhead_proxy.evals.judge.briefing import Briefing, briefing
from playhead_proxy.evals.judge.endpoint import Endpoint
from playhead_proxy.evals.judge.rubrics import Example, Material, Rubric
from playhead_proxy.evals.judge.transcript import material_of
from playhead_proxy.evals.judge.verdict import Vote, read
from playhead_proxy.evals.results import Labelled
from playhead_proxy.evals.sending import ready
from playhead_proxy.model import Step
from playhead_proxy.redact import Declared
from playhead_proxy.wire.dialects.finish_reasons import is_out_of_tokens

_SMALLEST_WINDOW = 512


@dataclass(frozen=True, slots=True)
class Judgement:
    votes: tuple[bool | None, ...]
    reason: str = ""
    """Why a vote could not be had or read, or else a failing vote's reason. Empty if all passed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Judge:
    """Its `repr` holds all that a verdict depends on. Any number of threads may use it at once."""

    model: str
    endpoint: Endpoint
    rubrics: Mapping[str, Rubric]
    examples: Sequence[Example]
    votes: int
    max_characters: int

    def check_ready(self, secrets: Declared) -> None:
        """Raises `PlayheadError` if no call could be sent. Sends none."""
        try:
            ready(self.endpoint.question(self.model, Briefing("", ""), secrets))
        except PlayheadError as error:
            raise PlayheadError(f"the judge cannot be asked: {error}") from None

    def judge(self, caller: Caller, secrets: Declared, rubric: str, steps: Sequence[Step]) -> Judgement:
        """`steps` are redacted. Raises `Stopped`."""
        return self._poll(caller, secrets, self.rubrics[rubric], material_of(steps))

    def measure(self, caller: Caller, secrets: Declared, example: Example) -> Labelled:
        """Raises `Stopped`."""
        votes = self._poll(caller, secrets, self.rubrics[example.rubric], example.material).votes
        return Labelled(example.rubric, example.name, example.should_pass, votes)

    def _poll(self, caller: Caller, secrets: Declared, rubric: Rubric, material: Material) -> Judgement:
        if problem := self._unfit(material):
            return Judgement((None,) * self.votes, problem)
        told = briefing(rubric, material)
        question = self.endpoint.question(self.model, told, secrets)
        votes = []
        for _ in range(self.votes):
            asked = caller.ask(question)
            problem = _unsound(asked, told)
            votes.append(Vote(None, problem) if problem else read(asked.answer.text, material, rubric.text))
        reasons = [
            vote.reason or "the judge gave no reason" for kind in (None, False) for vote in votes if vote.passed is kind
        ]
        return Judgement(tuple(vote.passed for vote in votes), next(iter(reasons), ""))

    def _unfit(self, material: Material) -> str:
        size = len(material.context) + len(material.behaviour)
        if size > self.max_characters:
            return (
                f"there are {size:,} characters to judge, and max_characters is {self.max_characters:,}. "
                "Raise it in [judge] if the judge can read that many"
            )
        return "" if material.behaviour else "no model replied, so there is nothing to judge"


def _unsound(asked: Asked, told: Briefing) -> str:
    """Why a reply is worthless whatever it says, or else empty."""
    answer = asked.answer
    if is_out_of_tokens(answer.finish_reason):
        return f"the judge's reply was cut short ({answer.finish_reason}); raise max_tokens in [judge]"
    if asked.error:
        is_refused = asked.step.response and asked.step.response.status in (401, 403)
        advice = "; api_key_env in [judge] names the variable with its key" if is_refused else ""
        return f"the judge did not answer: {asked.error}{advice}"
    if answer.tool_calls:
        return "the judge called a tool, though it was given none"
    # A server may drop what does not fit its window and say nothing. A word is hardly ever less than a token.
    tokens, words = answer.usage.input_tokens or 0, sum(map(str.isalpha, told.user.split()))
    if _SMALLEST_WINDOW <= tokens < words:
        return f"the judge read {tokens:,} tokens of over {words:,} words; give it a larger context window"
    return ""
