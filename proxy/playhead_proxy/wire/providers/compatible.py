"""The providers and gateways that speak OpenAI's dialects on OpenAI's routes, each with whatever it adds."""

from collections.abc import Iterable, Iterator

from playhead_proxy.wire.providers import Provider
from playhead_proxy.wire.reading import Loose


def _xai_search(body: Loose, _: Iterable[Loose]) -> Iterator[str]:
    if "search_parameters" in body and body["search_parameters"]["mode"].text != "off":
        yield "web search (search_parameters)"


PROVIDERS = (
    Provider(name="alibaba", hosted_fields={"enable_search": "web search"}),
    Provider(
        name="azure",
        domains=("openai.azure.com", "ai.azure.com", "cognitiveservices.azure.com", "api.cognitive.microsoft.com"),
        model_in_path="/(?:deployments|engines)/([^/]+)/(?:chat/completions|completions|embeddings|responses)",
        keys={"AZURE_OPENAI_API_KEY": "api-key", "AZURE_OPENAI_AD_TOKEN": "authorization"},
        address_variables=("AZURE_OPENAI_ENDPOINT",),
        dummy_variables=("AZURE_OPENAI_API_KEY",),
        hosted_fields={"agent_reference": "a stored agent", "agent": "a stored agent"},
        hosted_paths={"/(?:agents|applications)/.{0,500}/protocols/": "a stored agent"},
    ),
    Provider(name="cerebras", domains=("api.cerebras.ai",)),
    Provider(name="deepseek", domains=("api.deepseek.com",)),
    Provider(name="fireworks", domains=("api.fireworks.ai",)),
    Provider(name="github", domains=("models.github.ai",), keys={"GITHUB_TOKEN": "authorization"}),
    Provider(
        name="groq",
        domains=("api.groq.com",),
        dummy_variables=("GROQ_API_KEY", "OPENAI_API_KEY"),
        hosted_fields={"compound_custom": "built-in tools"},
        hosted_models={"(?:^|/)compound(?:-|$)": "built-in tools"},
    ),
    Provider(
        name="huggingface",
        domains=("router.huggingface.co",),
        keys={"HF_TOKEN": "authorization"},
        spellings={"max_new_tokens": "max_tokens"},
        normal_endings=("eos_token",),
    ),
    Provider(
        name="litellm",
        hosted_fields={"prompt_id": "a stored prompt"},
        hosted_models={"/(?:agents?|agentcore|agent_engine)/|^(?:a2a|langgraph)/": "a stored agent"},
    ),
    Provider(
        name="mistral",
        domains=("mistral.ai",),
        dummy_variables=("MISTRAL_API_KEY", "OPENAI_API_KEY"),
        spellings={"random_seed": "seed"},
        hosted_fields={"agent_id": "a stored agent"},
        hosted_paths={"/agents/completions": "a stored agent"},
        hosted_models={"^ag[:_]": "a stored agent"},
    ),
    Provider(name="moonshot", domains=("api.moonshot.ai",)),
    Provider(
        name="openrouter",
        domains=("openrouter.ai",),
        dummy_variables=("OPENROUTER_API_KEY", "OPENAI_API_KEY"),
        hosted_fields={"preset": "a stored preset"},
        hosted_models={"@preset/": "a stored preset", r":online\b": "web search"},
    ),
    Provider(name="perplexity", domains=("api.perplexity.ai",), hosted_models={"(?:^|/)sonar(?:-|$)": "web search"}),
    Provider(
        name="portkey", domains=("api.portkey.ai",), hosted_paths={"/prompts/[^/]+/completions": "a stored prompt"}
    ),
    Provider(name="together", domains=("api.together.xyz", "api.together.ai"), normal_endings=("eos",)),
    Provider(name="voyage", domains=("api.voyageai.com",)),
    Provider(name="xai", domains=("api.x.ai",), find_hosted=_xai_search),
)
