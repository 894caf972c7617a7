from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.credentials import Access, authorised
from playhead_proxy.evals.variant import Variant, sent_to
from playhead_proxy.model import DEFAULT_PORTS, Request, header
from playhead_proxy.redact import Declared
from playhead_proxy.wire.steering import Steering

KEYS = {f"{name}_API_KEY": name.lower() for name in ("OPENAI", "ANTHROPIC", "GEMINI", "GROQ", "AZURE_OPENAI")}
KEYS["AWS_BEARER_TOKEN_BEDROCK"] = "bedrock"
RECORDED = (("Authorization", "Bearer sk-PlayheadRedacted"), ("cookie", "a=PlayheadRedacted"))
CHAT = "/v1/chat/completions"


def at(url, headers=RECORDED):
    parts = urlsplit(url)
    target = parts.path + "?" * bool(parts.query) + parts.query
    return Request("POST", parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme], target, headers)


def sent(request, access=None, **environ):
    return authorised(request, access or Access(), KEYS | environ, Declared())


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"https://api.openai.com{CHAT}", ("authorization", "Bearer openai")),
        (f"https://api.groq.com/openai{CHAT}", ("authorization", "Bearer groq")),
        ("https://api.anthropic.com/v1/messages", ("x-api-key", "anthropic")),
        ("https://generativelanguage.googleapis.com/v1/models/m:generateContent", ("x-goog-api-key", "gemini")),
        ("https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse", ("authorization", "Bearer bedrock")),
        (f"http://localhost:8000{CHAT}", ("authorization", "Bearer openai")),
        ("http://[::1]:8000/v1/messages", ("x-api-key", "anthropic")),
    ],
)
def test_a_providers_own_host_and_loopback_get_that_providers_key_alone(url, expected):
    assert sent(at(url)).headers == (expected,)


@pytest.mark.parametrize(
    "origin",
    [
        "https://gateway.test",
        "http://api.openai.com",
        "https://api.openai.com:8443",
        "https://api.openai.com.gateway.test",
        "https://someone.openai.azure.com",
        "https://bedrock-runtime-mine.s3.amazonaws.com",
        "https://localhost.gateway.test",
    ],
)
def test_any_other_address_gets_a_key_only_when_the_user_names_it(origin):
    for access in (Access(), Access(variable="OPENAI_API_KEY")):
        with pytest.raises(PlayheadError, match="name it as the endpoint"):
            sent(at(origin + CHAT), access)
    assert sent(at(origin + CHAT, ())).headers == ()
    assert sent(at(origin + CHAT), Access(is_named=True)).headers


def test_a_base_url_in_the_environment_names_an_address_for_its_own_provider():
    assert sent(at(f"https://gw.test{CHAT}"), OPENAI_BASE_URL="https://gw.test/v1").headers[0][1] == "Bearer openai"
    assert sent(at("https://gw.test/v1/messages"), OPENAI_BASE_URL="https://gw.test").headers[0][1] == "Bearer openai"
    azure = sent(at(f"https://me.openai.azure.com{CHAT}"), AZURE_OPENAI_ENDPOINT="https://me.openai.azure.com/")
    assert azure.headers == (("api-key", "azure_openai"),)


@pytest.mark.parametrize(("host", "target"), [("gw.test/x.mistral.ai", CHAT), ("api.openai.com", "@gw.test" + CHAT)])
def test_an_address_that_a_client_would_read_differently_is_refused(host, target):
    with pytest.raises(PlayheadError, match="not a valid one"):
        sent(Request("POST", "https", host, 443, target))


def test_a_named_key_goes_unasked_only_to_the_provider_in_its_name():
    access = Access(variable="MY_OPENAI")
    assert sent(at(f"https://api.openai.com{CHAT}"), access, MY_OPENAI="mine").headers[0][1] == "Bearer mine"
    with pytest.raises(PlayheadError, match="cannot send MY_OPENAI"):
        sent(at(f"https://api.groq.com{CHAT}"), access, MY_OPENAI="mine")


def test_a_missing_key_is_named_and_a_recorded_one_leaves_the_query():
    with pytest.raises(PlayheadError, match="set MISTRAL_API_KEY"):
        sent(at(f"https://api.mistral.ai{CHAT}"))
    assert sent(at("http://localhost/v1/models/m:generateContent?key=PlayheadRedacted&alt=sse")).query == "alt=sse"


def test_the_agents_own_key_does_not_follow_a_call_to_another_endpoint():
    request = at(f"https://gw.test{CHAT}", (("authorization", "Bearer the-agents"),))
    stays, moves = (
        Variant(endpoint=each).question(request, Declared(), is_agents=True) for each in (None, "http://a.test")
    )
    assert header(sent(stays.request, stays.access).headers, "authorization") == "Bearer the-agents"
    assert header(sent(moves.request, moves.access).headers, "authorization") == "Bearer openai"


def test_a_signed_call_that_a_variant_changes_earns_its_host_no_other_providers_key():
    def changed(url):
        request = replace(at(url, (("authorization", "AWS4-HMAC-SHA256 Credential=a"),)), body=b'{"messages": []}')
        question = Variant(steering=Steering(system="New.")).question(request, Declared(), is_agents=True)
        return header(sent(question.request, question.access).headers, "authorization")

    assert changed("https://private.test/model/m/converse") == "Bearer bedrock"
    with pytest.raises(PlayheadError, match="name it as the endpoint"):
        changed(f"https://gw.test{CHAT}")


def test_bedrock_is_signed_anew(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "true")
    request = at("https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse", (("x-amz-date", "old"),))
    signed = sent(request, AWS_BEARER_TOKEN_BEDROCK="").headers
    assert "/eu-west-1/bedrock/aws4_request" in header(signed, "authorization") and "old" not in str(signed)


@pytest.mark.parametrize(
    ("path", "endpoint", "expected"),
    [
        (f"/openai{CHAT}", "http://h:1/v1/", f"http://h:1{CHAT}"),
        (CHAT, "https://h/api/v2", "https://h/api/v2/chat/completions"),
        (CHAT, "https://h", f"https://h{CHAT}"),
        (CHAT, f"https://h/x{CHAT}", f"https://h/x{CHAT}"),
        ("/v1/messages?beta=true", "https://h/v1", "https://h/v1/messages?beta=true"),
        ("/v1/messages", "https://h/anthropic", "https://h/anthropic/v1/messages"),
        ("/v1beta/models/m:generateContent", "https://h/g", "https://h/g/v1beta/models/m:generateContent"),
    ],
)
def test_an_endpoint_is_a_base_url_as_the_providers_sdk_takes_it(path, endpoint, expected):
    assert sent_to(at("https://old.test" + path), endpoint).url == expected
