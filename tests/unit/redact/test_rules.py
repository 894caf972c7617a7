"""What is a secret by its name or form, and what only looks like one."""

import json
import re

import pytest

from playhead_proxy.redact import PLACEHOLDER as P
from playhead_proxy.redact import Declared, Redactor, is_credential_header, neutral
from tests.unit.redact.samples import FORM, noise, pem, post, reply, sent, shaped

pytestmark = pytest.mark.usefixtures("bare_placeholders")

SECRET = noise(32)


def nested(text, depth):
    for _ in range(depth):
        text = json.dumps({"arguments": text})
    return text


@pytest.mark.parametrize("depth", range(3))
@pytest.mark.parametrize(
    "template",
    [
        '{"api_key":"§"}',
        '{ "clientSecret" :\n "§", "n": 1.50 }',
        '{"tools":[{"authorization":"§"}]}',
        '{"headers":{"Authorization":"Bearer §","Cookie":"sid=§"}}',
        '{"secret":"§"}',
        '{"api_keys":["main", "§"],"n":["kept"]}',
        '{"Authorization":["Bearer §"]}',
        '{"env":[{"name": "API_KEY", "value": "§"}]}',
        '{"headers":[["Authorization","Bearer §"],["X-Api-Key", "§"]]}',
        "{'password': '§'}",
        'data: {"access_token":"§"}\r\n\r\n',
        '{"a":1}\n{"refresh_token":"§',
        "https://b.test/k?X-Amz-Expires=60&X-Amz-Signature=§&x=1",
        "https://b.test/k?X-Goog-Credential=§",
        "https://b.test/k?sv=2024&amp;sig=§",
        '{"url":"https://b.test/k?sv=2024\\u0026sig=§"}',
        "https://app.test/#access_token=§&state=1",
        "postgres://app:§@db.test/main",
        "https://§@git.test/repo",
        "https://hooks.slack.com/services/T0123456/B0123456/§",
        "<Credentials><SecretAccessKey>§</SecretAccessKey><SessionToken>§</SessionToken></Credentials>",
        "DEBUG=1\nSERVICE_API_KEY=§\n",
        "AccountName=a;AccountKey=§;",
        "curl -H 'Authorization: Bearer §'",
    ],
)
def test_only_the_secret_changes(template, depth):
    expected = nested(template.replace("§", P), depth)
    assert sent(nested(template.replace("§", SECRET), depth)) == expected
    assert sent(expected) == expected


@pytest.mark.parametrize("depth", range(3))
@pytest.mark.parametrize("password", ['a"b', "a\\", '\\"', "two words", "pâté\n", "x"])
def test_a_password_goes_whole_whatever_it_holds(password, depth):
    def body(value):
        return nested(json.dumps({"password": value, "next": "kept"}), depth)

    assert sent(body(password)) == body(P)


def test_a_delta_that_ends_after_a_secrets_name_is_untouched():
    delta = json.dumps({"delta": '{"password":', "id": "call_1"})
    assert sent(delta) == delta


def test_a_value_cut_off_by_the_string_around_it_leaves_that_string_closed():
    assert json.loads(sent(json.dumps({"delta": '{"password": "hun', "index": 1}))) == {
        "delta": '{"password": "' + P,
        "index": 1,
    }


