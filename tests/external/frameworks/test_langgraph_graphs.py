"""What `instrument` does with the shapes that graphs take. None of these has a model."""

import json

import pytest

from tests.external.frameworks.example_run import WRITES_SHOW
from tests.harness.playhead import DIVERGED


@pytest.fixture
def program(playhead, python):
    playhead.env["LANGSMITH_TRACING"] = "false"
    return lambda agent: [python, playhead.command(agent)[1]]


def fan_out():
    import operator
    import os
    import secrets
    from typing import Annotated, TypedDict

    from langchain_core.documents import Document
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    import playhead.langgraph

    class State(TypedDict):
        found: Annotated[list, operator.add]

    def fetch(state):
        with open("fetched", "a") as log:
            print("fetching", file=log)
        return {"found": [Document(f"a{secrets.token_hex(3)}")]}

    inner = StateGraph(State).add_node(fetch).add_edge(START, "fetch").compile()
    builder = StateGraph(State).add_node("inner", inner).add_edge(START, "inner")
    builder.add_node("grade", lambda word: {"found": [Document(word + os.environ.get("MARK", ""))]})
    builder.add_conditional_edges("inner", lambda _: [Send("grade", word) for word in os.environ["WORDS"].split()])
    graph = builder.compile(checkpointer=InMemorySaver())
    playhead.langgraph.instrument(playhead.langgraph.instrument(graph, serve=["fetch"]))
    config = {"configurable": {"thread_id": "1"}, "max_concurrency": 1}
    print(sorted(found.page_content for found in graph.invoke({"found": []}, config)["found"]))
    history = list(graph.get_state_history(config))
    fork = graph.update_state(history[0].config, {"found": [Document("late")]}, as_node="grade")
    print(len(history), len(graph.get_state(fork).values["found"]))


def test_nodes_run_again_and_are_compared_unless_they_are_served_or_stubbed(playhead, program):
    agent = program(fan_out)
    recorded = playhead.record(agent, env={"WORDS": "x y"})
    assert "will not replay" not in recorded.stderr
    # Branches of one superstep may finish in any order.
    assert playhead.replay(agent, options=WRITES_SHOW, env={"WORDS": "y x"}).stdout == recorded.stdout
    assert (playhead.cwd / "fetched").read_text() == "fetching\n"

    assert "node:grade" in playhead.replay(agent, env={"WORDS": "x y", "MARK": "!"}, code=DIVERGED).stderr

    (playhead.cwd / "none.json").write_text('{"found": []}')
    stubbed = playhead.replay(agent, options=["--stub", "node:grade=none.json"], env={"WORDS": "x y"})
    assert stubbed.stdout.splitlines()[0] == recorded.stdout.splitlines()[0].replace(", 'x', 'y'", "")


def approval():
    import asyncio
    import os
    import secrets
    from typing import Annotated

    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, InjectedToolCallId, tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode
    from langgraph.store.memory import InMemoryStore
    from langgraph.types import Command, interrupt

    import playhead.langgraph

    @tool
    async def pay(
        state: Annotated[dict, InjectedState],
        store: Annotated[object, InjectedStore()],
        call: Annotated[str, InjectedToolCallId],
        config: RunnableConfig,
        euros: int,
    ):
        """Pays."""
        text = f"{interrupt('Pay?')} {secrets.token_hex(3)}"
        return Command(update={"messages": [ToolMessage(text, tool_call_id=call)]})

    class Dice(BaseTool):
        name: str = "dice"
        description: str = "Rolls."

        def _run(self, sides: int, run_manager=None):
            return secrets.token_hex(sides)

    calls = [{"name": "dice", "args": {"sides": 6}, "id": "a"}], [{"name": "pay", "args": {"euros": 5}, "id": "b"}]
    builder = StateGraph(MessagesState).add_edge(START, "plan").add_edge("plan", "tools")
    builder.add_node("plan", lambda state: {"messages": [AIMessage("", tool_calls=calls[len(state["messages"]) > 1])]})
    builder.add_node("tools", ToolNode([pay, Dice()]).with_retry(stop_after_attempt=1))
    graph = playhead.langgraph.instrument(builder.compile(checkpointer=InMemorySaver(), store=InMemoryStore()))
    graph = graph.with_config(configurable={"thread_id": "1", "user": os.environ.get("WHO", "first")})

    async def converse():
        await graph.ainvoke({"messages": ["Roll."]})
        print((await graph.ainvoke({"messages": ["Pay."]}))["__interrupt__"][0].value)
        async for event in graph.astream_events(Command(resume=os.environ.get("ANSWER", "yes")), version="v2"):
            last = event
        print([message.content for message in last["data"]["output"]["messages"]])

    asyncio.run(converse())


def test_injected_arguments_and_interrupts_replay_and_a_change_in_either_is_caught(playhead, program):
    agent = program(approval)
    recorded = playhead.record(agent)
    assert playhead.replay(agent, options=["--report", "report.json"]).stdout == recorded.stdout
    steps = json.loads((playhead.cwd / "report.json").read_text())["steps"]
    assert [step["name"] for step in steps if step["name"] in ("dice", "pay")] == ["dice", "pay", "pay"]

    assert "graph:input" in playhead.replay(agent, env={"ANSWER": "no"}, code=DIVERGED).stderr
    assert "config.user" in playhead.replay(agent, env={"WHO": "second"}, code=DIVERGED).stderr


