import pytest

from playhead_proxy.model import Kind
from playhead_proxy.wire.decoding import decode, kind_of
from tests.unit.wire.dialects.exchanges import request, step
from tests.unit.wire.dialects.openai_samples import CHAT
from tests.unit.wire.dialects.samples import CONVERSE, MESSAGES, SAMPLES, VERTEX


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_model_call_is_known_at_any_host_but_only_as_a_post(sample):
    assert kind_of(request(sample.url, sample.body)) is Kind.LLM
    assert kind_of(request(sample.url, sample.body, "PUT")) is Kind.HTTP


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("/v1/messages", {"messages": [{"to": "555", "text": "Your code"}]}),
        ("/surveys/7/responses", {"input": "yes"}),
        ("/courses/7/completions", {"prompt": "done"}),
        ("/api/chat", {"message": "Hello, team"}),
        ("/v1/generate", {"prompt": "an invoice"}),
        ("https://api.anthropic.com/v1/messages/count_tokens", MESSAGES),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", MESSAGES),
        ("https://api.openai.com/v1/threads/t/messages", {"role": "user", "content": "hi"}),
        ("https://api.openai.com/v1/traces/ingest", CHAT),
    ],
)
def test_a_lookalike_is_not_a_model_call(url, body):
    assert kind_of(request(url, body)) is Kind.HTTP


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://api.groq.com/openai/v1/chat/completions", "groq"),
        ("https://acme.openai.azure.com/openai/deployments/d/chat/completions", "azure"),
        ("https://us-east5-aiplatform.googleapis.com/v1/models/g:generateContent", "vertex"),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/invoke", "bedrock"),
    ],
)
def test_at_a_providers_host_a_call_without_its_body_is_still_one(url, provider):
    assert decode(step(url, b"")).provider == provider


def test_an_unknown_host_gets_the_name_of_its_dialects_owner():
    assert decode(step("https://api.groq.com.example/v1/chat/completions", CHAT)).provider == "openai"


def test_a_model_in_the_path_is_unescaped():
    assert decode(step("/model/arn%3Aaws%3Aprofile%2Fx/converse", CONVERSE)).prompt.model == "arn:aws:profile/x"
