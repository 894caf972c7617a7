"""Threads, multiprocessing and pools. A pool's workers belong to nobody: each task brings its own scope.

Commands that `subprocess` starts. Python reads its scope from a variable; any other has it in its proxy URL.

Carries the current run and parent to wherever work is handed: threads, pools and child processes.

Only Playhead's own context variable is carried. The agent's behave as they always have.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from playhead import _context
from playhead._context import stamps
from playhead._hook import addresses, patching


class _Task:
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
        return _arrive_with, (self._scope, self._function)


class _Inheritance:
    """Unpickled with its Process, in the main thread of a child that was not forked."""

    def __init__(self, scope: _context.Scope) -> None:
        self._scope = scope

    def __reduce__(self) -> tuple[object, ...]:
        return _arrive_in, (self._scope,)


def _connect() -> None:
    """A child needs its requests stamped even if none of its code uses the SDK."""
    from playhead._client import link

    link.current()


def _arrive_with(scope: _context.Scope, function: Callable[..., Any]) -> _Task:
    _connect()
    return _Task(scope, function)


def _arrive_in(scope: _context.Scope) -> None:
    _connect()
    _context.held.set(scope)


def carry_into_threads(threading: Any) -> None:
    real = threading.Thread.start

    def start(self: Any) -> None:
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

    patching.wrap(threading.Thread, "start", start)


def carry_into_processes(module: Any) -> None:
    real = module.BaseProcess.start

    def start(self: Any) -> None:
        scope = _context.current()
        if not scope.is_empty:
            self._playhead_scope = _Inheritance(scope)
        try:
            real(self)
        finally:
            vars(self).pop("_playhead_scope", None)

    patching.wrap(module.BaseProcess, "start", start)


def carry_into_executor(executor: Any) -> None:
    _carry_per_task(executor, "submit")


def carry_into_pools(module: Any) -> None:
    start = _Task(_context.ROOT, module.Pool.__init__)
    patching.wrap(module.Pool, "__init__", lambda *arguments, **options: start(*arguments, **options))
    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        _carry_per_task(module.Pool, method, keyword="func")


def _carry_per_task(pool: Any, method: str, keyword: str | None = None) -> None:
    real = getattr(pool, method)
    # Handing a task over may start a worker.
    outside = _Task(_context.ROOT, real)

    def hand_over(self: object, /, *arguments: Any, **options: Any) -> object:
        scope = _context.current()
        if scope is not _context.ROOT:
            if arguments:
                arguments = (_Task(scope, arguments[0]), *arguments[1:])
            elif keyword in options:
                options[keyword] = _Task(scope, options[keyword])
        return outside(self, *arguments, **options)

    patching.wrap(pool, method, hand_over)


_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "ws_proxy", "wss_proxy")
_POSITION_OF_ENV = 10
# What is left of a password without these is a token, which the child needs too.
_NOT_THE_TOKEN = re.compile(r"^x$|(^|~)([0-9a-f]{16})?\.([0-9a-f]{16})?$")


def carry_into_commands(subprocess: Any) -> None:
    real = subprocess.Popen.__init__

    def start(self: object, /, *arguments: Any, **options: Any) -> None:
        scope = _context.current()
        if not scope.is_empty:
            if len(arguments) > _POSITION_OF_ENV:
                before, (given, *after) = arguments[:_POSITION_OF_ENV], arguments[_POSITION_OF_ENV:]
                arguments = (*before, _environment(given, scope), *after)
            else:
                options["env"] = _environment(options.get("env"), scope)
        real(self, *arguments, **options)

    patching.wrap(subprocess.Popen, "__init__", start)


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


_PATCHES = {
    "threading": carry_into_threads,
    "concurrent.futures.thread": lambda module: carry_into_executor(module.ThreadPoolExecutor),
    "concurrent.futures.process": lambda module: carry_into_executor(module.ProcessPoolExecutor),
    "multiprocessing.process": carry_into_processes,
    "multiprocessing.pool": carry_into_pools,
    "subprocess": carry_into_commands,
}


def install() -> None:
    while _PATCHES:
        patching.after(*_PATCHES.popitem())
