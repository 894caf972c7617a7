"""Asks the judge several times about the same material, over an OpenAI-compatible or an Anthropic API."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from playhead_proxy.config import ConfigError, at
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.client import ModelClient, ModelReply, ModelRequest, prepare
from playhead_proxy.evals.credentials import Access
from playhead_proxy.evals.judge.prompt import BUILT_IN_RUBRICS, JudgePrompt, Material, judge_prompt
from playhead_proxy.evals.judge.table import JudgeTable, examples_of
from playhead_proxy.evals.judge.transcript import MODEL, material_of, written
from playhead_proxy.evals.judge.verdict import Vote, read_vote
from playhead_proxy.evals.results import Labelled
from playhead_proxy.evals.variant import check_endpoint, sent_to
from playhead_proxy.model import Headers, Json, Request, Step
from playhead_proxy.redact import Declared
from playhead_proxy.wire.finish_reasons import is_out_of_tokens
from playhead_proxy.wire.providers import provider_at

_APIS = {"openai": ("api.openai.com", "/v1/chat/completions"), "anthropic": ("api.anthropic.com", "/v1/messages")}
_ANTHROPIC_MAX_TOKENS = 2048
# The reason comes first, so that the verdict can follow from it.
_SCHEMA: Json = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["pass", "fail"]}},
    "required": ["reason", "verdict"],
    "additionalProperties": False,
}


_SMALLEST_WINDOW = 512


@dataclass(frozen=True, slots=True)
class Judgement:
    votes: tuple[bool | None, ...]
    reason: str = ""
    """This says why a vote could not be had or read, or else why one failed. It is empty if all passed."""


@dataclass(frozen=True, slots=True)
class Example:
    """An example is material whose right verdict is given. It measures the judge."""

    rubric: str
    name: str
    material: Material
    should_pass: bool


@dataclass(frozen=True, slots=True)
class Judge:
    """A judge's `repr` holds all that a verdict depends on. Any number of threads may use it at once."""

    table: JudgeTable
    rubrics: Mapping[str, str]
    """This gives each rubric's text by its name."""
    examples: Sequence[Example]

    @classmethod
    def load(cls, table: JudgeTable, folder: Path) -> "Judge":
        """Files are looked for from `folder`. Raises `ConfigError`, with a place inside `table`."""
        if table.endpoint:
            with at("endpoint"):
                check_endpoint(table.endpoint)
        rubrics, examples = dict[str, str](), list[Example]()
        for index, rubric in enumerate(table.rubric):
            with at("rubric", index):
                if rubric.name in rubrics:
                    raise ConfigError(("name",), "another rubric has this name")
                if not (text := rubric.text or BUILT_IN_RUBRICS.get(rubric.name)):
                    built_in = " and ".join(BUILT_IN_RUBRICS)
                    raise ValueError(f"it needs a text that says what passes; only {built_in} have one")
                rubrics[rubric.name] = text.strip()
                for name, each in examples_of(rubric, folder):
                    material = Material(each.context or "", written([(MODEL, each.output)]))
                    examples.append(Example(rubric.name, each.name or name, material, each.verdict.lower() == "pass"))
        return cls(table, BUILT_IN_RUBRICS | rubrics, tuple(examples))

    def check_ready(self, secrets: Declared) -> None:
        """Raises `PlayheadError` if no call could be sent. It sends none."""
        try:
            prepare(self.request(JudgePrompt("", ""), secrets))
        except PlayheadError as error:
            raise PlayheadError(f"the judge cannot be asked: {error}") from None

    def judge(self, client: ModelClient, secrets: Declared, rubric: str, steps: Sequence[Step]) -> Judgement:
        """Grades a trial's redacted steps. Raises `Stopped`."""
        return self._poll(client, secrets, self.rubrics[rubric], material_of(steps))

    def measure(self, client: ModelClient, secrets: Declared, example: Example) -> Labelled:
        """Grades a labelled example. Raises `Stopped`."""
        votes = self._poll(client, secrets, self.rubrics[example.rubric], example.material).votes
        return Labelled(example.rubric, example.name, example.should_pass, votes)

    def request(self, prompt: JudgePrompt, secrets: Declared) -> ModelRequest:
        table, api = self.table, _api_of(self.table)
        host, path = _APIS[api]
        request = Request("POST", "https", host, 443, path)
        request = sent_to(request, table.endpoint) if table.endpoint else request
        headers: Headers = (("content-type", "application/json"), ("accept", "application/json"))
        if api == "anthropic":
            headers += (("anthropic-version", "2023-06-01"),)
        fields = _anthropic_fields(table, prompt) if api == "anthropic" else _openai_fields(table, prompt, request.host)
        given = {"model": table.model, **fields, "temperature": table.temperature}
        body = json.dumps({name: value for name, value in given.items() if value is not None}, ensure_ascii=False)
        # An endpoint that merely speaks a provider's dialect has no claim to that provider's key.
        access = Access(is_named=bool(table.api_key_env or provider_at(request.host)), variable=table.api_key_env)
        return ModelRequest(replace(request, headers=headers, body=body.encode()), access, secrets)

    def _poll(self, client: ModelClient, secrets: Declared, rubric: str, material: Material) -> Judgement:
        if problem := _why_not_judged(material, self.table.max_characters):
            return Judgement((None,) * self.table.votes, problem)
        prompt = judge_prompt(rubric, material)
        request = self.request(prompt, secrets)
        votes = []
        for _ in range(self.table.votes):
            reply = client.ask(request)
            problem = _why_unusable(reply, prompt)
            votes.append(Vote(None, problem) if problem else read_vote(reply.answer.text, material, rubric))
        reasons = [
            vote.reason or "the judge gave no reason" for kind in (None, False) for vote in votes if vote.passed is kind
        ]
        return Judgement(tuple(vote.passed for vote in votes), next(iter(reasons), ""))


