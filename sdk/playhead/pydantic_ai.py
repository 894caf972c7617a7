"""Pydantic AI: `playhead.pydantic_ai.instrument()`. Importing this imports no framework.

Only a tool's function is served in a replay. Validation, hooks, retries and timeouts stay outside it, and run.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection
from importlib import import_module
from typing import Any

from playhead._client.link import current_link
from playhead._integrations import tool_calls
from playhead._state import Holder

__all__ = ["instrument"]

# The framework's own tools steer the run, as by loading other tools. These packages alone reach outside.
_REACH_OUTSIDE = ("pydantic_ai.common_tools.", "pydantic_ai.ext.")
_skipped: set[str] = set()


def instrument(*, skip: Collection[str] = ()) -> None:
    """Makes every function tool a boundary of the tool's name, whether it is defined before this call or after.

    `skip` names tools that are to run again in a replay, such as one that only asks another agent.
    """
    _skipped.update([skip] if isinstance(skip, str) else skip)
    _patch(import_module("pydantic_ai.toolsets").FunctionToolset)


@functools.cache
def _patch(toolset: Any) -> None:
    call_tool = toolset.call_tool

    @functools.wraps(call_tool)
    async def call_as_step(self: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        # A prefixed or renamed toolset has put back the function's own name, which other tools may share.
        called = getattr(ctx, "_dispatched_tool_name", None) or name
        if current_link() is not None and called not in _skipped:
            try:
                tool = _as_boundary(called, tool)
            except AttributeError as error:
                tool_calls.unrecognised("pydantic-ai", error)
        return await call_tool(self, name, tool_args, ctx, tool)

    toolset.call_tool = call_as_step


def _as_boundary(name: str, tool: Any) -> Any:
    call = tool.call_func
    function = getattr(getattr(call, "__self__", None), "function", call)
    steers = tool_calls.is_from(function, "pydantic_ai.") and not function.__module__.startswith(_REACH_OUTSIDE)
    if steers:
        return tool
    takes_context = getattr(getattr(call, "__self__", None), "takes_ctx", True)

    def call_as_step(arguments: dict[str, Any], ctx: Any) -> Any:
        body, holders = functools.partial(call, arguments, ctx), {"$context": Holder(None)}
        if takes_context:
            # A tool adds to the usage by asking another agent. The framework counts tool calls itself, meanwhile.
            holders = {"$context": Holder(ctx.deps), "$usage": Holder(ctx.usage, ["tool_calls"], counts=False)}
        return tool_calls.call(name, function, holders, lambda: arguments, body)

    tool = copy.copy(tool)
    tool.call_func = call_as_step
    return tool
