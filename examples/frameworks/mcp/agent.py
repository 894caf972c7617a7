"""A streaming agent whose tools are an MCP server's. Each argument is a turn of the conversation.

It starts broker.py over stdio, or with BROKER_URL set uses the server there. MCP_MODE=legacy makes it open a session.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from openai import AsyncOpenAI

STDIO = StdioServerParameters(command="playhead", args=["mcp", "--", sys.executable, "broker.py"])


async def use_tool(broker, call):
    progress = []

    async def on_progress(done, total, message):
        progress.append(message)

    arguments = json.loads(call.function.arguments)
    result = await broker.call_tool(call.function.name, arguments, progress_callback=on_progress)
    text = "".join(block.text for block in result.content)
    return progress, {"role": "tool", "tool_call_id": call.id, "content": text}


async def answer(model, broker, tools, messages):
    while True:
        async with model.chat.completions.stream(model="gpt-4o-mini", messages=messages, tools=tools) as stream:
            async for event in stream:
                if event.type == "content.delta":
                    print(event.delta, end="", flush=True)
            reply = (await stream.get_final_completion()).choices[0].message
        if not reply.tool_calls:
            messages.append({"role": "assistant", "content": reply.content})
            print()
            return
        fields = {"id": True, "type": True, "function": {"name", "arguments"}}
        messages.append({"role": "assistant", "tool_calls": [c.model_dump(include=fields) for c in reply.tool_calls]})
        for progress, message in await asyncio.gather(*(use_tool(broker, call) for call in reply.tool_calls)):
            print(*progress, message["content"], sep=": ")
            messages.append(message)


async def main(turns):
    server = os.environ.get("BROKER_URL") or STDIO
    async with AsyncOpenAI() as model, Client(server, mode=os.environ.get("MCP_MODE", "auto")) as broker:
        tools = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.input_schema},
            }
            for t in (await broker.list_tools()).tools
        ]
        messages = []
        for turn in turns:
            messages.append({"role": "user", "content": turn})
            await answer(model, broker, tools, messages)


asyncio.run(main(sys.argv[1:]))
