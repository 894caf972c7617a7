"""An agent that searches help pages and keeps notes, both in a local vector store.

python agent.py MESSAGE...
"""

import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

from library import FOLDER, embed, point
from openai import OpenAI
from qdrant_client import QdrantClient

import playhead

client = QdrantClient(path=FOLDER, force_disable_check_same_thread=True)
store = playhead.wrap(client, ["query_points", "upsert"], name="library", mutates=["upsert"])


def search(text: str) -> str:
    """Searches the help pages."""
    return "\n".join(hit.payload["text"] for hit in store.query_points("pages", embed(text), limit=1).points)


def remember(text: str) -> str:
    """Keeps a note about the customer."""
    store.upsert("notes", [point(str(uuid.uuid4()), text)])
    return "Noted."


TOOLS = {"search": search, "remember": remember}
PARAMETERS = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
OFFERED = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS}}
    for name, tool in TOOLS.items()
]


def use_tool(call) -> dict:
    result = TOOLS[call.function.name](**json.loads(call.function.arguments))
    return {"role": "tool", "tool_call_id": call.id, "content": result}


def answer(model: OpenAI, history: list[dict], question: str) -> None:
    notes = [hit.payload["text"] for hit in store.query_points("notes", embed(question), limit=3).points]
    system = {"role": "system", "content": f"Answer from the help pages. Your notes: {notes}"}
    history.append({"role": "user", "content": question})
    while True:
        with model.chat.completions.stream(model="gpt-4o-mini", messages=[system, *history], tools=OFFERED) as events:
            for event in events:
                if event.type == "content.delta":
                    print(event.delta, end="", flush=True)
            reply = events.get_final_completion().choices[0].message
        history.append(reply.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        if not reply.tool_calls:
            print()
            return
        with ThreadPoolExecutor() as pool:
            history += pool.map(use_tool, reply.tool_calls)


if __name__ == "__main__":
    model, history = OpenAI(), []
    for message in sys.argv[1:]:
        answer(model, history, message)
    client.close()
