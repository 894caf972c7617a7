"""Boundaries whose input is LangGraph's values, and which part of those counts.

A LangChain tool becomes a boundary of its own name. Validation, callbacks and error handling stay outside it, and run.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from playhead._boundary.decorator import definition_of, wrapper_of
from playhead._boundary.definition import Definition, holders_of
from playhead._boundary.step import Step, encode_inputs
from playhead._client.link import Link, current_link
from playhead._integrations.tool_calls import encodable
from playhead._state import Holder, layouts, watch
from playhead._state.description import Describer
from playhead._state.holders import History, history_of, lock
from playhead._values import Unencodable, register_codec

# Not `id`, which LangChain makes up anew, nor the usage and response metadata, which the model's step has.
_MESSAGE_FIELDS = ("name", "tool_calls", "invalid_tool_calls", "tool_call_id", "status", "artifact")
# What LangGraph and its server put in a config. A thread counts where its checkpoints are read. The server also puts
# the signed-in user and the request's headers there, and of those only the headers of tracing and routing are left out.
_OF_ONE_RUN = re.compile(
    r"thread_id|run_id|langgraph_(?!auth_).*|x-(.*-)?(request|correlation|trace)-?id"
    r"|x-(forwarded-(for|host|port|proto)|real-ip|request-start|cloud-trace-context|(b3|datadog|envoy)-.*)"
)
_CHECKPOINT_KEYS = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")
_PLUMBING = ("callbacks", "run_manager")

_copies: WeakKeyDictionary[History, tuple[object, object]] = WeakKeyDictionary()


@functools.cache
def register_codecs() -> None:
    """Teaches the SDK the classes that are neither dataclasses nor models."""
    store, send = import_module("langgraph.store.base"), import_module("langgraph.types").Send
    register_codec(store.Item, _slots, lambda fields: store.Item(**fields))
    register_codec(store.SearchItem, _slots, lambda fields: store.SearchItem(**fields))
    register_codec(send, _slots, lambda fields: send(fields.pop("node"), **fields))


def _slots(value: object) -> dict[str, object]:
    return {name: getattr(value, name) for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())}


def comparable(value: Any, opaque: list[object] | None = None) -> Any:
    """Returns a copy that is only compared. What cannot be recorded stands as its class, and is added to `opaque`."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return {key: comparable(item, opaque) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(item, opaque) for item in value]
    if (fields := _fields_of(value)) is not None:
        return comparable(fields, opaque)
    try:
        return encodable(value)
    except (Unencodable, import_module("pydantic_core").PydanticSerializationError):
        if opaque is not None:
            opaque.append(value)
        return f"<{type(value).__name__}>"


def _fields_of(value: Any) -> dict[str, Any] | None:
    """The class's name counts too, because `Buy(qty=5)` is not `Sell(qty=5)`."""
    if isinstance(value, import_module("langchain_core.messages").BaseMessage):
        rest = {name: field for name in _MESSAGE_FIELDS if (field := getattr(value, name, None))}
        return {"type": value.type, "content": value.content, **rest}
    if isinstance(value, import_module("langgraph.types").Send):
        return {"node": value.node, "arg": value.arg}
    named = {"__class__": type(value).__name__}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return named | {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, import_module("pydantic").BaseModel):
        # A field kept out of dumps holds a client or a secret.
        fields = type(value).model_fields
        return named | {name: item for name, item in value if not getattr(fields.get(name), "exclude", False)}
    return None


def as_given(value: object) -> Any:
    """Returns a comparable copy of a context as it was before tools changed it, since they may run in any order."""
    if layouts.layout_of(type(value)) is None:
        return value
    history = history_of(value)
    with lock:
        given = history.given(Holder(value), Describer())
        if history not in _copies or _copies[history][0] != given:
            _copies[history] = given, comparable(value)
        return _copies[history][1]


