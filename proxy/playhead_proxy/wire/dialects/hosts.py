"""Whose a host is. This names the provider; it never decides the dialect."""

import re

_DOMAINS = {
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "ai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "api.cognitive.microsoft.com": "azure",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "api.groq.com": "groq",
    "mistral.ai": "mistral",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
    "api.together.xyz": "together",
    "api.together.ai": "together",
    "api.cohere.com": "cohere",
    "api.cohere.ai": "cohere",
    "api.voyageai.com": "voyage",
    "ollama.com": "ollama",
    "api.x.ai": "xai",
    "api.fireworks.ai": "fireworks",
    "api.cerebras.ai": "cerebras",
    "api.perplexity.ai": "perplexity",
    "api.moonshot.ai": "moonshot",
    "api.portkey.ai": "portkey",
    "router.huggingface.co": "huggingface",
    "models.github.ai": "github",
}
_REGIONAL = {
    "vertex": re.compile(r"(?:^|[.-])aiplatform\.(?:[a-z]+\.rep\.)?googleapis\.com$"),
    "bedrock": re.compile(r"(?:^|\.)bedrock-(?:runtime|mantle)[a-z0-9.-]*\.(?:amazonaws\.com|api\.aws)$"),
}


def provider_at(host: str) -> str:
    """Empty for a host that is not known."""
    host = host[-253:].lower()
    labels = host.split(".")
    for start in range(len(labels)):
        if provider := _DOMAINS.get(".".join(labels[start:])):
            return provider
    return next((provider for provider, pattern in _REGIONAL.items() if pattern.search(host)), "")
