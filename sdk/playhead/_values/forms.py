"""Which form writes a class, and which reads a tag."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from playhead._values import arrays, containers, enums, exceptions, models, records, scalars, subclasses, times
from playhead._values.classes import ABSENT, class_attribute, descends, find, loaded, name_of
from playhead._values.codecs import codec_for, codec_named
from playhead._values.contract import ClassForm, Get, Put, Refusal, TagForm, Tagged
from playhead._values.instances import is_native, layout_bases

_EXACT = (*containers.FORMS, *scalars.FORMS, *times.FORMS, arrays.ARRAY, models.CORE_URL)
_BY_TAG = {form.tag: form for form in (*_EXACT, arrays.SCALAR, exceptions.EXCEPTION)}
# The first that fits is used: an enum may also be a dataclass or a str.
_KINDS = (enums.ENUM, models.MODEL, models.SECRET, models.URL, records.RECORD, records.NAMED_TUPLE, subclasses.SUBCLASS)

# Weak, or a class defined in a function would outlive its call and make the next one ambiguous.
_chosen: "WeakKeyDictionary[type, TagForm | ClassForm]" = WeakKeyDictionary()


def write(value: object, put: Put) -> Tagged:
    cls = type(value)
    if (codec := codec_for(cls)) is not None:
        return codec.write(value, put)
    if (form := _chosen.get(cls)) is None:
        form = _chosen[cls] = _choose(cls)
    return {"$type": form.tag if isinstance(form, TagForm) else name_of(cls), **form.write(value, put)}


def reader(tag: str, *, has_fields: bool, by_codec: bool) -> Callable[[Tagged, Get], object]:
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


def has_form(cls: type) -> bool:
    try:
        _choose(cls)
    except Refusal:
        return False
    return True


def is_plain_class(cls: type) -> bool:
    """Whether its instances are nothing but their attributes, and can be made without running any of its code."""
    is_inert = class_attribute(cls, "__del__") is ABSENT and not models.MODEL.fits(cls)
    return is_inert and all(base is object or not is_native(base) for base in layout_bases(cls))


def _choose(cls: type) -> TagForm | ClassForm:
    for form in _EXACT:
        if loaded(form.module, form.name) is cls:
            return form
    if issubclass(cls, BaseException):
        return exceptions.EXCEPTION
    if descends(cls, "numpy", "generic") and is_native(cls):
        return arrays.SCALAR
    if (kind := _kind_of(cls)) is None:
        raise Refusal("its type is not supported")
    return kind


def _kind_of(cls: type) -> ClassForm | None:
    return next((form for form in _KINDS if form.fits(cls)), None)
