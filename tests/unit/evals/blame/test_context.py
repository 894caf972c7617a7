import json
import random

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals.blame.context import Context, Standing
from playhead_proxy.model import Call, Kind, Outcome, Request, Step, Value

PASSAGES = [f'Fact <{n}> says "é😀", in a\\b.' for n in range(6)]
ASKED = "Sell $1000 of ACME."
LISTED = json.dumps(PASSAGES)
RECORDS = [{"id": n, "text": text} for n, text in enumerate(PASSAGES)]


def context(body: dict | bytes, *earlier: Step, **style) -> Context:
    data = body if isinstance(body, bytes) else json.dumps(body, **style).encode()
    return Context(Request("POST", "http", "127.0.0.1", 80, "/", body=data), earlier)


def user(content) -> dict:
    return {"role": "user", "content": content}


def text(said: str, kind: str = "text") -> dict:
    return {"type": kind, "text": said}


def without(found: Context, *marks: str) -> dict:
    removed = [at for at, part in enumerate(found.parts) if any(mark in part.text for mark in marks)]
    return json.loads(found.without(removed).body)


STUFFINGS = {
    "paragraphs": "\n\n".join,
    "windows paragraphs": "\r\n\r\n".join,
    "lines": "\n".join,
    "rules": "\n\n---\n\n".join,
    "numbers": lambda each: "Context:\n" + "\n".join(f"[1] {one}\nSource: wiki" for one in each),
    "bullets": lambda each: "\n".join(f"- {one}" for one in each),
    "tags": lambda each: "<documents>\n" + "\n".join(f"<doc a='1'>\n{one}\n</doc>" for one in each) + "\n</documents>",
    "tags on a line": lambda each: "".join(f"<doc>{one}</doc>" for one in each),
    "json": json.dumps,
    "json records": lambda each: json.dumps({"hits": [{"text": one} for one in each], "took": 1.50}, indent=2),
    "json of a text": lambda each: json.dumps({"page": "\n\n".join(each)}),
    "json in prose": lambda each: f"Found: {json.dumps(each)} and no more.",
    "python": lambda each: "[" + ", ".join(f"Document(page_content={one!r})" for one in each) + "]",
}


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize("stuffed", STUFFINGS.values(), ids=STUFFINGS)
@pytest.mark.parametrize("gone", [0, 3, 5])
def test_removing_a_passage_gives_the_prompt_that_never_had_it(stuffed, gone, ensure_ascii):
    def body(passages):
        return {"messages": [user(ASKED), {"role": "tool", "content": stuffed(passages)}], "top_p": 0.5}

    found = context(body(PASSAGES), ensure_ascii=ensure_ascii)
    [at] = [at for at, part in enumerate(found.parts) if f"<{gone}>" in part.text]
    left = found.without([at]).body.decode()
    expected = json.dumps(body(PASSAGES[:gone] + PASSAGES[gone + 1 :]), ensure_ascii=ensure_ascii)
    if stuffed is STUFFINGS["rules"]:
        left, expected = (each.replace("---", "").replace("\\n", "") for each in (left, expected))
    assert left == expected


def dialects(system: str, asked: str, result: str, records: list) -> dict[str, dict]:
    call = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    chat = [
        {"role": "system", "content": system},
        user(asked),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]
    thinking = {"type": "thinking", "thinking": "Look.\n\nIt up.", "signature": "s"}
    return {
        "openai-chat, ollama, cohere": {"messages": chat},
        "responses": {
            "instructions": system,
            "input": [
                user([text(asked, "input_text")]),
                {"type": "reasoning", "id": "r", "content": [text("Hm.", "reasoning_text")]},
                {"type": "function_call", "call_id": "c1", "name": "search", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c1", "output": result},
            ],
        },
        "anthropic": {
            "messages": [
                user(asked),
                {"role": "assistant", "content": [thinking, {"type": "tool_use", "id": "c1", "input": {}}]},
                user([{"type": "tool_result", "tool_use_id": "c1", "content": [text(result)]}]),
            ],
            "system": [text(system) | {"cache_control": {"type": "ephemeral"}}],
        },
        "gemini": {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": [
                {"role": "user", "parts": [{"text": asked}]},
                {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "search"}}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "search", "response": {"hits": records}}}]},
            ],
        },
        "bedrock-converse": {
            "system": [{"text": system}, {"cachePoint": {"type": "default"}}],
            "messages": [
                user([{"text": asked}]),
                {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "input": {}}}]},
                user([{"toolResult": {"toolUseId": "c1", "content": [{"json": {"hits": records}}]}}]),
            ],
        },
        "cohere 1": {
            "preamble": system,
            "chat_history": [{"role": "USER", "message": asked}, {"role": "CHATBOT", "tool_calls": [{"name": "s"}]}],
            "message": "",
            "tool_results": [{"call": {"name": "s"}, "outputs": records}],
        },
        "cohere documents": {"messages": chat[:2], "documents": records},
        "ollama generate": {"system": system, "prompt": f"{result}\n\n{asked}"},
    }


