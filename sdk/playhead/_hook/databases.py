"""The file guard for SQLite and dbm, which open their files in native code.

Programs open SQLite for writing even if they only read. So a connection is let through, and SQLite's authorizer refuses
the statements that would change a file.
"""

from __future__ import annotations

import _thread
import os
import sys

from playhead._hook import files, imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The numbers of https://sqlite.org/c3ref/c_alter_table.html
_OK, _DENY, _IGNORE = 0, 1, 2
_CREATE_INDEX, _CREATE_TRIGGER, _DELETE, _INSERT, _PRAGMA, _UPDATE, _ATTACH, _ANALYZE = 1, 7, 9, 18, 19, 23, 24, 28
_STORED_PRAGMAS = ("user_version", "application_id", "schema_version", "auto_vacuum", "incremental_vacuum")

_state = _thread._local()
may_be_open = True
"""Set by each new connection, and cleared by whoever finds that none is left."""


def install() -> None:
    sys.addaudithook(_audit)
    for name in ("sqlite3.dbapi2", "sqlite3"):
        imports.after(name, _watch_sqlite)
    for name in ("dbm.gnu", "dbm.ndbm"):
        imports.after(name, _watch_dbm)


def guard(connection: Any) -> None:
    """The authorizer asks for the fence each time, so it does nothing once the guard is off."""
    cursor = sys.modules["_sqlite3"].Cursor(connection)  # A plain one, whatever the connection's row factory is.
    main = os.fsdecode(cursor.execute("PRAGMA database_list").fetchall()[0][2])
    cursor.close()

    def authorize(action: int, first: str | None, second: str | None, database: str | None, _: object) -> int:
        if not (fence := files.in_force()):
            return _OK
        try:
            if action == _ATTACH and first:
                _check_opening(fence, first)
            elif main and database in ("main", None):
                if action == _PRAGMA and second and str(first).lower() == "journal_mode":
                    # It is stored in the file, and changes no answer.
                    return _OK if fence.permits(main, files.CHANGED) else _IGNORE
                if _writes(action, first, second):
                    fence.change(main)
        except PermissionError:
            return _DENY
        return _OK

    connection.set_authorizer(authorize)


def _writes(action: int, first: str | None, second: str | None) -> bool:
    if action == _PRAGMA:
        return second is not None and str(first).lower() in _STORED_PRAGMAS
    if action == _INSERT:
        # SQLite asks this even for CREATE TABLE IF NOT EXISTS of a table that exists. A new one also asks for UPDATE.
        return first != "sqlite_master"
    # What is left of ATTACH is that of VACUUM, which has no file name.
    return action in (_UPDATE, _DELETE, _CREATE_INDEX, _CREATE_TRIGGER, _ANALYZE, _ATTACH)


def _check_opening(fence: files.Fence, database: Any, *, only_if_new: bool = False) -> None:
    name = os.fsdecode(database)
    if name.startswith("file:"):
        from urllib.parse import parse_qsl, unquote, urlsplit

        parts = urlsplit(name)
        if dict(parse_qsl(parts.query)).get("mode") in ("ro", "memory"):
            return
        name = unquote(parts.path)
    if name not in ("", ":memory:"):
        fence.open(files.absolute(name), os.O_RDWR | os.O_CREAT | (os.O_EXCL if only_if_new else 0))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    global may_be_open
    if event != "sqlite3.connect":
        return
    may_be_open = True
    if fence := files.in_force():
        # A connection that is made some other way gets no authorizer, so it counts as a write.
        _check_opening(fence, arguments[0], only_if_new=getattr(_state, "is_connecting", False))


def _watch_sqlite(module: Any) -> None:
    real = module.connect

    def connect(*arguments: object, **options: object) -> object:
        if not files.in_force() or getattr(_state, "is_connecting", False):
            return real(*arguments, **options)
        _state.is_connecting = True
        try:
            connection = real(*arguments, **options)
        finally:
            _state.is_connecting = False
        guard(connection)
        return connection

    imports.wrap(module, "connect", connect)


def _watch_dbm(module: Any) -> None:
    real = module.open
    suffixes = ("",) if module.__name__ == "dbm.gnu" else (".db", ".dir", ".pag")

    def checked(path: Any, flag: str = "r", *arguments: object) -> object:
        if flag[:1] != "r" and (fence := files.in_force()):
            for suffix in suffixes:
                fence.open(files.absolute(path) + suffix, os.O_RDWR | os.O_CREAT)
        return real(path, flag, *arguments)

    imports.wrap(module, "open", checked)
