"""What the encoder, the decoder and the forms of each type agree on."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")

Json: TypeAlias = "bool | int | float | str | list[Any] | dict[str, Any] | None"
Tagged: TypeAlias = dict[str, Any]
Put: TypeAlias = Callable[[object, str], Any]
"""Encodes a part of a value. The text says where the part stands in it, such as `.name` or `[2]`."""
Get: TypeAlias = Callable[[Any], Any]
"""Decodes a part of a value."""
Write: TypeAlias = Callable[[Any, Put], Tagged]
"""Gives every key of a tagged value but `$type`."""
Read: TypeAlias = Callable[[Tagged, Get], object]

MAX_DEPTH = 100
_STEPS_SHOWN = 12


class TagForm(NamedTuple):
    """How one type with a fixed tag is written and read. `where` is its module and name, as in `uuid.UUID`."""

    where: str
    write: Write
    read: Read
    alias: str = ""

    @property
    def tag(self) -> str:
        return self.alias or self.where.rpartition(".")[2].lower()


class ClassForm(NamedTuple):
    """How a kind of user's class is written and read."""

    fits: Callable[[type], bool]
    write: Write
    read: Callable[[type, Tagged, Get], object]
    has_fields: bool


class Unencodable(Exception):
    """A value has no form that would come back as itself."""

    def __init__(self, type_name: str, reason: str) -> None:
        super().__init__(type_name, reason)
        self.steps: list[str] = []  # Innermost first: each container adds its own as the exception passes.

    def __str__(self) -> str:
        type_name, reason = self.args
        where = "".join(self.steps[::-1][:_STEPS_SHOWN]) + ("..." if len(self.steps) > _STEPS_SHOWN else "")
        return (
            f"cannot encode the {type_name} at value{where}: {reason}. "
            "Register a codec with playhead.register_codec, or leave the argument out with ignore="
        )


class Undecodable(Exception):
    """Encoded data cannot be rebuilt in this process."""

    def __init__(self, type_name: str, reason: str) -> None:
        super().__init__(type_name[:200], reason[:500])

    def __str__(self) -> str:
        return "cannot decode {}: {}".format(*self.args)


class Refusal(Exception):
    """A form's reason to turn something down. The encoder or decoder adds the type's name."""


def expect(data: object, kind: type[T]) -> T:
    """The data, if it is of exactly this type, so that using it runs nobody's code."""
    if type(data) is not kind:
        raise Refusal(f"it is malformed: a {kind.__name__} was expected")
    return data


def is_text(text: str) -> bool:
    """Whether UTF-8 can carry the string. It cannot carry a lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def is_plain_key(key: object) -> bool:
    return type(key) is str and key[:1] != "$" and (key.isascii() or is_text(key))
