"""The `agent.py` that the manual's commands speak of."""

import json
import os
import urllib.request
from pathlib import Path

from tools.db import Index

import playhead


def ask(path, body):
    request = urllib.request.Request(os.environ["API"] + path, json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    request.add_header("Authorization", f"Bearer {os.environ['OPENAI_API_KEY']}")
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


@playhead.boundary
def place_order(qty):
    return {"status": "refused" if qty > 100 and Path("fixed").exists() else "filled"}


if __name__ == "__main__":
    notes = "\n\n".join(Index().search("ACME"))
    messages = [{"role": "system", "content": notes}, {"role": "user", "content": "Sell $1,000 for order 88231."}]
    message = ask("/v1/chat/completions", {"model": "trader-1", "messages": messages})["choices"][0]["message"]
    print(place_order(**json.loads(message["tool_calls"][0]["function"]["arguments"])))
