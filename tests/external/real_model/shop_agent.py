"""Answers one question from a retrieved passage."""

import sys
from pathlib import Path

import openai

import playhead


@playhead.boundary(kind="retrieval")
def search(query):
    return Path("passage.txt").read_text()


QUESTION = "When does the shop close?"
messages = [
    {"role": "system", "content": "You are an imaginative storyteller."},
    {"role": "user", "content": f"{search(QUESTION)}\n\n{QUESTION}"},
]
with openai.OpenAI(base_url=f"{sys.argv[1]}/v1", api_key="unused") as client:
    print(client.chat.completions.create(model="smollm2", max_tokens=20, messages=messages).choices[0].message.content)
