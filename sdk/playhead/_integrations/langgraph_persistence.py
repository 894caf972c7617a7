"""LangGraph's checkpointers and stores.

A checkpointer's reads are steps. Its writes are not: they hold what the nodes' snapshots do, under ids that differ in
every run, and they are made in the background in no fixed order. A replay drops them.
"""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, TypeVar

from playhead._boundary.decorator import boundary
from playhead._boundary.wrap import wrap
from playhead._client.link import current_link, replaying
from playhead._errors import ReplayMiss
from playhead._integrations import langgraph_steps as steps

T = TypeVar("T")
_READS = ("get_tuple", "get_delta_channel_history", "get_transcript")
_WRITES = ("put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune")
_STORE_READS, _STORE_WRITES = ("get", "search", "list_namespaces"), ("put", "delete")
_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")
_TASK_ID = re.compile(r":[0-9a-f-]{36}")

# A saver's methods call one another. Only the outermost call is a step.
_is_inside = ContextVar("playhead checkpointer", default=False)
# The latest checkpoint ids that this process made up, and those that it learnt by a read, which a replay learns too.
_written: deque[str] = deque(maxlen=1000)
_learnt: deque[str] = deque(maxlen=1000)


def instrument(database: T) -> T:
    """Anything else, such as the `True` that stands for a subgraph's checkpointer, is left alone."""
    steps.register_codecs()
    if isinstance(database, import_module("langgraph.checkpoint.base").BaseCheckpointSaver):
        steps.become(database, _saver_members)
    elif isinstance(database, import_module("langgraph.store.base").BaseStore):
        steps.become(database, _batch_members)
        writes = _both_forms(_STORE_WRITES)
        wrap(database, _both_forms(_STORE_READS) + writes, name="store", kind="memory", ignore="self", mutates=writes)
    return database


def disconnected(cls: Any) -> Any:
    def unavailable(*_: object) -> None:
        raise ReplayMiss(f"This {cls.__name__} has no database. Only what the run recorded can be read from it")

    def nothing(*_: object) -> None:
        return None

    async def nothing_async(*_: object) -> None:
        return None

    members: dict[str, Any] = {"conn": property(unavailable), "lock": property(unavailable), "__del__": nothing}
    members["setup"] = nothing_async if inspect.iscoroutinefunction(getattr(cls, "setup", None)) else nothing
    return instrument(object.__new__(type(cls.__name__, (cls,), members)))


def _both_forms(names: tuple[str, ...]) -> list[str]:
    return [*names, *(f"a{name}" for name in names)]


def _batch_members(cls: Any) -> dict[str, Any]:
    """A batch is a step if the agent sends it. The store's other methods are steps already, and send theirs later."""
    put = import_module("langgraph.store.base").PutOp
    as_step = {
        (method, writes): boundary(
            method, kind="memory", name=f"store.{name}", ignore=("self", "$variables"), mutates=writes
        )
        for name, method in (("batch", cls.batch), ("abatch", cls.abatch))
        for writes in (False, True)
    }

    def send(method: Any, store: Any, ops: Any) -> Any:
        if str(sys._getframe(2).f_globals.get("__name__")).startswith("langgraph.store."):
            return method(store, ops)
        ops = list(ops)
        return as_step[method, any(isinstance(op, put) for op in ops)](store, ops)

    def batch(store: Any, ops: Any) -> Any:
        return send(cls.batch, store, ops)

    async def abatch(store: Any, ops: Any) -> Any:
        return await send(cls.abatch, store, ops)

    return {"batch": batch, "abatch": abatch}


def _saver_members(cls: Any) -> dict[str, Any]:
    members = _lists(cls)
    for names, around in ((_READS, _read), (_WRITES, _write)):
        for name in names:
            if hasattr(cls, name):
                members[name], members[f"a{name}"] = around(name, getattr(cls, name), getattr(cls, f"a{name}"))
    return members


