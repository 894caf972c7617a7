"""A graph's state transitions as snapshots, and the nodes that the user wants served as boundaries."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from importlib import import_module
from itertools import chain
from typing import Any

from playhead._boundary.served import Served
from playhead._boundary.step import Step, encode_inputs
from playhead._client.link import current_link
from playhead._errors import ReplayMiss
from playhead._integrations.langgraph import steps

START = "__start__"


def tools_of(node: Any) -> Iterator[object]:
    """Those of a ToolNode, also one behind `with_fallbacks`, `with_retry` or `with_config`."""
    runnable = node.bound
    while runnable is not None:
        if isinstance(tools := getattr(runnable, "tools_by_name", None), dict):
            yield from tools.values()
            return
        fields = getattr(runnable, "__dict__", {})
        runnable = fields.get("bound") or fields.get("runnable")


def instrument(name: str, node: Any, *, is_served: bool) -> None:
    if name == START or hasattr(node.bound, "playhead_node"):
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
        return _snapshot(name, update, _superstep(options["config"]))

    async def call_async(update: Any, **options: Any) -> Any:
        return await _snapshot_async(name, update, _superstep(options["config"]))

    return _runnable(name, call, call_async)


def _superstep(config: Any) -> object:
    return config.get("metadata", {}).get("langgraph_step")


def watch_input(graph: object) -> None:
    """No node sees the answer to an interrupt, or every `update_state`, yet they decide what comes after."""
    steps.become(graph, _entry_points)


def _entry_points(cls: Any) -> dict[str, Any]:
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
    """The value to go on with: this one, unless `--stub` gives another."""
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