def boundary(function: Callable[..., Any], kind: str, name: str, describe: Callable[..., dict[str, Any]]) -> Any:
    """Makes a boundary whose input is what `describe` makes of the call's arguments."""

    def new_step(link: Link, arguments: tuple[Any, ...], options: dict[str, Any]) -> Step:
        try:
            given = describe(*arguments, **options)
        except Exception as error:
            return Step(link, kind, name, {}, lost=f"its input could not be recorded: {error}")
        opaque: list[object] = []
        encoded, lost = encode_inputs(given, lambda value: comparable(value, opaque))
        if kind != "tool" or lost:
            return Step(link, kind, name, encoded, lost=lost)
        return Step(link, kind, name, encoded | {"$config": {}}, watch=watch(given, _holders(function, opaque)))

    return wrapper_of(Definition(function, kind=kind, name=name, ignore=(), mutates=False, is_static=True), new_step)


def _holders(function: Callable[..., Any], opaque: list[object]) -> dict[str, Holder]:
    """Any tool can ask for the graph's context and config, whether or not it takes them as arguments."""
    config = import_module("langchain_core.runnables.config").var_child_runnable_config.get() or {}
    settings = {key: value for key, value in _settings(config).items() if not _OF_ONE_RUN.fullmatch(key)}
    injected = (value for value in opaque if layouts.layout_of(type(value)))
    settings |= {f"injected {number}": value for number, value in enumerate(injected, 1)}
    return {
        "$context": Holder(context_of(config)),
        **{f"$config.{key}": Holder(value) for key, value in settings.items()},
        **holders_of(function, import_module("langchain_core.tools").BaseTool.model_fields),
    }


def settings_of(config: Any) -> dict[str, Any]:
    """Returns what the user put in a RunnableConfig."""
    return {key: as_given(value) for key, value in _settings(config).items()}


def context_of(config: Any) -> object:
    return getattr(config.get("configurable", {}).get("__pregel_runtime"), "context", None)


def _settings(config: Any) -> dict[str, Any]:
    given = (config or {}).get("configurable", {})
    return {key: value for key, value in given.items() if not key.startswith("__") and key not in _CHECKPOINT_KEYS}


def become(obj: Any, members: Callable[[Any], dict[str, Any]]) -> None:
    """Gives an object a subclass of its own class, once. LangGraph copies its objects, and the copies keep that."""
    if not hasattr(obj, "_playhead_original"):
        obj.__class__ = _subclass(obj.__class__, members)


@functools.cache
def _subclass(cls: type, members: Callable[[Any], dict[str, Any]]) -> Any:
    namespace = {"__slots__": (), "__module__": cls.__module__, "_playhead_original": cls}
    return type(cls.__name__, (cls,), namespace | members(cls))


def instrument_tools(tools: Iterable[Any]) -> None:
    base = import_module("langchain_core.tools").BaseTool
    for tool in tools:
        if not isinstance(tool, base):
            raise TypeError(f"tools= takes LangChain tools, not a {type(tool).__name__}. Use playhead.boundary for it")
        if "func" in type(tool).model_fields:
            bodies = ["func", "coroutine"]
        else:  # The `_arun` that a class inherits calls its `_run`.
            bodies = ["_run"] if type(tool)._arun is base._arun else ["_run", "_arun"]
        for attribute in bodies:
            body = getattr(tool, attribute, None)
            if body is not None and definition_of(body) is None:
                vars(tool)[attribute] = boundary(body, "tool", tool.name, _describer(body))


@functools.cache
def instrument_tool_nodes() -> None:
    """Instruments every ToolNode as it is called. A graph does not show those that its nodes' own code calls."""
    cls = import_module("langgraph.prebuilt").ToolNode
    invoke, invoke_async = cls.invoke, cls.ainvoke

    @functools.wraps(invoke)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        instrument_tools(self.tools_by_name.values() if current_link() else ())
        return invoke(self, *arguments, **options)

    @functools.wraps(invoke_async)
    async def call_async(self: Any, *arguments: Any, **options: Any) -> Any:
        instrument_tools(self.tools_by_name.values() if current_link() else ())
        return await invoke_async(self, *arguments, **options)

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
    """Returns the part of an injected argument that the user chose. Earlier snapshots cover a runtime's state."""
    if isinstance(value, import_module("langgraph.prebuilt").ToolRuntime):
        settings = settings_of(value.config)
        return {"tool_call_id": value.tool_call_id, "context": as_given(value.context), "config": settings}
    if isinstance(value, import_module("langgraph.store.base").BaseStore):
        return "<store>"
    if isinstance(value, dict) and {"configurable", "callbacks"} <= value.keys():
        return settings_of(value)
    return value
