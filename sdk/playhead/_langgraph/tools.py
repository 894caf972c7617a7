"""A LangChain tool as a boundary of its own name. Validation, callbacks and error handling stay outside, and run."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from playhead import _link
from playhead._boundary import definition_of
from playhead._langgraph import values

_PLUMBING = ("callbacks", "run_manager")


def instrument_tool(tool: Any) -> None:
    base = import_module("langchain_core.tools").BaseTool
    if not isinstance(tool, base):
        raise TypeError(f"tools= takes LangChain tools, not a {type(tool).__name__}. Use playhead.boundary for that")
    if "func" in type(tool).model_fields:
        bodies = ["func", "coroutine"]
    else:  # The `_arun` that a class inherits calls its `_run`.
        bodies = ["_run"] if type(tool)._arun is base._arun else ["_run", "_arun"]
    for attribute in bodies:
        body = getattr(tool, attribute, None)
        if body is not None and definition_of(body) is None:
            vars(tool)[attribute] = values.boundary(body, "tool", tool.name, _describer(body))


@functools.cache
def instrument_tool_nodes() -> None:
    """Every ToolNode of the process, as it is called. A graph does not show those that its nodes' own code calls."""
    cls = import_module("langgraph.prebuilt").ToolNode
    invoke, invoke_async = cls.invoke, cls.ainvoke

    def instrumented(node: Any) -> Any:
        for tool in node.tools_by_name.values() if _link.current() else ():
            instrument_tool(tool)
        return node

    @functools.wraps(invoke)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        return invoke(instrumented(self), *arguments, **options)

    @functools.wraps(invoke_async)
    async def call_async(self: Any, *arguments: Any, **options: Any) -> Any:
        return await invoke_async(instrumented(self), *arguments, **options)

    cls.invoke, cls.ainvoke = call, call_async


def _describer(body: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    signature = inspect.signature(body)

    def describe(*arguments: Any, **options: Any) -> dict[str, Any]:
        bound = signature.bind_partial(*arguments, **options)
        bound.apply_defaults()
        named: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            named |= value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        return {name: _what_counts(value) for name, value in named.items() if name not in _PLUMBING}

    return describe


def _what_counts(value: Any) -> Any:
    """Of an injected argument, the part that the user chose. Earlier snapshots cover a runtime's state."""
    if isinstance(value, import_module("langgraph.prebuilt").ToolRuntime):
        settings = values.settings_of(value.config)
        return {"tool_call_id": value.tool_call_id, "context": values.as_given(value.context), "config": settings}
    if isinstance(value, import_module("langgraph.store.base").BaseStore):
        return "<store>"
    if isinstance(value, dict) and {"configurable", "callbacks"} <= value.keys():
        return values.settings_of(value)
    return value
