"""LangGraph: `graph = playhead.langgraph.instrument(builder.compile(...))`. Importing this imports no framework.

A graph's own code runs again in a replay, so that a changed prompt or route shows. What it reaches for is served:
tools, checkpoints and the store. Each node's update is compared with the recorded one.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import aclosing, suppress
from importlib import import_module
from itertools import chain
from typing import Any, Generic, TypeVar, cast

from playhead._boundary.served import Served
from playhead._boundary.step import Step, encode_inputs
from playhead._client.link import current_link, replaying
from playhead._errors import ReplayMiss
from playhead._integrations import langgraph_persistence as persistence
from playhead._integrations import langgraph_steps as steps

__all__ = ["connect", "instrument", "offline"]

T = TypeVar("T")
_START = "__start__"


def instrument(graph: T, *, tools: Collection[object] = (), serve: Collection[str] = ()) -> T:
    """Changes a compiled graph in place, with its subgraphs, tools, checkpointer and store, and returns it.

    `tools` adds those that are in no ToolNode. `serve` names nodes that are not to run again, such as one that
    queries a database itself: each becomes a boundary.
    """
    pregel = import_module("langgraph.pregel").Pregel
    if not isinstance(graph, pregel):
        raise TypeError(f"instrument takes what builder.compile() returns, not a {type(graph).__name__}")
    graphs = list(_with_subgraphs(graph, pregel))
    served = {serve} if isinstance(serve, str) else set(serve)
    names = {name for each in graphs for name in each.nodes} - {_START}
    if unknown := sorted(served - names):
        raise ValueError(f"serve= names {', '.join(unknown)}, but the nodes are {', '.join(sorted(names))}")
    steps.register_codecs()
    steps.instrument_tool_nodes()
    steps.become(graph, _entry_points)
    for each in graphs:
        persistence.instrument(each.checkpointer)
        persistence.instrument(each.store)
        for name, node in each.nodes.items():
            steps.instrument_tools(_tools_of(node))
            _instrument_node(name, node, is_served=name in served)
    steps.instrument_tools(tools)
    return graph


def connect(cls: type[T], /, *arguments: object, **options: object) -> _Connection[T]:
    """Does what `cls.from_conn_string(...)` does for a checkpointer or a store, but a replay connects to nothing."""
    return _Connection(cls, arguments, options)


def offline(cls: type[T]) -> T:
    """Returns a checkpointer or store of this class that has no database, and so works only in a replay."""
    return cast(T, persistence.disconnected(cls))


class _Connection(Generic[T]):
    """For `with` or `async with`, as the class has it."""

    def __init__(self, cls: type[T], arguments: tuple[object, ...], options: dict[str, object]) -> None:
        self._cls = cls
        self._real: Any = None if replaying() else cast(Any, cls).from_conn_string(*arguments, **options)

    def __enter__(self) -> T:
        return offline(self._cls) if self._real is None else persistence.instrument(self._real.__enter__())

    def __exit__(self, *failure: object) -> Any:
        return self._real and self._real.__exit__(*failure)

    async def __aenter__(self) -> T:
        return offline(self._cls) if self._real is None else persistence.instrument(await self._real.__aenter__())

    async def __aexit__(self, *failure: object) -> Any:
        return self._real and await self._real.__aexit__(*failure)


def _with_subgraphs(graph: Any, pregel: type[Any]) -> Iterator[Any]:
    yield graph
    for node in graph.nodes.values():
        # LangGraph leaves a subgraph with `checkpointer=False` out of `subgraphs`.
        for inner in node.subgraphs or [node.bound]:
            if isinstance(inner, pregel):
                yield from _with_subgraphs(inner, pregel)


def _tools_of(node: Any) -> Iterable[object]:
    """Returns the tools of a ToolNode, also of one behind `with_fallbacks`, `with_retry` or `with_config`."""
    runnable = node.bound
    while runnable is not None:
        if isinstance(tools := getattr(runnable, "tools_by_name", None), dict):
            return tools.values()
        fields = getattr(runnable, "__dict__", {})
        runnable = fields.get("bound") or fields.get("runnable")
    return ()


def _instrument_node(name: str, node: Any, *, is_served: bool) -> None:
    if name == _START or hasattr(node.bound, "playhead_node"):
        return
    node.writers = [writer for writer in node.writers if not hasattr(writer, "playhead_node")]
    if is_served:
        node.bound = _served(f"node:{name}", node.bound)
    else:
        # Writers are handed the update in turn. Going first, this one can replace it before it is applied or routed on.
        node.writers = [_watcher(f"node:{name}"), *node.writers]
    for cached in ("node", "flat_writers"):
        vars(node).pop(cached, None)


def _runnable(name: str, call: Any, call_async: Any) -> Any:
    cls = import_module("langgraph._internal._runnable").RunnableCallable
    runnable = cls(call, call_async, name=name, trace=False, recurse=False)
    runnable.func_accepts = {"config": ("N/A", None)}
    runnable.playhead_node = True
    return runnable


def _served(name: str, bound: Any) -> Any:
    def call(state: Any, **options: Any) -> Any:
        return bound.invoke(state, options["config"])

    async def call_async(state: Any, **options: Any) -> Any:
        return await bound.ainvoke(state, options["config"])

    def describe(state: Any, config: Any) -> dict[str, Any]:
        context = steps.as_given(steps.context_of(config))
        return {"state": state, "config": steps.settings_of(config), "context": context}

    return _runnable(name, *(steps.boundary(form, "tool", name, describe) for form in (call, call_async)))


def _watcher(name: str) -> Any:
    def call(update: Any, **options: Any) -> Any:
        return _snapshot(name, update, options["config"].get("metadata", {}).get("langgraph_step"))

    async def call_async(update: Any, **options: Any) -> Any:
        return await _snapshot_async(name, update, options["config"].get("metadata", {}).get("langgraph_step"))

    return _runnable(name, call, call_async)


def _entry_points(cls: Any) -> dict[str, Any]:
    """No node sees the answer to an interrupt, or every `update_state`, yet they decide what comes after."""

    @functools.wraps(cls.stream)
    def stream(self: Any, input: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        yield from cls.stream(self, _snapshot("graph:input", input, None), *arguments, **options)

    @functools.wraps(cls.astream)
    async def astream(self: Any, input: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        given = await _snapshot_async("graph:input", input, None)
        async with aclosing(cls.astream(self, given, *arguments, **options)) as chunks:
            async for chunk in chunks:
                yield chunk

    @functools.wraps(cls.bulk_update_state)
    def update(self: Any, config: Any, supersteps: Any) -> Any:
        for given, as_node, *_ in chain.from_iterable(supersteps):
            _snapshot("graph:update", given, as_node)
        return cls.bulk_update_state(self, config, supersteps)

    @functools.wraps(cls.abulk_update_state)
    async def update_async(self: Any, config: Any, supersteps: Any) -> Any:
        for given, as_node, *_ in chain.from_iterable(supersteps):
            await _snapshot_async("graph:update", given, as_node)
        return await cls.abulk_update_state(self, config, supersteps)

    return {"stream": stream, "astream": astream, "bulk_update_state": update, "abulk_update_state": update_async}


def _step(name: str, value: object, position: object) -> Step | None:
    """With a `position`, it is not held to the order in which parallel branches happened to finish."""
    if (link := current_link()) is None:
        return None
    arguments, lost = encode_inputs({"value": value, "position": position}, steps.comparable)
    return Step(link, "state", name, arguments, lost=lost)


def _snapshot(name: str, value: Any, position: object) -> Any:
    """Returns the value to go on with: this one, unless `--stub` gives another."""
    if step := _step(name, value, position):
        with suppress(ReplayMiss):  # The replay has diverged, and goes on.
            return _stub_or(value, step, step.begin())
    return value


async def _snapshot_async(name: str, value: Any, position: object) -> Any:
    if step := _step(name, value, position):
        with suppress(ReplayMiss):
            return _stub_or(value, step, await step.begin_async())
    return value


def _stub_or(value: Any, step: Step, served: Served | None) -> Any:
    if served is None:
        step.returned(None)
        return value
    stub = served.result()
    return value if stub is None else stub
