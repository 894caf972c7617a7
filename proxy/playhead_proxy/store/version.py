"""The format's version, which changes apart from Playhead's, and the way from each version to the next.

The key and the coding of the version record itself never change, so that any release can tell what it is looking at.
"""

from collections.abc import Callable

from playhead_proxy.store import keys
from playhead_proxy.store.errors import Damage, Refusal
from playhead_proxy.store.table import Table

CURRENT = 2

MIGRATIONS: dict[int, Callable[[Table], None]] = {
    1: lambda table: None,  # Format 2 only adds to a call's record, so no record needs rewriting.
}
"""To change the format, raise CURRENT and add the function that converts a store, under the version that it reads."""


def stamp(table: Table) -> None:
    table.put(keys.FORMAT, CURRENT)


def check(table: Table) -> int:
    """The store's version, unless this release cannot use it."""
    try:
        found: int = table.need(keys.FORMAT)
    except Damage as error:
        raise Damage("its format version cannot be read, so it may be another program's database") from error
    if found > CURRENT:
        raise Refusal(f"has format {found}, but this Playhead reads formats up to {CURRENT}. Upgrade Playhead.")
    return found


def migrate(table: Table) -> None:
    """All steps share one transaction, so a crash leaves the old format whole."""
    for old in range(check(table), CURRENT):
        MIGRATIONS[old](table)
    stamp(table)
