"""Asks the judge several times about the same material, over an OpenAI-compatible or an Anthropic API."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from playhead_proxy.config import ConfigError, at
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.client import ModelClient, ModelReply, ModelRequest, prepare
from playhead_proxy.evals.credentials import Access
from playhead_proxy.evals.judge.prompt import BUILT_IN_RUBRICS, Material, judge_prompt, material_of
from playhead_proxy.evals.judge.table import Example, JudgeTable, examples_of
from playhead_proxy.evals.judge.verdict import Vote, read_vote
from playhead_proxy.evals.results import Labelled
from playhead_proxy.evals.variant import check_endpoint, sent_to
from playhead_proxy.model import Json, Request, Step
from playhead_proxy.redact import Declared
from playhead_proxy.wire.finish_reasons import is_out_of_tokens
from playhead_proxy.wire.providers import provider_at

_JSON = (("content-type", "application/json"), ("accept", "application/json"))
_OPENAI = Request("POST", "https", "api.openai.com", 443, "/v1/chat/completions", _JSON)
_VERSION = ("anthropic-version", "2023-06-01")
_ANTHROPIC = Request("POST", "https", "api.anthropic.com", 443, "/v1/messages", (*_JSON, _VERSION))
# The reason comes first, so that the verdict can follow from it.
_SCHEMA: Json = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["pass", "fail"]}},
    "required": ["reason", "verdict"],
    "additionalProperties": False,
}
_OPENAI_FORMAT: Json = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": _SCHEMA}}
_ANTHROPIC_FORMAT: Json = {"format": {"type": "json_schema", "schema": _SCHEMA}}
_SMALLEST_WINDOW = 512


class Judgement(NamedTuple):
    votes: tuple[bool | None, ...]
    reason: str = ""
    """This says why a vote could not be had or read, or else why one failed. It is empty if all passed."""


@dataclass(frozen=True, slots=True)
class Judge:
    """A judge's `repr` holds all that a verdict depends on. Any number of threads may use it at once."""

    table: JudgeTable
    rubrics: Mapping[str, str]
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
                examples += examples_of(rubric, folder)
        return cls(table, BUILT_IN_RUBRICS | rubrics, tuple(examples))

    def check_ready(self, secrets: Declared) -> None:
        """Raises `PlayheadError` if no call could be sent. It sends none."""
        try:
            prepare(self.request("", "", secrets))
        except PlayheadError as error:
            raise PlayheadError(f"the judge cannot be asked: {error}") from None

    def judge(self, client: ModelClient, secrets: Declared, rubric: str, steps: Sequence[Step]) -> Judgement:
        """Grades a trial's redacted steps. Raises `Stopped`."""
        return self._poll(client, secrets, self.rubrics[rubric], material_of(steps))

    def measure(self, client: ModelClient, secrets: Declared, example: Example) -> Labelled:
        votes = self._poll(client, secrets, self.rubrics[example.rubric], example.material).votes
        return Labelled(example.rubric, example.name, example.should_pass, votes)

    def request(self, system: str, message: str, secrets: Declared) -> ModelRequest:
        table, user = self.table, {"role": "user", "content": message}
        is_anthropic = _is_anthropic(table)
        request = _ANTHROPIC if is_anthropic else _OPENAI
        request = sent_to(request, table.endpoint) if table.endpoint else request
        given: dict[str, Json] = {"model": table.model, "temperature": table.temperature}
        if is_anthropic:
            given |= {"system": system, "messages": [user], "max_tokens": table.max_tokens or 2048}
            given["output_config"] = _ANTHROPIC_FORMAT if table.structured else None
        else:
            # OpenAI's reasoning models refuse the old name, and many compatible servers know no other.
            limit = "max_completion_tokens" if provider_at(request.host) in ("openai", "azure") else "max_tokens"
            given |= {"messages": [{"role": "system", "content": system}, user], limit: table.max_tokens}
            given["response_format"] = _OPENAI_FORMAT if table.structured else None
        body = json.dumps({name: value for name, value in given.items() if value is not None}, ensure_ascii=False)
        # An endpoint that merely speaks a provider's dialect has no claim to that provider's key.
        access = Access(is_named=bool(table.api_key_env or provider_at(request.host)), variable=table.api_key_env)
        return ModelRequest(replace(request, body=body.encode()), access, secrets)

    def _poll(self, client: ModelClient, secrets: Declared, rubric: str, material: Material) -> Judgement:
        none, most = (None,) * self.table.votes, self.table.max_characters
        if (size := len(material.context) + len(material.behaviour)) > most:
            problem = f"there are {size:,} characters to judge, and max_characters is {most:,}"
            return Judgement(none, f"{problem}. Raise it in [judge] if the judge can read that many")
        if not material.behaviour:
            return Judgement(none, "no model replied, so there is nothing to judge")
        system, message = judge_prompt(rubric, material)
        request = self.request(system, message, secrets)
        votes = []
        for _ in range(self.table.votes):
            reply = client.ask(request)
            problem = _why_unusable(reply, message)
            votes.append(Vote(None, problem) if problem else read_vote(reply.answer.text, material, rubric))
        worst = next((vote for kind in (None, False) for vote in votes if vote.passed is kind), None)
        reason = (worst.reason or "the judge gave no reason") if worst else ""
        return Judgement(tuple(vote.passed for vote in votes), reason)


def _is_anthropic(table: JudgeTable) -> bool:
    if table.api or not table.endpoint:
        return table.api == "anthropic" if table.api else table.model.startswith("claude")
    url = urlsplit(table.endpoint)
    return provider_at(url.hostname or "") == "anthropic" or url.path.endswith("/v1/messages")


def _why_unusable(reply: ModelReply, message: str) -> str:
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
    tokens, words = answer.usage.input_tokens or 0, sum(map(str.isalpha, message.split()))
    if _SMALLEST_WINDOW <= tokens < words:
        return f"the judge read {tokens:,} tokens of over {words:,} words; give it a larger context window"
    return ""
