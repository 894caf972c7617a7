"""Agents written with the providers' own SDKs, and with no knowledge of Playhead."""

import asyncio
import json
import os
import subprocess

import pytest

from tests.harness.playhead import DIVERGED

SCHEMA = {"type": "object", "properties": {"symbol": {"type": "string"}, "shares": {"type": "integer"}}}
OPENAI_TOOLS = [{"type": "function", "function": {"name": "place_order", "parameters": SCHEMA}}]
ANTHROPIC_TOOLS = [{"name": "place_order", "input_schema": SCHEMA}]


def asking(prompt, **more):
    return {"model": "stand-in", "max_tokens": 64, "messages": [{"role": "user", "content": prompt}], **more}


def use_openai():
    import openai

    create = openai.OpenAI().chat.completions.create
    print("openai retried:", create(**asking("are you busy?")).choices[0].message.content)
    print("openai stream:", [chunk.choices[0].delta.content for chunk in create(**asking("hello", stream=True))])

    request = asking("sell 1000", tools=OPENAI_TOOLS)
    message = create(**request).choices[0].message
    call = message.tool_calls[0]
    print("openai tool:", call.id, call.function.name, call.function.arguments)
    request["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": "filled"}]
    print("openai result:", create(**request).choices[0].message.content)

    async def concurrently():
        async with openai.AsyncOpenAI() as client:
            create = client.chat.completions.create
            whole, chunks = await asyncio.gather(
                create(**asking("one")), create(**asking("two", tools=OPENAI_TOOLS, stream=True))
            )
            print("openai async:", whole.choices[0].message.content)
            print("openai async stream:", [chunk.choices[0].delta.tool_calls async for chunk in chunks])

    asyncio.run(concurrently())


def use_anthropic():
    import anthropic

    messages = anthropic.Anthropic().messages
    print("anthropic retried:", messages.create(**asking("still busy?")).content[0].text)
    with messages.stream(**asking("hello")) as events:
        print("anthropic stream:", list(events.text_stream))

    request = asking("sell 1000", tools=ANTHROPIC_TOOLS)
    call = messages.create(**request).content[0]
    print("anthropic tool:", call.id, call.name, call.input)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "filled"}
    request["messages"] += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    print("anthropic result:", messages.create(**request).content[0].text)

    async def concurrently():
        async with anthropic.AsyncAnthropic() as client:
            print("anthropic async:", (await client.messages.create(**asking("one"))).content[0].text)
            async with client.messages.stream(**asking("two", tools=ANTHROPIC_TOOLS)) as events:
                print("anthropic async stream:", (await events.get_final_message()).content[0].input)

    asyncio.run(concurrently())


def use_everything(url):
    use_openai()
    use_anthropic()
    subprocess.run(["curl", "--silent", "--show-error", "--fail", f"{url}/quote"], check=True)


@pytest.fixture
def without_credentials(playhead, provider):
    def forget():
        for name in provider.credentials:
            del playhead.env[name]

    return forget


def test_both_sdks_and_a_curl_child_replay_offline_and_without_keys(playhead, origin, without_credentials):
    recorded = playhead.record(use_everything, origin.url)
    without_credentials()
    replayed = playhead.replay(use_everything, origin.url)

    assert replayed.stdout == recorded.stdout
    assert len(recorded.lines) == 13
    assert json.loads(recorded.lines[-1])["path"] == "/quote"

    steps = playhead.steps()
    assert len(steps) == len(origin.requests) == 15
    paths = [step["input"]["url"].removeprefix(origin.url) for step in steps]
    assert paths == ["/v1/chat/completions"] * 7 + ["/v1/messages"] * 7 + ["/quote"]
    assert [step["output"]["status"] for step in steps] == [429, *[200] * 6, 429, *[200] * 7]
    assert [step["error"] for step in steps] == [None] * 15


def trade(order):
    import openai

    attempts = []
    client = openai.OpenAI(http_client=openai.DefaultHttpxClient(event_hooks={"request": [attempts.append]}))
    try:
        print(client.chat.completions.create(**asking(order)).choices[0].message.content)
    except openai.APIStatusError as error:
        print(json.dumps({"status": error.status_code, "message": error.message, "attempts": len(attempts)}))


def test_selling_9000_is_not_answered_with_the_reply_to_selling_1000(playhead, provider):
    playhead.record(trade, "sell 1000")
    replayed = playhead.replay(trade, "sell 9000", code=DIVERGED)

    error = json.loads(replayed.stdout)
    assert (error["status"], error["attempts"]) == (422, 1)
    for explanation in (replayed.stderr, error["message"]):
        assert "sell 1000" in explanation
        assert "sell 9000" in explanation
        assert "messages[0].content" in explanation


def test_the_stand_in_never_gives_the_same_answer_twice(playhead, provider):
    def agent():
        import httpx

        url, key = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", os.environ["OPENAI_API_KEY"]
        for _ in range(2):
            reply = httpx.post(url, json=asking("hello"), headers={"Authorization": f"Bearer {key}"})
            print(reply.json()["choices"][0]["message"]["content"])

    first, second = playhead.direct(agent).lines
    assert first != second
