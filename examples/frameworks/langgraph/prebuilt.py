"""The same shop with LangChain's prebuilt agent, on asyncio.

python prebuilt.py THREAD MESSAGE...
"""

import asyncio
import sys

from agent import DATABASE, PROMPT, TOOLS
from langchain.agents import create_agent
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.store.postgres.aio import AsyncPostgresStore

import playhead.langgraph


async def main(thread: str, *messages: str) -> None:
    async with (
        playhead.langgraph.connect(AsyncPostgresSaver, DATABASE) as saver,
        playhead.langgraph.connect(AsyncPostgresStore, DATABASE) as store,
    ):
        await saver.setup()
        await store.setup()
        agent = create_agent("openai:gpt-4o-mini", TOOLS, system_prompt=PROMPT, checkpointer=saver, store=store)
        agent = playhead.langgraph.instrument(agent)
        config = {"configurable": {"thread_id": thread}}
        for message in messages:
            async for chunk, where in agent.astream({"messages": [("user", message)]}, config, stream_mode="messages"):
                if where["langgraph_node"] == "model":
                    print(chunk.content, end="", flush=True)
            print()
        print(f"({len((await agent.aget_state(config)).values['messages'])} messages so far)")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