def _write(name: str, write: Any, write_async: Any) -> tuple[Any, Any]:
    def result(saver: Any, *arguments: Any, **options: Any) -> Any:
        if name != "put":
            return None
        config, checkpoint = (*arguments, *(options[key] for key in ("config", "checkpoint")[len(arguments) :]))[:2]
        _written.append(checkpoint["id"])
        return {"configurable": _address(config)["configurable"] | {"checkpoint_id": checkpoint["id"]}}

    @functools.wraps(write)
    def call(*arguments: Any, **options: Any) -> Any:
        made_up = result(*arguments, **options)
        with _inside():
            return made_up if replaying() else write(*arguments, **options)

    @functools.wraps(write_async)
    async def call_async(*arguments: Any, **options: Any) -> Any:
        made_up = result(*arguments, **options)
        with _inside():
            return made_up if replaying() else await write_async(*arguments, **options)

    return call, call_async


def _read(name: str, read: Callable[..., Any], read_async: Callable[..., Any]) -> tuple[Any, Any]:
    def body(saver: Any, config: Any, **options: Any) -> Any:
        with _inside():
            return _recordable(read(saver, config=config, **options))

    async def body_async(saver: Any, config: Any, **options: Any) -> Any:
        with _inside():
            return _recordable(await read_async(saver, config=config, **options))

    step, step_async = (steps.boundary(form, "memory", f"checkpoint.{name}", _asked) for form in (body, body_async))

    def call(saver: Any, config: Any, **options: Any) -> Any:
        if _is_inside.get() or current_link() is None:
            return read(saver, config=config, **options)
        return _learn(config, step(saver, config, **options))

    async def call_async(saver: Any, config: Any, **options: Any) -> Any:
        if _is_inside.get() or current_link() is None:
            return await read_async(saver, config=config, **options)
        return _learn(config, await step_async(saver, config, **options))

    return call, call_async


def _lists(cls: Any) -> dict[str, Any]:
    """A list of checkpoints is read whole, as LangGraph reads it."""

    async def collect(saver: Any, **options: Any) -> list[Any]:
        return [each async for each in cls.alist(saver, **options)]

    read, read_async = _read("list", lambda saver, **options: [*cls.list(saver, **options)], collect)

    def each(saver: Any, config: Any, **options: Any) -> Iterator[Any]:
        yield from read(saver, config, **options)

    async def each_async(saver: Any, config: Any, **options: Any) -> AsyncIterator[Any]:
        for found in await read_async(saver, config, **options):
            yield found

    return {"list": each, "alist": each_async}


@contextmanager
def _inside() -> Iterator[None]:
    token = _is_inside.set(True)
    try:
        yield
    finally:
        _is_inside.reset(token)


def _address(config: Any) -> dict[str, Any]:
    given = (config or {}).get("configurable", {})
    return {"configurable": {key: given[key] for key in _ADDRESS if key in given}}


def _asked(saver: Any, config: Any, **options: Any) -> dict[str, Any]:
    """Leaves out the ids that this process made up. A task's id is derived from its parent checkpoint's."""
    address = {key: value for key, value in _address(config)["configurable"].items() if value}
    if address.get("checkpoint_id") in _written and address["checkpoint_id"] not in _learnt:
        address["checkpoint_id"] = "<new>"
    parents = (config or {}).get("configurable", {}).get("checkpoint_map", {})
    if "checkpoint_ns" in address and any(parent not in _learnt for parent in parents.values()):
        address["checkpoint_ns"] = _TASK_ID.sub("", address["checkpoint_ns"])
    if options.get("before"):
        options["before"] = _asked(saver, options["before"])
    return address | options


def _recordable(found: Any) -> Any:
    """Some savers hand back the config that they were asked with, which holds the whole running graph."""
    if isinstance(found, list):
        return [_recordable(each) for each in found]
    return found._replace(config=_address(found.config)) if hasattr(found, "checkpoint") else found


def _learn(config: Any, found: Any) -> Any:
    known = _address(config)["configurable"].get("checkpoint_id")
    for each in found if isinstance(found, list) else [found]:
        if hasattr(each, "checkpoint") and each.checkpoint["id"] != known:
            _learnt.append(each.checkpoint["id"])
    return found
