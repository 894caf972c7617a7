"""Matching keys a request by all but its placeholders. These are the properties that it depends on."""

import json
import re
from random import Random
from urllib.parse import quote

import pytest

from playhead_proxy.redact import Declared, Redactor, neutral, safe_credentials
from playhead_proxy.redact.spellings import comparable
from tests.unit.redact.samples import base64, jwt, noise, post, reply, shaped

PLACES = [
    lambda secret: f"the key is {secret}.",
    lambda secret: f"id_{secret}_suffix",
    lambda secret: json.dumps({"api_key": secret}),
    lambda secret: json.dumps({"token": f"v1:{secret}"}),
    lambda secret: json.dumps({"arguments": json.dumps({"password": secret, "note": secret})}),
    lambda secret: f"https://a.test/?key={quote(secret, '')}&q={quote(secret, '')}",
    lambda secret: f"redis://me:{quote(secret, '')}@cache.test/0",
    lambda secret: f"Authorization: Bearer {secret}",
    lambda secret: f"export TOKEN={secret}",
    lambda secret: base64(f"me:{secret}"),
]


def any_secret(random):
    seed = random.randrange(10**9)
    plain = [noise(random.randint(12, 50), seed) + "7", base64(noise(32, seed)), noise(32, seed).encode().hex()]
    return random.choice([random.choice(list(shaped(seed).values())), jwt(seed), noise(9, seed) + "/+&9", *plain])


def agent(seed, environ, token_reply, quantity=1000):
    """The neutral form of a request that uses a variable and a token from a reply, and that reply as it is stored."""
    random = Random(seed)
    redactor = Redactor(environ)
    stored = redactor.response(reply(token_reply)).body
    secrets = [environ["SERVICE_API_KEY"], json.loads(token_reply)["access_token"]]
    messages = [random.choice(PLACES)(random.choice(secrets)) + f" sell {quantity}" for _ in range(4)]
    request = post(
        json.dumps({"messages": messages}),
        target=f"/v1?api_key={quote(secrets[0], '')}",
        headers=(("Authorization", f"Bearer {secrets[1]}"), ("X-Note", secrets[0])),
    )
    redacted = redactor.request(request)
    assert redactor.request(redacted) == Redactor({}).request(redacted) == redacted
    texts = [redacted.target, *(value for _, value in redacted.headers), *json.loads(redacted.body)["messages"]]
    return [neutral(comparable(text)) for text in texts], stored, redactor


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_a_request_is_the_same_whatever_its_secrets_and_differs_if_anything_else_does(first):
    for seed in range(first, first + 100):
        random = Random(-seed)
        key, token, other_key, other_token = (any_secret(random) for _ in range(4))
        recorded, stored, redactor = agent(seed, {"SERVICE_API_KEY": key}, json.dumps({"access_token": token}).encode())
        assert not any(secret in text for secret in (key, token) for text in recorded), seed

        dummies = safe_credentials(redactor.credentials())
        assert agent(seed, dummies, stored)[0] == recorded, seed
        other_reply = json.dumps({"access_token": other_token}).encode()
        assert agent(seed, {"SERVICE_API_KEY": other_key}, other_reply)[0] == recorded, seed
        changed = agent(seed, dummies, stored, quantity=9000)[0]
        assert all(new != old for new, old in zip(changed[-4:], recorded[-4:], strict=True)), seed


KEY = noise(24)
PIECES = [*"\"'\\{}[]:,=&?@/<> \né", "\\n", "password", "token", "ssn", "cookie", "://", "Bearer ", "ACME-1", "1234"]
PIECES += [KEY, base64(KEY), shaped()["sk-"], jwt(), '"password":"', "'api_key': '", "?sig=", "&api_key=", '"ssn":']
DECLARED = Declared(fields=("ssn",), patterns=(re.compile(r"ACME-\d+"),))


def any_json(random, depth=0):
    kind = random.randrange(2 if depth > 2 else 5)
    if kind == 0:
        return "".join(random.choices(PIECES, k=random.randrange(7)))
    if kind == 1:
        return random.choice([None, True, 48291377, "plain"])
    if kind == 2:
        return [any_json(random, depth + 1) for _ in range(2)]
    names = random.sample(["password", "api_key", "ssn", "cookie", "set-cookie", "token", "text"], 3)
    members = {name: any_json(random, depth + 1) for name in names}
    return members if kind == 3 else json.dumps(members)


def outline(value):
    if isinstance(value, dict):
        return {name: outline(item) for name, item in value.items()}
    return [outline(item) for item in value] if isinstance(value, list) else type(value)


def test_json_keeps_its_structure_and_types_and_a_second_redaction_changes_nothing():
    for seed in range(1500):
        value = {"root": any_json(Random(seed))}
        redacted = Redactor({"API_KEY": KEY}, DECLARED).request(post(json.dumps(value))).body
        assert outline(json.loads(redacted)) == outline(value), seed
        assert KEY.encode() not in redacted, seed
        assert Redactor({"API_KEY": KEY}, DECLARED).request(post(redacted)).body == redacted, seed


def test_garbage_is_redacted_without_error_however_it_is_cut():
    for seed in range(1000):
        random = Random(seed)
        body = b"".join(random.choice([random.choice(PIECES).encode()] * 5 + [random.randbytes(2)]) for _ in range(20))
        cut = random.randrange(len(body))
        whole = Redactor({"API_KEY": KEY}, DECLARED).response(reply(body)).body
        assert Redactor({"API_KEY": KEY}, DECLARED).response(reply(body[:cut], body[cut:])).body == whole, seed
        assert KEY.encode() not in whole, seed
