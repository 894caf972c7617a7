"""Which run and which boundary the running code is inside.

A `Scope` says so, and a context variable holds it. `propagation` carries it into threads, pools and child processes,
and `stamps` adds it to the requests that the proxy reads.

Threads and tasks can outlive the block that started them, so a scope that has closed counts for nothing: whoever still
holds it is in the nearest open scope around it. The start-up hook may import this file and `stamps`, so they import
only what Python has loaded already.
"""

from __future__ import annotations

import os
from _collections_abc import Iterator, Mapping
from _contextvars import ContextVar

VARIABLE = "PLAYHEAD_CONTEXT"


class Run:
    __slots__ = ("id", "quoted_name")

    def __init__(self, id: str, quoted_name: str) -> None:
        self.id = id
        self.quoted_name = quoted_name


class Scope:
    __slots__ = ("is_open", "outer", "parent", "run")

    def __init__(self, run: Run | None, parent: str | None, outer: Scope | None = None) -> None:
        self.run = run
        self.parent = parent
        self.outer = outer
        self.is_open = True

    def __str__(self) -> str:
        """`NAME:RUN_ID.PARENT`, the form in which a scope reaches another process."""
        name, run_id = (self.run.quoted_name, self.run.id) if self.run else ("-", "")
        return f"{name}:{run_id}.{self.parent or ''}"

    def __reduce__(self) -> tuple[object, ...]:
        return parse, (str(self),)

    def outwards(self) -> Iterator[Scope]:
        """Yields this scope and those around it, nearest first."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer

    @property
    def is_empty(self) -> bool:
        return self.run is None and self.parent is None


def parse(text: str) -> Scope:
    name, _, ids = text.partition(":")
    run_id, _, parent = ids.partition(".")
    return Scope(Run(run_id, name) if run_id else None, parent or None)


def inherited_scope(environment: Mapping[str, str]) -> Scope:
    """Returns the scope that a process with these variables was started in."""
    return parse(environment.get(VARIABLE, ""))


ROOT = inherited_scope(os.environ)
held: ContextVar[Scope] = ContextVar("playhead", default=ROOT)


def current() -> Scope:
    scope = held.get()
    while not scope.is_open:
        scope = scope.outer or ROOT
    return scope


def new_id() -> str:
    """It does not use `random`, whose stream is the agent's."""
    return os.urandom(8).hex()
