"""LangGraph: `graph = playhead.langgraph.instrument(builder.compile(...))`. Importing this imports no framework.

A graph's own code runs again in a replay, so that a changed prompt or route shows. What it reaches for is served:
tools, checkpoints and the store. Each node's update is compared with the recorded one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from importlib import import_module
from typing import Any, Generic, TypeVar, cast

from playhead._client.link import replaying
from playhead._integrations.langgraph import nodes, persistence, steps
from playhead._integrations.langgraph.steps import instrument_tool, instrument_tool_nodes

__all__ = ["connect", "instrument", "offline"]

T = TypeVar("T")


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
    names = {name for each in graphs for name in each.nodes} - {nodes.START}
    if unknown := sorted(served - names):
        raise ValueError(f"serve= names {', '.join(unknown)}, but the nodes are {', '.join(sorted(names))}")
    steps.register_codecs()
    instrument_tool_nodes()
    nodes.watch_input(graph)
    for each in graphs:
        persistence.instrument(each.checkpointer)
        persistence.instrument(each.store)
        for name, node in each.nodes.items():
            for tool in nodes.tools_of(node):
                instrument_tool(tool)
            nodes.instrument(name, node, is_served=name in served)
    for tool in tools:
        instrument_tool(tool)
    return graph


def connect(cls: type[T], /, *arguments: object, **options: object) -> _Connection[T]:
    """`cls.from_conn_string(...)` for a checkpointer or a store, except that a replay connects to nothing."""
    return _Connection(cls, arguments, options)


def offline(cls: type[T]) -> T:
    """A checkpointer or store of this class that has no database, and so works only in a replay."""
    steps.register_codecs()
    return cast(T, persistence.disconnected(cls))


class _Connection(Generic[T]):
    """For `with` or `async with`, as the class has it."""

    def __init__(self, cls: type[T], arguments: tuple[object, ...], options: dict[str, object]) -> None:
        self._cls = cls
        self._real: Any = None if replaying() else cast(Any, cls).from_conn_string(*arguments, **options)

    def __enter__(self) -> T:
        return offline(self._cls) if self._real is None else self._opened(self._real.__enter__())

    def __exit__(self, *failure: object) -> Any:
        return self._real and self._real.__exit__(*failure)

    async def __aenter__(self) -> T:
        return offline(self._cls) if self._real is None else self._opened(await self._real.__aenter__())

    async def __aexit__(self, *failure: object) -> Any:
        return self._real and await self._real.__aexit__(*failure)

    def _opened(self, database: T) -> T:
        steps.register_codecs()
        persistence.instrument(database)
        return database


def _with_subgraphs(graph: Any, pregel: type[Any]) -> Iterator[Any]:
    yield graph
    for node in graph.nodes.values():
        # LangGraph leaves a subgraph with `checkpointer=False` out of `subgraphs`.
        for inner in node.subgraphs or [node.bound]:
            if isinstance(inner, pregel):
                yield from _with_subgraphs(inner, pregel)