@pytest.mark.parametrize(
    "text",
    [
        *(
            json.dumps({name: SECRET})
            for name in ("page_token", "next_token", "nextPageToken", "progressToken", "ClientToken", "key", "Key")
        ),
        json.dumps({"type": "thinking", "signature": SECRET, "idempotency_key": SECRET, "public_key": SECRET}),
        '{"max_tokens":1000,"token_count":12345678,"has_password":"yes","password":null,"api_key":""}',
        '{"logprobs":[{"token":" Hello"},{"token":"AbstractSingletonProxyFactory"}]}',
        '{"properties":{"password":{"type":"string"},"api_key":"string"},"required":["password","api_key"]}',
        '{"password":"Enter your password","api_key":"The key to use","authorization":"approved"}',
        '{"api_key":"${API_KEY}","private_key":"/etc/ssl/site.pem","secret":"billing-db"}',
        json.dumps({"token": "0x" + noise(40, alphabet="0123456789abcdef")}),
        json.dumps({"token": noise(44, alphabet="123456789ABCDEFGHJKabcdefghijk")}),
        f"https://kv.test/?key=user:42&key=theme&key=user_preferences&key=access_token&key=a/{SECRET}.png&page_token={SECRET}&token=ETH",
        '{"reset_password":"no","required":["password","password_confirmation"],"api_keys":["production"]}',
        "client = OpenAI(api_key=api_key, password=settings.database_password)",
        "task-" + "a1b2c3d4e5f6g7h8i9j0k1l2 and sk-learn-is-a-library-for-python",
        "ssh://git@host.test/repo http://localhost:8080,me@host.test postgres://app:${PASSWORD}@db",
        "It starts with -----BEGIN PRIVATE " + "KEY----- and goes on",
    ],
)
def test_what_only_looks_like_a_secret_is_untouched(text):
    assert sent(text) == text
    assert sent(nested(text, 1)) == nested(text, 1)


@pytest.mark.parametrize("before", ["", " ", "\\n", "%20", "\\u003d", "/"])
@pytest.mark.parametrize("prefix", shaped())
def test_a_vendors_key_keeps_only_its_prefix(prefix, before):
    redacted = sent(f"x {before}{shaped()[prefix]}, y")
    assert redacted == f"x {before}{prefix}{P}, y"
    assert neutral(redacted) == f"x {before}{P}, y"


def test_a_private_key_keeps_only_its_armour():
    first, *_, last = pem().splitlines()
    assert json.loads(sent(json.dumps({"private_key": pem()})))["private_key"] == f"{first}\n{P}\n{last}\n"
    assert sent(pem()[:120]) == f"{first}\n{P}"


def test_a_numeric_password_stays_a_number():
    number = json.loads(sent('{"password":482913}'))["password"]
    assert isinstance(number, int)
    assert neutral(str(number)) == P
    assert Redactor({}).value({"password": 482913}) == {"password": number}


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("Authorization", "Bearer §"),
        ("proxy-authorization", "Custom §"),
        ("X-Api-Key", "§"),
        ("X-Amz-Security-Token", "§"),
        ("Cookie", "sid=§; theme=dark; auth_token=§; empty="),
        ("Set-Cookie", 'sid="§"; Path=/; Expires=Wed, 21 Oct 2099 07:28:00 GMT; HttpOnly'),
        ("Location", "https://app.test/?access_token=§&state=caf\xe9"),
        ("Sec-WebSocket-Protocol", "realtime, openai-insecure-api-key.§, openai-beta.realtime-v1"),
    ],
)
def test_a_header_keeps_its_structure(name, template):
    redacted = Redactor({}).request(post(headers=((name, template.replace("§", "short")),)))
    assert redacted.headers == ((name, template.replace("§", P)),)


@pytest.mark.parametrize(
    "name",
    ["Idempotency-Key", "Sec-WebSocket-Key", "X-Next-Page-Token", "x-ratelimit-limit-tokens", "WWW-Authenticate"],
)
def test_other_headers_are_not_credentials(name):
    request = post(headers=((name, SECRET),))
    assert not is_credential_header(name)
    assert Redactor({}).request(request) == request


def test_queries_and_forms_end_a_value_only_at_an_ampersand():
    form = "grant_type=authorization_code&code=§&user%5Bpassword%5D=§&client_secret=§&scope=a+b"
    assert sent(form.replace("§", "it's(1),2"), headers=FORM) == form.replace("§", P)
    assert Redactor({}).request(post(target=f"/v1?api_key={SECRET}&alt=sse")).target == f"/v1?api_key={P}&alt=sse"


def test_a_form_is_known_by_its_looks_whatever_its_label():
    form = "access_token={}&scope=x\n"
    plain = (("Content-Type", "text/plain"),)
    assert Redactor({}).response(reply(form.format("abc").encode(), headers=plain)).body == form.format(P).encode()


