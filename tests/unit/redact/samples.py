"""Made-up secrets. They are put together at run time, so that no scanner takes this repository for a leak."""

import json
from base64 import b64encode, urlsafe_b64encode
from random import Random
from string import ascii_letters, ascii_uppercase, digits

from playhead_proxy.model import Chunk, Request, Response
from playhead_proxy.redact import Redactor

FORM = (("Content-Type", "application/x-www-form-urlencoded"),)


def noise(size, seed=0, alphabet=ascii_letters + digits):
    return "".join(Random(f"{seed}/{size}").choices(alphabet, k=size))


def jwt(seed=0):
    parts = [{"alg": "RS256"}, {"sub": noise(12, seed), "exp": 1}]
    return ".".join([*(urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") for p in parts), noise(43, seed)])


def pem(seed=0):
    label = "PRIVATE " + "KEY-----\n"
    return f"-----BEGIN {label}{noise(64, seed)}\n{noise(64, seed + 1)}\n{noise(6, seed)}==\n-----END {label}"


def shaped(seed=0):
    """Keys in vendors' formats, by their public prefix."""
    sizes = {"sk-": 48, "sk-proj-": 90, "sk-ant-api03-": 95, "AIza": 35, "ya29.": 80, "ghp_": 36, "github_pat_": 82}
    sizes |= {"sk_live_": 24, "hf_": 34, "gsk_": 52, "xai-": 80, "glpat-": 20, "tvly-dev-": 32}
    keys = {prefix: prefix + noise(size, seed) for prefix, size in sizes.items()}
    return keys | {"AKIA": "AKIA" + noise(16, seed, ascii_uppercase), "xoxb-": "xoxb-" + "1234-" + noise(24, seed)}


def base64(text):
    return b64encode(text.encode()).decode()


def post(body="", *, target="/", headers=()):
    return Request("POST", "https", "api.test", 443, target, headers, body.encode() if isinstance(body, str) else body)


def reply(*chunks, **fields):
    return Response(200, chunks=tuple(Chunk(index / 10, data) for index, data in enumerate(chunks)), **fields)


def sent(body, redactor=None, headers=()):
    return (redactor or Redactor({})).request(post(body, headers=headers)).body.decode()
