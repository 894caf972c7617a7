"""OpenAI Agents SDK: `playhead.openai_agents.instrument()`. Importing this imports no framework.

Only a tool's function is served in a replay. Validation of its arguments, guardrails, approvals, timeouts and the
message that a failure becomes stay outside it, and run. The user's tools are never changed: each call is on a copy.
"""

from __future__ import annotations

import copy
import functools
import inspect
import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from importlib import import_module
from typing import Any

from playhead._client.link import current_link
from playhead._integrations import tool_calls
from playhead._state import Holder

__all__ = ["instrument"]

Invoke = Callable[[Any, str], Awaitable[Any]]

_INVOKE = "_invoke_function_tool_with_metadata"
_MODULES = ("agents.tool", "agents.run_internal.tool_execution")
_skipped: set[str] = set()


def instrument(*, skip: Collection[str] = ()) -> None:
    """Makes every function tool a boundary of the tool's name, whether it is defined before this call or after.

    `skip` names tools that are to run again in a replay.
    """
    _skipped.update([skip] if isinstance(skip, str) else skip)
    import_module("agents")
    try:
        for name in _MODULES:
            _patch(import_module(name))
    except (ImportError, AttributeError) as error:
        tool_calls.unrecognised("openai-agents", error)


@functools.cache
def _patch(module: Any) -> None:
    invoke = getattr(module, _INVOKE)

    @functools.wraps(invoke)
    async def invoke_as_step(*, function_tool: Any, **rest: Any) -> Any:
        if current_link() is not None and function_tool.name not in _skipped:
            try:
                function_tool = _as_boundary(function_tool)
            except (AttributeError, KeyError) as error:
                tool_calls.unrecognised("openai-agents", error)
        return await invoke(function_tool=function_tool, **rest)

    setattr(module, _INVOKE, invoke_as_step)


def _as_boundary(tool: Any) -> Any:
    is_decorated = hasattr(tool, "__wrapped__")
    function = tool.__wrapped__ if is_decorated else tool.on_invoke_tool
    # The framework's own invokers lead to another agent or an MCP server, whose requests are steps already.
    if not is_decorated and tool_calls.is_from(function, "agents."):
        return tool
    tool = copy.copy(tool)
    if is_decorated:
        invoker = tool.on_invoke_tool
        invoker._invoke_tool_impl = _around_decorated(tool.name, function, invoker._invoke_tool_impl)
    else:
        tool.on_invoke_tool = _around_handwritten(tool.name, function)
    return tool


def _around_decorated(name: str, function: object, invoke: Invoke) -> Invoke:
    """Wraps a `@function_tool`. The input is what the function is given, so that a changed validator shows."""
    made_with = inspect.getclosurevars(invoke).nonlocals
    prepare, schema = made_with["_prepare_arguments"], made_with["schema"]
    parameters = list(schema.signature.parameters.values())
    signature = inspect.Signature(parameters[1:] if schema.takes_context else parameters)

    def arguments(ctx: Any, text: str) -> dict[str, Any]:
        # They are left where the framework looks first, so that validators run once.
        given = ctx._function_tool_arguments = ctx._function_tool_arguments or prepare(text, ctx.tool_name)
        return signature.bind_partial(*given.args, **given.kwargs).arguments

    async def call(ctx: Any, text: str) -> Any:
        holders = {"$context": Holder(ctx.context if schema.takes_context else None)}
        return await tool_calls.call(name, function, holders, lambda: arguments(ctx, text), lambda: invoke(ctx, text))

    return call


def _around_handwritten(name: str, invoke: Invoke) -> Invoke:
    """Wraps a `FunctionTool(on_invoke_tool=...)`, which is given the model's text."""

    @functools.wraps(invoke)  # Its annotations decide which context it gets.
    async def call(ctx: Any, text: str) -> Any:
        holders = {"$context": Holder(ctx.context)}
        return await tool_calls.call(name, invoke, holders, lambda: _parsed(text), lambda: invoke(ctx, text))

    return call


def _parsed(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(text), dict):
            return arguments
    return {"input": text}