def test_lists_and_pairs_are_judged_alike_in_text_and_in_values():
    def value(secret):
        pairs = [["Authorization", f"Bearer {secret}"], ["password", "api_key"]]
        return {"api_keys": ["main", secret], "headers": pairs, "env": [{"name": "API_KEY", "value": secret}]}

    for name in value(P):
        part = {name: value(SECRET)[name]}
        assert Redactor({}).value(part) == json.loads(sent(json.dumps(part))) == {name: value(P)[name]}


def test_a_label_is_judged_as_a_field_and_as_a_variable():
    labels = {"token": "canary-label", "OPENAI_KEY": noise(20), "api_key": "k", "sell_token": "ETH", "build": SECRET}
    assert Redactor({}).labels(labels) == labels | {"token": P, "OPENAI_KEY": P, "api_key": P}


def test_a_multipart_field_is_judged_by_its_name():
    part = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    rest = part.format("key", "kept") + "--b--\r\n"
    assert sent(part.format("password", "a b") + rest) == part.format("password", P) + rest


def test_any_key_in_the_query_of_a_gemini_call_is_a_secret():
    target = "/v1beta/models/gemini:generateContent?key="
    assert Redactor({}).request(post(target=target + "plain")).target == target + P


def test_json_that_curl_labelled_as_a_form_stays_json():
    assert json.loads(sent('{"u":"/?a=1&api_key=abc","n":1}', headers=FORM)) == {"u": f"/?a=1&api_key={P}", "n": 1}


def test_declared_names_are_secrets_and_kept_names_are_not():
    declared = Declared(headers=("X-Tenant",), fields=("SSN", "card"), keep=("password", "x-auth"))
    redactor = Redactor({}, declared)
    value = {"ssn": "078 05", "card": {"no": ["4242", 7], "ok": True}, "password": "kept", "assn": "kept"}
    expected = value | {"ssn": P, "card": {"no": [P, 7529432373322833], "ok": True}}
    assert redactor.value(value) == expected
    assert sent(nested(json.dumps(value), 1), redactor) == nested(json.dumps(expected), 1)
    request = redactor.request(post(target="/?Ssn=1", headers=(("x-tenant", "a"), ("X-Auth", "b"))))
    assert (request.target, request.headers) == (f"/?Ssn={P}", (("x-tenant", P), ("X-Auth", "b")))
    assert is_credential_header("x-tenant", declared)
    assert not is_credential_header("X-Auth", declared)


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        (r"\bACME-\d+", {"a": "é\nACME-12 x"}, {"a": f"é\n{P} x"}),
        (r"pin=(\S+)", {"a": "pin=12", "b": "kept"}, {"a": f"pin={P}", "b": "kept"}),
        (r'"pin":"\d+"', {"pin": "12", "b": "kept"}, {"pin": P, "b": "kept"}),
        (r"\d{9}", {"a": 123456789}, {"a": 7529432373322833}),
        (r"x.", {"a": 'x"y'}, {"a": f"{P}y"}),
        (r"[A-Z][a-z]{7}", {"a": "Password"}, {"a": P}),
    ],
)
def test_a_declared_pattern_never_breaks_json(pattern, value, expected):
    redactor = Redactor({}, Declared(patterns=(re.compile(pattern),)))
    redacted = sent(json.dumps(value, separators=(",", ":"), ensure_ascii=False), redactor)
    assert json.loads(redacted) == expected
    assert sent(redacted, redactor) == redacted


@pytest.mark.parametrize(
    "argv",
    [
        ["agent", "--api-key", "§", "--max-tokens", "100", "--token=§", "--key", "user:1", "--token-file", "t"],
        ["curl", "-H", "Authorization: Bearer §", "-H", "Accept: */*", "-u", "me:§", "https://me:§@a.test/?api_key=§"],
        ["agent", "--secret", "§"],
        ["curl", "-d", "user=me&password=§&x=1"],
        ["env", "DB_PASSWORD=§", "MAX_TOKENS=10", "docker", "run", "-u", "1000:1000", "python", "-u", "a.py"],
        ["sh", "-c", "API_KEY=§ agent --password '§' && curl -H 'X-Api-Key: §' --token $TOKEN"],
    ],
)
def test_a_command_loses_only_its_secrets(argv):
    assert Redactor({}).command([part.replace("§", "abc") for part in argv]) == [part.replace("§", P) for part in argv]
