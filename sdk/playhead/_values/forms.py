"""Chooses the form that writes a class or reads a tag. The user's codecs come before every built-in form."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from playhead._values import arrays, classes, containers, exceptions, models, scalars
from playhead._values.contract import ClassForm, Get, Put, Read, Refusal, TagForm, Tagged
from playhead._values.reflection import (
    ABSENT,
    ancestry,
    cached_by_class,
    class_attribute,
    descends,
    find,
    is_native,
    layout_bases,
    loaded,
    name_of,
)

_EXACT = (*containers.FORMS, *scalars.FORMS, arrays.ARRAY, models.CORE_URL)
_BY_TAG = {form.tag: form for form in (*_EXACT, arrays.SCALAR, exceptions.EXCEPTION)}
# The first that fits is used: an enum may also be a dataclass or a str.
_KINDS = (classes.ENUM, models.MODEL, models.SECRET, models.URL, classes.RECORD, classes.NAMED_TUPLE, classes.SUBCLASS)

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


def write(value: object, put: Put) -> Tagged:
    cls = type(value)
    if (codec := codec_for(cls)) is not None:
        return codec.write(value, put)
    if (form := form_of(cls)) is None:
        raise Refusal("its type is not supported")
    return {"$type": form.tag if isinstance(form, TagForm) else name_of(cls), **form.write(value, put)}


def reader(tag: str, *, has_fields: bool, by_codec: bool) -> Read:
    if by_codec:
        return codec_named(tag).read
    if tag in _BY_TAG:
        return _BY_TAG[tag].read
    if ":" not in tag:
        raise Refusal("this version of Playhead has no such type")
    cls = find(tag, lambda found: (kind := _kind_of(found)) is not None and kind.has_fields == has_fields)
    form = _kind_of(cls)
    assert form is not None
    return lambda data, get: form.read(cls, data, get)


def is_plain_class(cls: type) -> bool:
    """Whether its instances are nothing but their attributes, and can be made without running any of its code."""
    is_inert = class_attribute(cls, "__del__") is ABSENT and not models.MODEL.fits(cls)
    return is_inert and all(base is object or not is_native(base) for base in layout_bases(cls))


@cached_by_class
def form_of(cls: type) -> TagForm | ClassForm | None:
    for form in _EXACT:
        if loaded(*form.where.rsplit(".", 1)) is cls:
            return form
    if issubclass(cls, BaseException):
        return exceptions.EXCEPTION
    if descends(cls, "numpy", "generic") and is_native(cls):
        return arrays.SCALAR
    return _kind_of(cls)


def _kind_of(cls: type) -> ClassForm | None:
    return next((form for form in _KINDS if form.fits(cls)), None)
