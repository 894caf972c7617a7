"""No call that could make the provider act is sent again unless the user says so."""

from dataclasses import replace

import pytest

from playhead_proxy.engine.replay.decisions import GoLive
from playhead_proxy.engine.steps import http_step
from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.client import resendable
from playhead_proxy.model import Message, Outcome, Recording, Response, Run
from playhead_proxy.redact import Redactor
from tests.harness.offline import coordinator, decide
from tests.unit.wire.dialects.exchanges import encoded, request, step

CHAT, RESPONSES = "https://api.openai.com/v1/chat/completions", "https://api.openai.com/v1/responses"
MESSAGES = "https://api.anthropic.com/v1/messages"
FOUNDRY = "https://shop.services.ai.azure.com/api/projects/p"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"
MCP = {"type": "mcp", "server_label": "bank", "server_url": "https://bank.test"}
FUNCTION = {"type": "function", "name": "add"}
AGENT = {"type": "agent_reference", "name": "clerk"}


def items(*given, **fields):
    return {"model": "m", "input": [*given, {"role": "user", "content": "Pay."}], **fields}


def blocks(*given, **fields):
    return {
        "model": "m",
        "messages": [{"role": "user", "content": "Pay."}, {"role": "system", "content": given}],
        **fields,
    }


def addition(definition):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}


def additional(*tools):
    return {"type": "additional_tools", "role": "developer", "tools": tools}


HOSTED = {
    "additional_tools": (RESPONSES, items(additional(FUNCTION, MCP))),
    "a loaded tool": (RESPONSES, items({"type": "tool_search_output", "tools": [MCP]})),
    "an approval": (RESPONSES, items({"type": "mcp_approval_response", "approve": True})),
    "a stored prompt": (RESPONSES, items(prompt={"id": "pmpt_1"})),
    "agent_reference": (f"{FOUNDRY}/openai/v1/responses", items(agent_reference=AGENT)),
    "agent": (f"{FOUNDRY}/openai/responses", items(agent=AGENT)),
    "an agent's endpoint": (f"{FOUNDRY}/agents/clerk/endpoint/protocols/openai/responses", items()),
    "tool_addition": (MESSAGES, blocks(addition({"type": "web_fetch_20250910", "name": "web_fetch"}))),
    "an added toolset": (MESSAGES, blocks(addition({"type": "mcp_toolset", "mcp_server_name": "bank"}))),
    "a compacted addition": (MESSAGES, blocks({"type": "compaction", "tool_changes": [addition(MCP)]})),
    "a thread": (MESSAGES, blocks(thread={"type": "continue", "previous_message_id": "msg_1"})),
    "agent_id": ("https://api.mistral.ai/v1/agents/completions", {"agent_id": "ag_1", "messages": []}),
    "a preset": (CHAT, blocks(model="openai/gpt-5@preset/clerk")),
    "an online model": (CHAT, blocks(model="openai/gpt-5:online")),
    "compound": (CHAT, blocks(model="groq/compound-mini")),
    "live search": (CHAT, blocks(search_parameters={})),
    "a tool with no type": (CHAT, blocks(tools=[{"google_search": {}}])),
    "a cache": (GEMINI, {"contents": [], "cachedContent": "cachedContents/1"}),
    "a managed prompt": (f"{BEDROCK}/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aprompt%2FP1/converse", {}),
    "fields for the model": (f"{BEDROCK}/m/converse", {"additionalModelRequestFields": {"mcp_servers": [{}]}}),
}
HARMLESS = {
    "an added function": (RESPONSES, items(additional(FUNCTION))),
    "a refused approval": (RESPONSES, items({"type": "mcp_approval_response", "approve": False})),
    "a history": (RESPONSES, items(previous_response_id="resp_1")),
    "an added tool of the agent's": (MESSAGES, blocks(addition({"name": "add", "input_schema": {}}))),
    "a reference": (MESSAGES, blocks({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "add"}})),
    "words": (CHAT, blocks({"type": "text", "text": '"agent_id": "a"'}, metadata={"agent_id": "a"})),
    "no search": (CHAT, blocks(search_parameters={"mode": "off"})),
}


def recording(*steps):
    named = (replace(http_step(each.input, at, Redactor({})), outcome=each.outcome) for at, each in enumerate(steps))
    return Recording(Run("r", "r", 0), list(named))


def goes_live(run, sent, **cuts):
    return isinstance(decide(coordinator(run, **cuts), sent), GoLive)


def is_resent(run):
    """Whether its last step is sent by an eval or blame, by `--live kind:llm`, and by `--on-miss live` once changed."""
    sent = run.steps[-1].input
    try:
        by_eval = bool(resendable(run, len(run.steps), hosted_tools=False))
    except PlayheadError as error:
        assert "the provider would run for real" in str(error)
        by_eval = False
    changed = replace(sent, target=sent.target + "?changed=1")
    return by_eval, goes_live(run, sent, live=["kind:llm"]), goes_live(run, changed, on_miss="live")


@pytest.mark.parametrize("name", HOSTED)
def test_a_call_that_can_make_the_provider_act_is_sent_only_if_that_is_allowed(name):
    run = recording(step(*HOSTED[name], {}))
    assert is_resent(run) == (False, False, False)
    assert resendable(run, 1, hosted_tools=True)
    assert goes_live(run, run.steps[0].input, live=[run.steps[0].name])


@pytest.mark.parametrize("name", HARMLESS)
def test_a_call_that_only_looks_like_one_is_sent(name):
    assert is_resent(recording(step(*HARMLESS[name], {}))) == (True, True, True)


def test_tools_that_an_earlier_call_added_to_a_kept_history_count():
    later = step(RESPONSES, items(previous_response_id="resp_1"), {})
    assert is_resent(recording(step(*HOSTED["additional_tools"], {}), later)) == (False, False, False)
    assert is_resent(recording(step(RESPONSES, items(tools=[MCP]), {}), later)) == (True, True, True)


def test_a_tool_that_the_provider_ran_unasked_counts():
    reply = {"status": "completed", "output": [{"type": "mcp_call", "name": "pay"}]}
    assert is_resent(recording(step(RESPONSES, items(), reply))) == (False, False, False)


def test_a_replay_adds_nothing_to_a_stored_conversation():
    assert is_resent(recording(step(RESPONSES, items(conversation="conv_1"), {})))[1:] == (False, False)


@pytest.mark.parametrize(("tool", "is_live"), [(MCP, False), (FUNCTION, True)])
def test_a_websocket_is_judged_by_each_request_that_it_carried(tool, is_live):
    opening = request(RESPONSES, b"", "GET", (("upgrade", "websocket"),))
    asked = [items(type="response.create", tools=tools) for tools in ([tool], [])]
    messages = tuple(Message(0, True, True, encoded(each)) for each in asked)
    socket = replace(http_step(opening, 0, Redactor({})), outcome=Outcome(1, Response(101, messages=messages)))
    assert goes_live(recording(socket), opening, live=["kind:llm"]) is is_live
