"""A support agent as a team would deploy it: a web service that asks a model, calls a tool and asks again."""

import secrets

from fastapi import FastAPI
from openai import AsyncOpenAI
from pydantic import BaseModel

import playhead
from playhead.asgi import PlayheadMiddleware

TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]

app = FastAPI()
app.add_middleware(PlayheadMiddleware, labels={"env": "staging"})
client = AsyncOpenAI()


class Turn(BaseModel):
    history: list[str]


@playhead.boundary(kind="tool", mutates=True)
async def refund(arguments: str) -> str:
    print("refunding for real", flush=True)
    return f"receipt {secrets.token_hex(4)}"


@app.post("/chat")
async def chat(turn: Turn) -> dict[str, str]:
    messages = [{"role": "user", "content": text} for text in turn.history]
    wish = (await client.chat.completions.create(model="m", messages=messages, tools=TOOLS)).choices[0].message
    call = wish.tool_calls[0]
    receipt = await refund(call.function.arguments)
    messages += [wish.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": call.id, "content": receipt}]
    stream = await client.chat.completions.create(model="m", messages=messages, stream=True)
    reply = "".join([chunk.choices[0].delta.content or "" async for chunk in stream])
    print("replying", reply, receipt, flush=True)
    return {"reply": reply, "receipt": receipt}
