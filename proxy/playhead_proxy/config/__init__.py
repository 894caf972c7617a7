"""What users write in files: the settings, their matching rules, and the one validator that eval suites use too.

A table of a file is declared once, as a subclass of `validation.Table`. Each key is a field with its type, its default
and a docstring. The check, the error messages and the manual's reference are all made from that declaration.

These always hold:

- Every mistake is a `ConfigError` with the place of its key. Whoever read the file adds the file's name and the line.
- The validator never repeats a value in a message, because a user may have put a key where its name belongs.
- A fixture is untrusted. Its patterns run under a time limit, and its rules never let a request out or a secret in.
- `validation` and `keys` import msgspec, so they are imported only when there is a table to check.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from playhead_proxy.errors import PlayheadError

type Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value, as in `("volatile", 0, "pattern")`."""


class ConfigError(ValueError):
    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(problem)
        self.place = place


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Reports a `ValueError` or `PlayheadError` from the block as a `ConfigError` at this place. Blocks may nest."""
    try:
        yield
    except (ValueError, PlayheadError) as error:
        inner = error.place if isinstance(error, ConfigError) else ()
        raise ConfigError((*place, *inner), str(error)) from None
