"""The user's own conversions. They come before every built-in form."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from playhead._values.classes import ancestry, name_of
from playhead._values.contract import Get, Put, Refusal, Tagged

T = TypeVar("T")


class Codec(NamedTuple):
    name: str
    encode: Callable[[Any], object]
    decode: Callable[[Any], object]

    def write(self, value: object, put: Put) -> Tagged:
        return {"$type": self.name, "$value": put(self.encode(value), ""), "$codec": True}

    def read(self, data: Tagged, get: Get) -> object:
        content = get(data["$value"])
        try:
            return self.decode(content)
        except Exception as error:
            raise Refusal(f"its codec raised {type(error).__name__}: {error}") from error


_codecs: dict[type, Codec] = {}


def register_codec(
    cls: type[T], encode: Callable[[T], object], decode: Callable[[Any], T], *, name: str | None = None
) -> None:
    """Teach Playhead to record instances of `cls` and of its subclasses.

    `encode` turns one into any value that Playhead can record, and `decode` turns that back. `decode` is given what a
    fixture holds, so it must not unpickle or evaluate it. `name` stands in recordings in place of the class's name.
    """
    if not isinstance(cls, type) or not callable(encode) or not callable(decode):
        raise TypeError("register_codec takes a class and two functions")
    if cls in (object, type(None), bool, int, float, str, list, dict):
        raise ValueError(f"{cls.__name__} is recorded as plain JSON and cannot have a codec")
    codec = Codec(name or name_of(cls), encode, decode)
    for other, registered in list(_codecs.items()):
        # The same class defined again, as by a reload, may take its name over.
        if registered.name == codec.name and name_of(other) != name_of(cls):
            raise ValueError(f"the codec name {codec.name} is taken by {name_of(other)}")
    _codecs.pop(cls, None)
    _codecs[cls] = codec


def codec_for(cls: type) -> Codec | None:
    """The codec of the class or of its nearest base."""
    return next((_codecs[base] for base in ancestry(cls) if base in _codecs), None) if _codecs else None


def codec_named(name: str) -> Codec:
    """The newest codec of this name, else the only one whose name differs just in its module."""
    by_name = {codec.name: codec for codec in list(_codecs.values())}
    if name in by_name:
        return by_name[name]
    alike = [codec for other, codec in by_name.items() if other.rpartition(":")[2] == name.rpartition(":")[2]]
    if len(alike) != 1:
        raise Refusal("its codec is not registered. Call playhead.register_codec before the boundary is reached")
    return alike[0]
