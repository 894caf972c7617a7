"""Asks one model the same question through every client and style, and prints a line for each answer."""

import asyncio
import json
import subprocess
import sys

import anthropic
import openai

ORIGIN, TOPIC = sys.argv[1:]
QUESTION = {
    "model": "smollm2",
    "max_tokens": 16,
    "messages": [{"role": "user", "content": f"Write the first line of a story about {TOPIC}."}],
}
OPENAI = {"base_url": f"{ORIGIN}/v1", "api_key": "unused"}
ANTHROPIC = {"base_url": ORIGIN, "api_key": "unused"}


def pieces(chunks):
    return [choice.delta.content for chunk in chunks for choice in chunk.choices if choice.delta.content]


def ask_in_turn():
    with openai.OpenAI(**OPENAI) as client:
        yield "openai", client.chat.completions.create(**QUESTION).choices[0].message.content
        yield "openai stream", pieces(client.chat.completions.create(**QUESTION, stream=True))
    with anthropic.Anthropic(**ANTHROPIC) as client:
        yield "anthropic", "".join(block.text for block in client.messages.create(**QUESTION).content)
        with client.messages.stream(**QUESTION) as stream:
            yield "anthropic stream", list(stream.text_stream)
    curl = ["curl", "-sS", "--fail", "-H", "Content-Type: application/json", "-d", json.dumps(QUESTION)]
    reply = subprocess.check_output([*curl, f"{ORIGIN}/v1/chat/completions"])
    yield "curl", json.loads(reply)["choices"][0]["message"]["content"]


async def ask_openai():
    async with openai.AsyncOpenAI(**OPENAI) as client:
        whole = await client.chat.completions.create(**QUESTION)
        chunks = [chunk async for chunk in await client.chat.completions.create(**QUESTION, stream=True)]
    return {"openai async": whole.choices[0].message.content, "openai async stream": pieces(chunks)}


async def ask_anthropic():
    async with anthropic.AsyncAnthropic(**ANTHROPIC) as client:
        whole = await client.messages.create(**QUESTION)
        async with client.messages.stream(**QUESTION) as stream:
            texts = [text async for text in stream.text_stream]
    return {"anthropic async": "".join(block.text for block in whole.content), "anthropic async stream": texts}


async def ask_at_once():
    first, second = await asyncio.gather(ask_openai(), ask_anthropic())
    return first | second


for style, answer in (dict(ask_in_turn()) | asyncio.run(ask_at_once())).items():
    print(json.dumps([style, answer]))
