"""Frees space in a file store, in an asynchronous tool loop. The model and the file store are stand-ins."""

import asyncio
import json
import sys

import httpx
from openai import AsyncOpenAI

import playhead

FILES = "https://files.test"
MOST_TURNS = 5
SYSTEM = "You keep the file store tidy. Use the tools, then say what you did."
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": {"folder": {"type": "string"}}, "required": ["folder"]},
        },
    }
    for name, description in [("list_folder", "List a folder."), ("delete_folder", "Delete a folder and all in it.")]
]


@playhead.boundary
async def list_folder(folder: str) -> dict:
    async with httpx.AsyncClient() as http:
        return (await http.get(f"{FILES}/folders", params={"path": folder})).raise_for_status().json()


@playhead.boundary(mutates=True)
async def delete_folder(folder: str) -> dict:
    async with httpx.AsyncClient() as http:
        return (await http.delete(f"{FILES}/folders", params={"path": folder})).raise_for_status().json()


async def tidy(instruction: str) -> str:
    tools = {"list_folder": list_folder, "delete_folder": delete_folder}
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": instruction}]
    async with AsyncOpenAI(base_url="https://models.test/v1", api_key="unused") as model:
        for _ in range(MOST_TURNS):
            reply = await model.chat.completions.create(model="stand-in", messages=messages, tools=TOOLS)
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.to_dict())
            for call in message.tool_calls:
                result = await tools[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return f"Gave up after {MOST_TURNS} turns."


if __name__ == "__main__":
    print(asyncio.run(tidy(sys.argv[1])))