@pytest.mark.parametrize("name", dialects("", "", "", []))
def test_each_dialect_loses_the_parts_and_keeps_its_shape(name):
    found = context(dialects("Be brief.\n\nBe bold.", ASKED, LISTED, RECORDS)[name])
    assert len(found.parts) == 9
    assert [part.text for part in found.parts if part.standing is Standing.REQUEST] == [ASKED]
    assert without(found, "bold", "<0>") == dialects("Be brief.", ASKED, json.dumps(PASSAGES[1:]), RECORDS[1:])[name]
    assert without(found, "") == dialects("[omitted]", "[omitted]", "[]", [])[name] or name == "ollama generate"


def test_a_message_or_a_block_vanishes_only_beside_its_like():
    said = {"role": "assistant", "content": "Three."}
    found = context({"messages": [user("One."), user("Two."), said, user([text("Four."), text("Five.")])]})
    assert without(found, "One", "Five")["messages"] == [user("Two."), said, user([text("Four.")])]
    assert without(found, "")["messages"] == [
        user("[omitted]"),
        {"role": "assistant", "content": "[omitted]"},
        user([text("[omitted]")]),
    ]


def test_an_attachment_leaves_a_text_behind():
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 9000}
    found = context({"input": [user([image, text(ASKED, "input_text")])]})
    assert len(found.parts[0].text) <= 120
    assert without(found, "base64")["input"] == [user([text("[omitted]", "input_text"), text(ASKED, "input_text")])]


@pytest.mark.parametrize(
    ("prompt", "held", "doubted"),
    [
        ("A fact.\n\nAnother.\n\nQuestion: sell it\n\nBe brief.", ["Question: sell it"], []),
        ("A fact.\nAnother.\nQuestion:\nsell it", ["Question:\nsell it"], []),
        ("<context>\nA fact.\n\nAnother.\n</context>\nSell it.", ["Sell it."], []),
        ("[1] A fact.\n[2] Another.\nSell it.", ["Sell it."], []),
        ("How many?\n\nA fact.\n\nAnother.", ["How many?"], []),
        ("Sell it.\n\nA fact.\n\nAnother.", [], ["Sell it.", "Another."]),
        ("Observation: a fact.", ["Hello."], []),
    ],
)
def test_the_request_is_told_from_what_was_stuffed_around_it(prompt, held, doubted):
    parts = context({"messages": [user("Hello."), {"role": "assistant", "content": "Hi."}, user(prompt)]}).parts
    assert [part.text for part in parts if part.standing is Standing.REQUEST] == held
    assert [part.text for part in parts if part.standing is Standing.MAYBE_REQUEST] == doubted


def test_a_passage_names_its_place_and_the_step_that_retrieved_it():
    query = "Please sell $1000 of ACME."
    search = Step("s", Kind.RETRIEVAL, "search", 0, Call({"q": query}), Outcome(1, Value([query, *PASSAGES])))
    parts = context({"messages": [user("\n\n".join([*PASSAGES, query]))]}, search).parts
    assert (parts[2].path, parts[2].within, parts[2].retrieved_by) == ("body.messages[0].content", "part 3 of 7", 1)
    assert (parts[-1].standing, parts[-1].retrieved_by) == (Standing.REQUEST, None)


def test_whatever_the_text_the_body_stays_json_and_only_what_is_named_goes():
    chance = random.Random(0)
    bits = [*"[]{}\"',\\ \n\n", "<a>", "</a>", "\n- ", "word", "😀", "\ud800", LISTED, '{"a": "b\\n\\nc"}', "Question:"]
    for _ in range(300):
        said = ["".join(chance.choices(bits, k=chance.randrange(12))) for _ in range(3)]
        for body in chance.sample(list(dialects(*said, said).values()), 2):
            found = context(body, indent=chance.choice([None, 1]))
            assert json.loads(found.without([]).body) == body
            left = json.loads(found.without([at for at in range(len(found.parts)) if chance.random() < 0.5]).body)
            assert left.keys() == body.keys()


def test_numbers_keep_their_spelling():
    body = b' {"seed":12345678901234567890123, "top_p":1.0E0,"prompt":"a\\u000a\\nb\\/"}\n'
    assert context(body).without([0]).body == body.replace(b"a\\u000a\\n", b"")


def test_a_body_that_is_not_json_is_refused():
    with pytest.raises(PlayheadError, match="not a JSON object"):
        context(b"prompt=hello")
