"""What Playhead knows of a provider comes from that provider's file alone."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

import playhead_proxy
from playhead_proxy import wire
from playhead_proxy.model import Kind
from playhead_proxy.wire.hosted import hosted_tools, stored_conversation
from tests.unit.wire.dialects.exchanges import request, step

ACME = """
from playhead_proxy.wire.llm import Prompt, Turn
from playhead_proxy.wire.providers import Dialect, Provider, Route


def _prompt(body):
    return Prompt(body["model"].text, body["persona"].text, (Turn("user", body["question"].text),))


def _read(draft, events):
    for event in events:
        draft.text.append(event["said"].text)
        draft.note(finish_reason=event["why"])


_ASK = Dialect("acme-ask", _prompt, _read, lambda body, text, role: {"persona": text}, {"temperature": "heat"})
ACME = Provider(
    name="acme",
    domains=("acme.test",),
    routes=(Route(_ASK, "/ask", ["question"]),),
    normal_endings=("satisfied",),
    system_fields=("persona",),
    hosted_fields={"butler": "a stored agent"},
)
"""


@pytest.fixture
def with_acme(tmp_path, monkeypatch):
    """Imports modules from a copy of the package that has one more file, and no other change."""
    shutil.copytree(Path(wire.__file__).parent, tmp_path / "wire")
    (tmp_path / "wire/providers/acme.py").write_text(ACME)
    monkeypatch.setattr(playhead_proxy, "__path__", [str(tmp_path), *playhead_proxy.__path__])
    monkeypatch.delattr(playhead_proxy, "wire")

    def take_out():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(wire.__name__)}

    real = take_out()
    yield lambda name: import_module(f"{wire.__name__}.{name}")
    take_out()
    sys.modules.update(real)


def test_one_new_file_adds_a_provider(with_acme):
    decoding, steering = with_acme("decoding"), with_acme("steering")
    body = {"model": "a1", "persona": "Be kind.", "question": "Why?", "heat": 0.5, "butler": "james"}
    sent = step("https://api.acme.test/ask", body, {"said": "Because.", "why": "SATISFIED"})
    assert (sent.kind, decoding.kind_of(sent.input)) == (Kind.HTTP, Kind.LLM)

    call = decoding.decode(sent)
    assert (call.provider, call.dialect, call.answer.text) == ("acme", "acme-ask", "Because.")
    assert (call.prompt.system, call.prompt.settings) == ("Be kind.", {"temperature": 0.5})
    assert not with_acme("finish_reasons").is_abnormal(call.answer.finish_reason)
    assert with_acme("hosted").hosted_tools(sent) == ["a stored agent (butler)"]
    assert with_acme("aspects").set_aside({"body": dict(body)}, ["system"]) == {("body", "persona"): "Be kind."}
    changed = steering.steered(sent.input, steering.Steering(system="Be brief.", settings={"temperature": 0}))
    assert json.loads(changed.body) == body | {"persona": "Be brief.", "heat": 0}


def chat(**fields):
    return "/v1/chat/completions", {"model": "m", "messages": [], **fields}


CONNECTORS = [{"id": "web-search"}]
HOSTED = {
    "Cohere's connectors": ("https://api.cohere.com/v1/chat", {"message": "Hi", "connectors": CONNECTORS}),
    "Cohere's connectors through a gateway": chat(connectors=CONNECTORS),
    "xAI's search with its defaults": chat(search_parameters={}),
    "xAI's search tool": ("https://api.x.ai/v1/responses", {"input": "Hi", "tools": [{"type": "x_search"}]}),
    "Portkey's prompt": ("https://api.portkey.ai/v1/prompts/pp-1/completions", {"variables": {}}),
    "LiteLLM's prompt": chat(prompt_id="clerk"),
    "LiteLLM's vector store": chat(tools=[{"type": "file_search", "vector_store_ids": ["v"]}]),
    **{
        f"LiteLLM's {model}": chat(model=model)
        for model in (
            "azure_ai/agents/asst_1",
            "bedrock/agent/AGENT1/ALIAS1",
            "bedrock/agentcore/arn:aws:bedrock-agentcore:us-west-2:1:runtime/clerk",
            "vertex_ai/agent_engine/projects/1/locations/l/reasoningEngines/2",
            "langgraph/clerk",
            "a2a/clerk",
        )
    },
}


@pytest.mark.parametrize("name", HOSTED)
def test_a_call_that_can_make_the_provider_act_is_known(name):
    assert hosted_tools(step(*HOSTED[name]))


@pytest.mark.parametrize("model", ["bedrock/anthropic.claude-v2", "agentica-org/deepcoder", "acme/agent-7b"])
def test_an_ordinary_model_is_not_taken_for_an_agent(model):
    assert hosted_tools(step(*chat(model=model))) == []


def test_cohere_adds_each_call_to_a_named_conversation():
    assert stored_conversation(request("/v1/chat", {"message": "Hi", "conversation_id": "c"})) == "conversation_id"
