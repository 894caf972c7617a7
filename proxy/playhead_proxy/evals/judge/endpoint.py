"""A briefing as a request to an OpenAI-compatible or an Anthropic API."""

import json
from dataclasses import dataclass

from playhead_proxy.evals.credentials import Access
from playhead_proxy.evals.judge.briefing import Briefing
from playhead_proxy.evals.sending import Question
from playhead_proxy.evals.variant import sent_to
from playhead_proxy.model import Headers, Json, Request
from playhead_proxy.redact import Declared
from playhead_proxy.wire.dialects.hosts import provider_at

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
class Endpoint:
    api: str = "openai"
    url: str | None = None
    """A base URL that has passed `check_endpoint`, or None for the provider's own."""
    key_variable: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    is_structured: bool = False

    def question(self, model: str, briefing: Briefing, secrets: Declared) -> Question:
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
        return Question(request, Access(is_named=is_named, variable=self.key_variable), secrets)

    def _openai(self, briefing: Briefing, host: str) -> dict[str, Json]:
        # OpenAI's reasoning models refuse the old name, and many compatible servers know no other.
        limit = "max_completion_tokens" if provider_at(host) in ("openai", "azure") else "max_tokens"
        shape: Json = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": _SCHEMA}}
        return {
            "messages": [{"role": "system", "content": briefing.system}, {"role": "user", "content": briefing.user}],
            limit: self.max_tokens,
            "response_format": shape if self.is_structured else None,
        }

    def _anthropic(self, briefing: Briefing) -> dict[str, Json]:
        return {
            "system": briefing.system,
            "messages": [{"role": "user", "content": briefing.user}],
            "max_tokens": self.max_tokens or _ANTHROPIC_MAX_TOKENS,
            "output_config": {"format": {"type": "json_schema", "schema": _SCHEMA}} if self.is_structured else None,
        }
