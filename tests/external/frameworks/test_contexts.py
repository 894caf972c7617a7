"""A tool's context counts in matching, and what the tool does to it is repeated."""

import asyncio
import os
import threading
from dataclasses import dataclass, field

import pytest

from tests.external.frameworks.scripted import Call
from tests.harness.playhead import DIVERGED


def customer():
    class Account:
        def __init__(self):
            self.owner, self.lock = os.environ["OWNER"], threading.Lock()

    @dataclass
    class Customer:
        account: Account = field(default_factory=Account)
        calls: int = 0
        cart: list = field(default_factory=list)

        def buy(self, item):
            print("ran")
            with self.account.lock:
                self.calls += 1
                self.cart.append(f"{item} for {self.account.owner}")
            return "bought"

    return Customer()


def with_openai_agents(has_own_boundary):
    import agents

    import playhead

    def buy(ctx: agents.RunContextWrapper, item: str) -> str:
        return ctx.context.buy(item)

    playhead.openai_agents.instrument()
    agents.set_tracing_disabled(True)
    agents.set_default_openai_api("chat_completions")
    tool = agents.function_tool(playhead.boundary(buy, ignore=["ctx"]) if has_own_boundary else buy)
    context = customer()
    asyncio.run(agents.Runner.run(agents.Agent("Shop", model="stand-in", tools=[tool]), "Buy.", context=context))
    print(context.calls, sorted(context.cart))


def with_pydantic_ai(has_own_boundary):
    from pydantic_ai import Agent, RunContext

    import playhead

    def buy(ctx: RunContext, item: str) -> str:
        return ctx.deps.buy(item)

    playhead.pydantic_ai.instrument()
    deps = customer()
    tool = playhead.boundary(buy, ignore=["ctx"]) if has_own_boundary else buy
    Agent("openai-chat:stand-in", tools=[tool]).run_sync("Buy.", deps=deps)
    print(deps.calls, sorted(deps.cart))


def with_langgraph(way):
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, ToolRuntime
    from langgraph.runtime import get_runtime

    import playhead.langgraph

    def by_runtime(item: str, runtime: ToolRuntime):
        return runtime.context.buy(item)

    def by_asking(item: str):
        return get_runtime().context.buy(item)

    def by_config(item: str, config: RunnableConfig):
        return config["configurable"]["customer"].buy(item)

    class Buy(BaseTool):
        buyer: object

        def _run(self, item: str):
            return self.buyer.buy(item)

    buyer = customer()
    functions = {"runtime": by_runtime, "asking": by_asking, "config": by_config}
    buy = tool("buy", description="Buys.")(functions[way]) if way in functions else None
    buy = buy or Buy(name="buy", description="Buys.", buyer=buyer)
    node = ToolNode([buy]) if way != "node" else lambda _: {"messages": [by_asking("ink"), by_asking("pen")]}
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    calls = [{"name": "buy", "args": {"item": item}, "id": item} for item in ("pen", "ink")]
    given = {"config": {"configurable": {"customer": buyer}}} if way == "config" else {"context": buyer}
    graph = playhead.langgraph.instrument(graph, serve=["tools"] if way == "node" else [])
    graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, **({} if way == "instance" else given))
    print(buyer.calls, sorted(buyer.cart))


CASES = [
    *((agent, has_own) for agent in (with_openai_agents, with_pydantic_ai) for has_own in (False, True)),
    *((with_langgraph, way) for way in ("runtime", "asking", "config", "instance", "node")),
]


@pytest.mark.parametrize(("agent", "way"), CASES)
def test_a_context_counts_and_is_changed_again(playhead, python, model, agent, way):
    model.on("Buy", [Call("buy", item="pen"), Call("buy", item="ink")], "Done.")
    playhead.env["LANGSMITH_TRACING"] = "false"
    command = [python, playhead.command(agent, way)[1]]
    recorded = playhead.record(command, env={"OWNER": "ann", **model.credentials})
    assert recorded.stdout.count("ran") == 2 and recorded.lines[-1] == "2 ['ink for ann', 'pen for ann']"
    assert playhead.replay(command, env={"OWNER": "ann"}).lines == recorded.lines[-1:]

    other = playhead.replay(command, env={"OWNER": "bob"}, code=DIVERGED)
    assert "account.owner" in other.stderr and "for ann" not in other.stdout


def delegating():
    from pydantic_ai import Agent, RunContext

    import playhead

    async def ask(ctx: RunContext) -> str:
        return (await Agent("openai-chat:stand-in").run("Law?", usage=ctx.usage)).output

    playhead.pydantic_ai.instrument()
    usage = Agent("openai-chat:stand-in", tools=[ask]).run_sync("Ask.").usage
    print((usage() if callable(usage) else usage).requests)


def test_what_a_served_tool_added_to_the_usage_is_added_again(playhead, python, model):
    model.on("Ask", [Call("ask")], "Done.")
    model.on("Law?", "Five days.")
    command = [python, playhead.command(delegating)[1]]
    assert playhead.record(command, env=model.credentials).lines == playhead.replay(command).lines == ["3"]


def asking_for_each_key():
    from langchain_core.tools import tool
    from langgraph.config import get_config
    from langgraph.graph import START, MessagesState, StateGraph

    import playhead.langgraph

    @tool(description="Tells whose call this is.")
    def whose(key: str):
        return get_config()["configurable"][key]

    def ask(state):
        try:
            print(whose.invoke(state["messages"][0].content))
        except playhead.ReplayMiss:
            print("miss")

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    playhead.langgraph.instrument(graph, tools=[whose])
    of_one_run = ["thread_id", "run_id", "langgraph_request_id", "x-request-id", "x-amzn-trace-id", "x-forwarded-for"]
    for key in ("x-user-id", "langgraph_auth_user_id", "langgraph_auth_user", "run_identity", "checkpoint_owner"):
        given = dict.fromkeys(of_one_run, os.environ["RUN"]) | {key: os.environ["OWNER"]}
        graph.invoke({"messages": [key]}, {"configurable": given})


def test_what_a_langgraph_server_says_of_the_user_counts_and_its_tracing_does_not(playhead, python):
    playhead.env["LANGSMITH_TRACING"] = "false"
    command = [python, playhead.command(asking_for_each_key)[1]]
    assert playhead.record(command, env={"OWNER": "ann", "RUN": "first"}).lines == ["ann"] * 5
    assert playhead.replay(command, env={"OWNER": "ann", "RUN": "second"}).lines == ["ann"] * 5
    assert playhead.replay(command, env={"OWNER": "bob", "RUN": "first"}, code=DIVERGED).lines == ["miss"] * 5
