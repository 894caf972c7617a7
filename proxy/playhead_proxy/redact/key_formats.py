"""The formats of vendors' keys and of JSON Web Tokens. To recognise another vendor's key, add a row.

Only the signature of a JWT is secret. Its header and claims are data, which an agent may read.
"""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Any

# The prefixes that a key can start with, and a pattern for the rest. A placeholder keeps the longest prefix that fits.
# A pattern that can fail after an unbounded repeat would make the search quadratic: bound the repeat.
VENDOR_KEYS: dict[str, tuple[tuple[str, ...], str]] = {
    "Anthropic": (("sk-ant-", "sk-ant-api03-", "sk-ant-admin01-", "sk-ant-oat01-", "sk-ant-ort01-"), r"[\w-]{20,}"),
    "OpenAI": (("sk-proj-", "sk-svcacct-", "sk-admin-"), r"[\w-]{20,}"),
    "OpenAI, legacy, and its imitators": (("sk-", "sk-or-v1-", "csk-"), r"[A-Za-z0-9]{20}[\w-]*"),
    "OpenAI Realtime": (("ek_",), r"[0-9a-f]{32}\b"),
    "Langfuse": (("sk-lf-",), r"[0-9a-f-]{36}\b"),
    "Google API key": (("AIza",), r"[\w-]{30,45}(?![\w+-])"),
    "Google API key, bound to an account": (("AQ.",), r"[\w-]{30,}"),
    "Google OAuth": (("ya29.", "ya29.c.", "GOCSPX-"), r"[\w-]{24,}"),
    "AWS key id": (("AKIA", "ASIA"), r"[A-Z0-9]{16}(?![\w+])"),
    "Bedrock": (("ABSK", "bedrock-api-key-"), r"[QY]m[A-Za-z0-9+/]{60,}={0,2}"),
    "GitHub": (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"[A-Za-z0-9]{30,}"),
    "GitHub, fine-grained": (("github_pat_",), r"\w{40,}"),
    "GitLab": (("glpat-",), r"[\w-]{20,}"),
    "Slack": (("xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xapp-"), r"\d[A-Za-z0-9-]{18,}"),
    "Stripe": (("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"), r"[A-Za-z0-9]{20,}"),
    "Hugging Face, Replicate, npm": (("hf_", "r8_", "npm_"), r"[A-Za-z0-9]{30,}"),
    "Groq, xAI, Perplexity": (("gsk_", "xai-", "pplx-"), r"[A-Za-z0-9]{32,}"),
    "Tavily": (("tvly-", "tvly-dev-", "tvly-prod-"), r"[A-Za-z0-9]{24,}"),
    "NVIDIA, Pinecone, Together": (("nvapi-", "pcsk_", "tgp_v1_"), r"[\w-]{40,}"),
    "LangSmith": (("lsv2_pt_", "lsv2_sk_"), r"[0-9a-f]{32}\w*"),
    "Databricks": (("dapi",), r"[0-9a-f]{32}\b"),
    "SendGrid": (("SG.",), r"[\w-]{22}\.[\w-]{43}"),
    "PyPI": (("pypi-",), r"AgE[\w-]{50,}"),
}

# Secrets that are a part of a URL's path: a literal, and a pattern for what follows it, with the secret as its group.
VENDOR_PATHS = {
    "Slack webhook": ("/services/T", r"[A-Z0-9]{6,16}/B[A-Z0-9]{6,16}/([A-Za-z0-9]{20,})"),
    "Discord webhook": ("/api/webhooks/", r"\d{15,22}/([\w-]{50,})"),
    "Telegram bot": ("/bot", r"(\d{6,12}(?::|%3A)[\w-]{30,})"),
}

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


def jwt_claims(token: bytes) -> dict[str, Any] | None:
    """Returns None if the token is no JWT. Its signature may be missing or a placeholder."""
    parts = token.split(b".", 3)
    if len(parts) != 3 or not token.startswith(b"eyJ") or b"".join(parts).strip(_BASE64):
        return None
    return _object_in(parts[1])


def jwt_key_id(token: bytes) -> object:
    """What the header says of the key that signed it."""
    return (_object_in(token.partition(b".")[0]) or {}).get("kid")


def _object_in(part: bytes) -> dict[str, Any] | None:
    try:
        members = json.loads(urlsafe_b64decode(part + b"=="))
    except (ValueError, RecursionError):
        return None
    return members if isinstance(members, dict) else None


def jwt_start_before(data: bytes, floor: int, signature: int) -> int | None:
    """Where the token begins whose signature begins at `signature`, after a dot, if there is one from `floor` on."""
    before_claims = data[floor : signature - 1].rstrip(_BASE64)
    before_header = before_claims.removesuffix(b".").rstrip(_BASE64)
    start = data.find(b"eyJ", floor + len(before_header), floor + len(before_claims))
    return start if start >= 0 and jwt_claims(data[start:signature]) is not None else None


def with_jwt_claims(token: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """`edit` is given the claims as the JSON text that they are."""
    header, claims, signature = token.split(b".")
    text = urlsafe_b64decode(claims + b"==")
    if (edited := edit(text)) == text:
        return token
    return b".".join([header, urlsafe_b64encode(edited).rstrip(b"="), signature])
