import json

import pytest

from playhead_proxy.model import Kind, Request, Step
from playhead_proxy.wire.decoding import decode
from playhead_proxy.wire.steering import Steering, steered

HI = {"role": "user", "content": "Hi"}
OLD = {"role": "system", "content": "Old"}
CALLS = {
    "/v1/chat/completions": {"model": "a", "messages": [OLD, OLD, HI], "max_completion_tokens": 9},
    "/openai/deployments/a/chat/completions?api-version=1": {"messages": [HI]},
    "/v1/responses": {"model": "a", "instructions": "Old", "input": [OLD, HI]},
    "/v1/messages": {"model": "a", "system": [{"type": "text", "text": "Old"}], "messages": [HI], "max_tokens": 9},
    "/v1beta/models/a:generateContent?alt=sse": {
        "system_instruction": {"parts": [{"text": "Old"}]},
        "generation_config": {"max_output_tokens": 9},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
    },
    "/model/a/converse": {"system": [{"text": "Old"}], "messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
    "/model/a/invoke": {"anthropic_version": "v", "messages": [HI], "max_tokens": 9},
    "/api/chat": {"model": "a", "messages": [OLD, HI]},
    "/api/generate": {"model": "a", "system": "Old", "prompt": "Hi"},
    "/v2/chat": {"model": "a", "messages": [OLD, HI]},
    "/v1/chat": {"model": "a", "preamble": "Old", "message": "Hi"},
}


def request(target, body, host="model.test"):
    return Request("POST", "https", host, 443, target, (), json.dumps(body).encode())


@pytest.mark.parametrize("target", CALLS)
def test_each_dialect_is_read_back_with_the_changes_and_nothing_else(target):
    settings = {"temperature": 0.25, "max_tokens": 77}
    before = request(target, CALLS[target])
    after = steered(before, Steering(system="New", model="b:1", settings=settings))
    old, new = (decode(Step("", Kind.LLM, "", 0, each)).prompt for each in (before, after))
    assert (new.system, new.model, new.settings, new.messages) == ("New", "b:1", settings, old.messages)
    assert b"Old" not in after.body and b": 9" not in after.body and after.query == before.query


def test_no_change_keeps_the_bytes_and_an_embedding_keeps_its_model():
    chat, embedding = request("/v1/responses", {"input": "é"}), request("/v1/embeddings", {"model": "e", "input": "x"})
    assert steered(chat, Steering()) is chat
    assert steered(embedding, Steering(model="b")) is embedding


def test_fields_are_set_and_taken_out_and_a_null_of_the_agents_stays():
    before = request("/v1/chat/completions", {"messages": [HI], "seed": 1, "user": "u", "n": None}, "api.openai.com")
    after = steered(before, Steering(settings={"seed": None, "max_tokens": 5}, body={"user": None, "store": False}))
    assert json.loads(after.body) == {"messages": [HI], "n": None, "max_completion_tokens": 5, "store": False}


@pytest.mark.parametrize(
    ("target", "steering"),
    [("/v1/messages", Steering(settings={"seed": 1})), ("/v1/completions", Steering(system="x"))],
)
def test_a_change_with_no_place_is_refused_and_not_dropped(target, steering):
    with pytest.raises(ValueError, match="dialect"):
        steered(request(target, {"prompt": "Hi"}), steering)