def _api_of(table: JudgeTable) -> str:
    if table.endpoint:
        url = urlsplit(table.endpoint)
        is_anthropic = provider_at(url.hostname or "") == "anthropic" or url.path.endswith("/v1/messages")
    else:
        is_anthropic = table.model.startswith("claude")
    return table.api or ("anthropic" if is_anthropic else "openai")


def _openai_fields(table: JudgeTable, prompt: JudgePrompt, host: str) -> dict[str, Json]:
    # OpenAI's reasoning models refuse the old name, and many compatible servers know no other.
    limit = "max_completion_tokens" if provider_at(host) in ("openai", "azure") else "max_tokens"
    shape: Json = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": _SCHEMA}}
    return {
        "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
        limit: table.max_tokens,
        "response_format": shape if table.structured else None,
    }


def _anthropic_fields(table: JudgeTable, prompt: JudgePrompt) -> dict[str, Json]:
    return {
        "system": prompt.system,
        "messages": [{"role": "user", "content": prompt.user}],
        "max_tokens": table.max_tokens or _ANTHROPIC_MAX_TOKENS,
        "output_config": {"format": {"type": "json_schema", "schema": _SCHEMA}} if table.structured else None,
    }


def _why_not_judged(material: Material, max_characters: int) -> str:
    if (size := len(material.context) + len(material.behaviour)) > max_characters:
        return (
            f"there are {size:,} characters to judge, and max_characters is {max_characters:,}. "
            "Raise it in [judge] if the judge can read that many"
        )
    return "" if material.behaviour else "no model replied, so there is nothing to judge"


def _why_unusable(reply: ModelReply, prompt: JudgePrompt) -> str:
    """Returns why a reply does not count whatever it says, or an empty string."""
    answer = reply.answer
    if is_out_of_tokens(answer.finish_reason):
        return f"the judge's reply was cut short ({answer.finish_reason}); raise max_tokens in [judge]"
    if reply.error:
        is_refused = reply.step.response and reply.step.response.status in (401, 403)
        advice = "; api_key_env in [judge] names the variable with its key" if is_refused else ""
        return f"the judge did not answer: {reply.error}{advice}"
    if answer.tool_calls:
        return "the judge called a tool, though it was given none"
    # A server may drop what does not fit its window and say nothing. A word is hardly ever less than a token.
    tokens, words = answer.usage.input_tokens or 0, sum(map(str.isalpha, prompt.user.split()))
    if _SMALLEST_WINDOW <= tokens < words:
        return f"the judge read {tokens:,} tokens of over {words:,} words; give it a larger context window"
    return ""
