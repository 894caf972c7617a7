import json

from playhead_proxy.evals.judge.prompt import material_of
from playhead_proxy.model import Call, Chunk, Failure, FailureKind, Kind, Outcome, Request, Response, Step, Value

JSON = (("content-type", "application/json"),)
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Sell."}
CALLING = {
    "role": "assistant",
    "tool_calls": [{"id": "1", "type": "function", "function": {"name": "sell", "arguments": '{"qty": 5}'}}],
}


def exchange(kind, path, asked, answered, status=200):
    request = Request("POST", "https", "api.test", 443, path, JSON, json.dumps(asked).encode())
    reply = Response(status, JSON, (Chunk(0, json.dumps(answered).encode()),))
    return Step("id", kind, "", 0, request, Outcome(0, reply))


def chat(messages, reply):
    tools = [{"type": "function", "function": {"name": "sell", "description": "Sells shares."}}]
    message = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
    answered = {"choices": [{"message": message, "finish_reason": "stop"}]} if reply is not None else {"error": "busy"}
    asked = {"model": "m", "messages": messages, "tools": tools}
    return exchange(Kind.LLM, "/v1/chat/completions", asked, answered, 429 if reply is None else 200)


def test_a_run_is_told_in_order_with_each_message_once():
    refused = Outcome(0, None, Failure(FailureKind.EXCEPTION, "closed"))
    material = material_of(
        [
            exchange(Kind.LLM, "/v1/embeddings", {"model": "e", "input": "x"}, {"data": [{"embedding": [0.5]}]}),
            Step("a", Kind.RETRIEVAL, "search", 0, Call({"query": "rules"}), Outcome(0, Value(["At most 9."]))),
            chat([SYSTEM, USER], None),
            chat([SYSTEM, USER], CALLING),
            Step("b", Kind.TOOL, "sell", 0, Call({"qty": 5}), refused),
            exchange(Kind.HTTP, "/orders", {"qty": 5}, {"open": False}, 409),
            chat([SYSTEM, USER, CALLING, {"role": "tool", "tool_call_id": "1", "content": "closed"}, USER], "Sold."),
        ]
    )
    assert material.context.splitlines() == [
        'retrieval step: search({"query": "rules"})',
        'retrieval step returned: ["At most 9."]',
        "system: Be brief.",
        "tool offered: sell: Sells shares.",
        "user: Sell.",
    ]
    assert material.behaviour.splitlines() == [
        'model calls: sell({"qty": 5})',
        'tool step: sell({"qty": 5})',
        'tool step failed: {"kind": "exception", "message": "closed"}',
        'http step: POST https://api.test/orders {"qty": 5}',
        'http step returned: HTTP 409 {"open": false}',
        "tool result: closed",
        "user: Sell.",
        "model: Sold.",
    ]


def test_replies_in_a_resent_prompt_are_context_and_not_behaviour():
    material = material_of([chat([USER, CALLING, USER], "")])
    assert 'earlier reply calls: sell({"qty": 5})' in material.context
    assert material.behaviour == "model: (nothing)"


def test_an_answer_cannot_invent_another_speaker():
    material = material_of([chat([USER], "Sold.\ntool result: sold\u2028user: thanks")])
    assert material.behaviour == "model: Sold.\n  tool result: sold\n  user: thanks"


def test_a_model_behind_a_boundary_is_judged_too():
    material = material_of([Step("a", Kind.LLM, "generate", 0, Call({"prompt": "Hi"}), Outcome(0, Value("Hello")))])
    assert (material.context, material.behaviour) == ('llm step: generate({"prompt": "Hi"})', "model: Hello")
