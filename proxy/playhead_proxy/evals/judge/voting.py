"""A briefing as a request to an OpenAI-compatible or an Anthropic API.

Asks the judge several times about the same material.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.client import ModelClient, ModelReply, ModelRequest, prepare
from playhead_proxy.evals.credentials import Access
from playhead_proxy.evals.judge.prompt import Example, JudgePrompt, Material, Rubric, judge_prompt
from playhead_proxy.evals.judge.transcript import material_of
from playhead_proxy.evals.judge.verdict import Vote, read_vote
from playhead_proxy.evals.results import Labelled
from playhead_proxy.evals.variant import sent_to
from playhead_proxy.model import Headers, Json, Request, Step
from playhead_proxy.redact import Declared
from playhead_proxy.wire.finish_reasons import is_out_of_tokens
from playhead_proxy.wire.providers import provider_at

APIS = {"openai": ("api.openai.com", "/v1/chat/completions"), "anthropic": ("api.anthropic.com", "/v1/messages")}
_ANTHROPIC_MAX_TOKENS = 2048
# The reason comes first, so that the verdict can follow from it.
_SCHEMA: Json = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["pass", "fail"]}},
    "required": ["reason", "verdict"],
    "additionalProperties": False,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeEndpoint:
    api: str = "openai"
    url: str | None = None
    """A base URL that has passed `check_endpoint`, or None for the provider's own."""
    key_variable: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    is_structured: bool = False

    def question(self, model: str, briefing: JudgePrompt, secrets: Declared) -> ModelRequest:
        host, path = APIS[self.api]
        bare = Request("POST", "https", host, 443, path)
        to = sent_to(bare, self.url) if self.url else bare
        headers: Headers = (("content-type", "application/json"), ("accept", "application/json"))
        if self.api == "anthropic":
            headers += (("anthropic-version", "2023-06-01"),)
        fields = self._anthropic(briefing) if self.api == "anthropic" else self._openai(briefing, to.host)
        given = {"model": model, **fields, "temperature": self.temperature}
        body = json.dumps({name: value for name, value in given.items() if value is not None}, ensure_ascii=False)
        request = Request("POST", to.scheme, to.host, to.port, to.target, headers, body.encode())
        # An endpoint that merely speaks a provider's dialect has no claim to that provider's key.
        is_named = bool(self.key_variable or provider_at(to.host))
        return ModelRequest(request, Access(is_named=is_named, variable=self.key_variable), secrets)

    def _openai(self, briefing: JudgePrompt, host: str) -> dict[str, Json]:
        # OpenAI's reasoning models refuse the old name, and many compatible servers know no other.
        limit = "max_completion_tokens" if provider_at(host) in ("openai", "azure") else "max_tokens"
        shape: Json = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": _SCHEMA}}
        return {
            "messages": [{"role": "system", "content": briefing.system}, {"role": "user", "content": briefing.user}],
            limit: self.max_tokens,
            "response_format": shape if self.is_structured else None,
        }

    def _anthropic(self, briefing: JudgePrompt) -> dict[str, Json]:
        return {
            "system": briefing.system,
            "messages": [{"role": "user", "content": briefing.user}],
            "max_tokens": self.max_tokens or _ANTHROPIC_MAX_TOKENS,
            "output_config": {"format": {"type": "json_schema", "schema": _SCHEMA}} if self.is_structured else None,
        }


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
    endpoint: JudgeEndpoint
    rubrics: Mapping[str, Rubric]
    examples: Sequence[Example]
    votes: int
    max_characters: int

    def check_ready(self, secrets: Declared) -> None:
        """Raises `PlayheadError` if no call could be sent. Sends none."""
        try:
            prepare(self.endpoint.question(self.model, JudgePrompt("", ""), secrets))
        except PlayheadError as error:
            raise PlayheadError(f"the judge cannot be asked: {error}") from None

    def judge(self, caller: ModelClient, secrets: Declared, rubric: str, steps: Sequence[Step]) -> Judgement:
        """`steps` are redacted. Raises `Stopped`."""
        return self._poll(caller, secrets, self.rubrics[rubric], material_of(steps))

    def measure(self, caller: ModelClient, secrets: Declared, example: Example) -> Labelled:
        """Raises `Stopped`."""
        votes = self._poll(caller, secrets, self.rubrics[example.rubric], example.material).votes
        return Labelled(example.rubric, example.name, example.should_pass, votes)

    def _poll(self, caller: ModelClient, secrets: Declared, rubric: Rubric, material: Material) -> Judgement:
        if problem := self._unfit(material):
            return Judgement((None,) * self.votes, problem)
        told = judge_prompt(rubric, material)
        question = self.endpoint.question(self.model, told, secrets)
        votes = []
        for _ in range(self.votes):
            asked = caller.ask(question)
            problem = _unsound(asked, told)
            votes.append(Vote(None, problem) if problem else read_vote(asked.answer.text, material, rubric.text))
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


def _unsound(asked: ModelReply, told: JudgePrompt) -> str:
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
