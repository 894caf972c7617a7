"""Carries the current scope to wherever work is handed: threads, pools and child processes.

Only Playhead's own context variable is carried; the agent's behave as they always have. A pool's workers belong to no
scope, because each task brings its own. A Python child of `subprocess` reads its scope from a variable, and any other
child has it in its proxy URL.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from playhead import _context
from playhead._context import stamps
from playhead._hook import addresses, patching

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "ws_proxy", "wss_proxy")
_POSITION_OF_ENV = 10
# What is left of a password without these is a token, which the child needs too.
_NOT_THE_TOKEN = re.compile(r"^x$|(^|~)([0-9a-f]{16})?\.([0-9a-f]{16})?$")

_connect: Callable[[], object] | None = None


def install(connect: Callable[[], object]) -> None:
    """A child process calls `connect` when work reaches it, so that its requests are stamped with the scope."""
    global _connect
    if _connect is None:
        _connect = connect
        patching.after("threading", _carry_into_threads)
        patching.after("concurrent.futures.thread", lambda pools: _carry_per_task(pools.ThreadPoolExecutor, "submit"))
        patching.after("concurrent.futures.process", lambda pools: _carry_per_task(pools.ProcessPoolExecutor, "submit"))
        patching.after("multiprocessing.process", _carry_into_processes)
        patching.after("multiprocessing.pool", _carry_into_pools)
        patching.after("subprocess", _carry_into_commands)


class _Task:
    """A function that runs inside a scope, in whichever thread or process calls it."""

    def __init__(self, scope: _context.Scope, function: Callable[..., Any]) -> None:
        self._scope = scope
        self._function = function

    def __call__(self, /, *arguments: object, **options: object) -> Any:
        token = _context.held.set(self._scope)
        try:
            return self._function(*arguments, **options)
        finally:
            _context.held.reset(token)

    def __reduce__(self) -> tuple[object, ...]:
        return _arrive_with, (_connect, self._scope, self._function)


class _Inheritance:
    """It is unpickled with its Process, in the main thread of a child that was not forked."""

    def __init__(self, scope: _context.Scope) -> None:
        self._scope = scope

    def __reduce__(self) -> tuple[object, ...]:
        return _arrive_in, (_connect, self._scope)


def _arrive_with(connect: Callable[[], object], scope: _context.Scope, function: Callable[..., Any]) -> _Task:
    connect()
    return _Task(scope, function)


def _arrive_in(connect: Callable[[], object], scope: _context.Scope) -> None:
    connect()
    _context.held.set(scope)


def _carry_into_threads(threading: Any) -> None:
    @patching.around(threading.Thread, "start")
    def start(real: Any, self: Any) -> None:
        scope = _context.current()
        if scope is not _context.ROOT and self.ident is None:
            task, own = _Task(scope, self.run), vars(self).get("run")

            def run() -> None:
                del self.run
                if own is not None:
                    self.run = own
                task()

            self.run = run
        real(self)


def _carry_into_processes(module: Any) -> None:
    @patching.around(module.BaseProcess, "start")
    def start(real: Any, self: Any) -> None:
        scope = _context.current()
        if not scope.is_empty:
            self._playhead_scope = _Inheritance(scope)
        try:
            real(self)
        finally:
            vars(self).pop("_playhead_scope", None)


def _carry_into_pools(module: Any) -> None:
    patching.around(module.Pool, "__init__")(_outside)
    _carry_per_task(module.Pool, "apply_async", "_map_async", "imap", "imap_unordered", keyword="func")


def _carry_per_task(pool: Any, *methods: str, keyword: str | None = None) -> None:
    @patching.around(pool, *methods)
    def hand_over(real: Any, self: object, /, *arguments: Any, **options: Any) -> object:
        scope = _context.current()
        if scope is not _context.ROOT:
            if arguments:
                arguments = (_Task(scope, arguments[0]), *arguments[1:])
            elif keyword in options:
                options[keyword] = _Task(scope, options[keyword])
        return _outside(real, self, *arguments, **options)


def _outside(method: Any, /, *arguments: object, **options: object) -> object:
    """Calls a pool's method in no scope, because it may start a worker."""
    return _Task(_context.ROOT, method)(*arguments, **options)


def _carry_into_commands(subprocess: Any) -> None:
    @patching.around(subprocess.Popen, "__init__")
    def start(real: Any, self: object, /, *arguments: Any, **options: Any) -> None:
        scope = _context.current()
        if not scope.is_empty:
            if len(arguments) > _POSITION_OF_ENV:
                before, (given, *after) = arguments[:_POSITION_OF_ENV], arguments[_POSITION_OF_ENV:]
                arguments = (*before, _environment(given, scope), *after)
            else:
                options["env"] = _environment(options.get("env"), scope)
        real(self, *arguments, **options)


def _environment(given: Mapping[Any, Any] | None, scope: _context.Scope) -> dict[Any, Any]:
    variables = dict(os.environ if given is None else given)
    if "PLAYHEAD_URL" in variables:
        variables[_context.VARIABLE] = str(scope)
    for name, value in variables.items():
        if isinstance(name, str) and isinstance(value, str) and name.lower() in _PROXY_VARIABLES:
            variables[name] = _with_scope(value, scope)
    return variables


def _with_scope(url: str, scope: _context.Scope) -> str:
    address = stamps.proxy_address()
    if not address[1] or addresses.of_url(url) != address:
        return url
    credentials, _, place = url.rpartition("://")[2].rpartition("@")
    user, _, password = credentials.partition(":")
    token = _NOT_THE_TOKEN.sub("", password)
    name, _, ids = str(scope).partition(":")
    return f"http://{name if scope.run else user or name}:{token + '~' if token else ''}{ids}@{place}"