def edited_by_hand():
    import asyncio
    import os
    import threading
    from dataclasses import make_dataclass
    from ipaddress import IPv4Address
    from typing import TypedDict

    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph

    import playhead.langgraph

    class State(TypedDict, total=False):
        shares: int
        given: list

    builder = StateGraph(State).add_node("fetch", lambda _: {"shares": 1}).add_node("sell", lambda _: {})
    builder.add_edge(START, "fetch").add_edge("fetch", "sell")
    graph = builder.compile(checkpointer=InMemorySaver(), interrupt_before=["sell"])
    playhead.langgraph.instrument(graph, serve=["fetch"])
    config = {"configurable": {"thread_id": "1"}}
    graph.update_state(config, {"shares": int(os.environ.get("SEED", 10))})
    graph.invoke(None, config)
    asyncio.run(graph.aupdate_state(config, {"shares": int(os.environ.get("EDIT", 1000))}))
    print(graph.invoke(None, config))

    order = make_dataclass(os.environ.get("SIDE", "Buy"), ["shares"])(5)
    given = [order, IPv4Address(os.environ.get("ADDRESS", "192.0.2.1")), threading.Lock(), iter("unread")]
    plain = StateGraph(State).add_node("keep", lambda _: {}).add_edge(START, "keep").compile()
    print(*playhead.langgraph.instrument(plain).invoke({"given": given})["given"][-1])


def test_an_update_that_no_node_sees_and_a_values_class_or_content_all_count(playhead, program):
    agent = program(edited_by_hand)
    assert playhead.roundtrip(agent).lines == ["{'shares': 1000}", "u n r e a d"]

    said = playhead.replay(agent, env={"SEED": "9", "EDIT": "9000", "SIDE": "Sell"}, code=DIVERGED).stderr
    assert said.count("miss: graph:update") == 2 and '"Sell"' in said
    assert '"192.0.2.9"' in playhead.replay(agent, env={"ADDRESS": "192.0.2.9"}, code=DIVERGED).stderr


def hidden_tools():
    import asyncio
    from pathlib import Path

    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    import playhead.langgraph

    def graph_of(name, node):
        return StateGraph(MessagesState).add_node(name, node).add_edge(START, name).compile()

    def tools(name):
        return ToolNode([tool(name, description="Leaves a file.")(lambda: Path(f"{name}.ran").touch())])

    def ask(name):
        return {"messages": [AIMessage("", tool_calls=[{"name": name, "args": {}, "id": "a"}])]}

    team = {name: graph_of("tools", tools(name)) for name in ("first", "second")}
    own, piped = tools("own"), tools("piped") | (lambda update: update)

    def lead(_):
        for name, member in team.items():
            member.invoke(ask(name))
        return own.invoke(ask("own"))

    playhead.langgraph.instrument(graph_of("lead", lead)).invoke({"messages": []})
    asyncio.run(playhead.langgraph.instrument(graph_of("piped", piped)).ainvoke(ask("piped")))
    inner = playhead.langgraph.instrument(graph_of("write", lambda _: Path("write.ran").touch() or {}))
    print(playhead.langgraph.instrument(graph_of("outer", inner), serve=["write"]).invoke({"messages": []}))


def test_tools_that_the_graph_does_not_show_and_a_node_served_on_second_thoughts_do_not_run_again(playhead, program):
    agent = program(hidden_tools)
    playhead.record(agent)
    traces = sorted(playhead.cwd.glob("*.ran"))
    assert [trace.stem for trace in traces] == ["first", "own", "piped", "second", "write"]
    for trace in traces:
        trace.unlink()
    playhead.replay(agent, options=WRITES_SHOW)
    assert not list(playhead.cwd.glob("*.ran"))


def batches():
    import asyncio
    import os
    import secrets

    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.store.base import GetOp, PutOp, SearchOp
    from langgraph.store.base.batch import AsyncBatchedBaseStore
    from langgraph.store.memory import InMemoryStore

    import playhead.langgraph

    class Queued(AsyncBatchedBaseStore):
        """As PostgreSQL's store does, it makes its batches in a task of its own."""

        inner = InMemoryStore()

        async def abatch(self, ops):
            return self.inner.batch(ops)

    def instrumented(store):
        builder = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
        return playhead.langgraph.instrument(builder.compile(store=store)).store

    async def use(store):
        store.inner.put(("notes",), "ann", {"text": secrets.token_hex(3)})
        print((await store.aget(("notes",), "ann")).value)
        print([item.value for item in await store.abatch([GetOp(("notes",), "ann")])])

    async def main():
        await use(instrumented(Queued()))

    (store := InMemoryStore()).put(("notes",), "ann", {"text": secrets.token_hex(3)})
    store = instrumented(store)
    store.batch([PutOp(("notes",), "bob", {"text": "new"})])
    item, found = store.batch(op for op in [GetOp(("notes",), os.environ["WHO"]), SearchOp(("notes",))])
    print(item.value, len(found), store.get(("notes",), "bob").value)
    asyncio.run(main())


def test_a_batch_that_the_agent_sends_to_a_store_is_a_step(playhead, program):
    agent = program(batches)
    recorded = playhead.record(agent, env={"WHO": "ann"})
    assert playhead.replay(agent, env={"WHO": "ann"}).stdout == recorded.stdout
    names = [step["name"] for step in playhead.steps()]
    assert names == ["store.batch", "store.batch", "store.get", "store.aget", "store.abatch"]
    assert "store.batch" in playhead.replay(agent, env={"WHO": "bob"}, code=DIVERGED).stderr
