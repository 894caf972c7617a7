"""A support agent whose conversations and customer notes are in PostgreSQL.

python agent.py THREAD MESSAGE...
"""

import os
import sys
from pathlib import Path

from langchain.tools import ToolRuntime, tool
from langchain_core.documents import Document
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.postgres import PostgresStore

import playhead.langgraph

PROMPT = "You are a shop's support agent. Look things up before you answer."
DATABASE = os.environ.get("DATABASE_URL", "")


@tool
def track(order: str, carrier: str = "post") -> dict:
    """Says where an order is."""
    return {"order": order, "carrier": carrier, "status": "delayed"}


@tool(response_format="content_and_artifact")
def policy(topic: str) -> tuple[str, list[Document]]:
    """Finds the shop's policy on a topic."""
    found = [Document("A delayed order earns a refund of up to 20 euros.", metadata={"topic": topic})]
    return found[0].page_content, found


@tool
def refund(order: str, euros: int, runtime: ToolRuntime) -> str:
    """Pays money back."""
    with Path("refunds.txt").open("a") as ledger:
        ledger.write(f"{order} {euros}\n")
    runtime.store.put(("refunds",), order, {"euros": euros})
    return f"Refunded {euros} euros."


TOOLS = [track, policy, refund]
model = ChatOpenAI(model="gpt-4o-mini").bind_tools(TOOLS)


def assistant(state: MessagesState, *, store) -> dict:
    refunded = sorted(item.key for item in store.search(("refunds",)))
    return {"messages": [model.invoke([("system", f"{PROMPT} Already refunded: {refunded}"), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node(assistant)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "assistant")
builder.add_conditional_edges("assistant", tools_condition)
builder.add_edge("tools", "assistant")


def main(thread: str, *messages: str) -> None:
    with (
        playhead.langgraph.connect(PostgresSaver, DATABASE) as saver,
        playhead.langgraph.connect(PostgresStore, DATABASE) as store,
    ):
        saver.setup()
        store.setup()
        graph = playhead.langgraph.instrument(builder.compile(checkpointer=saver, store=store))
        config = {"configurable": {"thread_id": thread}}
        for message in messages:
            for chunk, where in graph.stream({"messages": [("user", message)]}, config, stream_mode="messages"):
                if where["langgraph_node"] == "assistant":
                    print(chunk.content, end="", flush=True)
            print()
        print(f"({len(graph.get_state(config).values['messages'])} messages so far)")


if __name__ == "__main__":
    main(*sys.argv[1:])
