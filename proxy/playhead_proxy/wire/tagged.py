"""The SDK's values, which are JSON with a `$type` on whatever JSON cannot say. See docs/internals/protocol.md."""

from collections.abc import Mapping

from playhead_proxy.model import Json

OBJECTS = "$objects"
"""Says which objects a call was made on. Its values are new in each process, so they are not compared."""
VARIABLES = "$variables"
"""What a call's code reads from around it, by name. A name is compared only if both sides have it."""
STATE = ("$self", "$context", "$config", "$environment", "$secrets", VARIABLES)
"""What a call depends on besides its parameters. These stand among its arguments, and are compared like them."""


def parameters(arguments: Mapping[str, Json]) -> dict[str, Json]:
    """Returns the arguments that the caller passed."""
    return {name: value for name, value in arguments.items() if name != OBJECTS and name not in STATE}


def compared(arguments: Mapping[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in arguments.items() if name != OBJECTS}


def changes_in(changed: Json) -> list[Mapping[str, Json]]:
    """Returns the changes that a result's `changed` lists, whoever wrote it."""
    listed = changed.get("changes") if isinstance(changed, Mapping) else None
    return [each for each in listed if isinstance(each, Mapping)] if isinstance(listed, list | tuple) else []


def plain(value: Json) -> Json:
    """Drops the tags, for people and for checks. A dataclass becomes its fields, and a Decimal its text."""
    if isinstance(value, Mapping):
        if "$type" in value and "$value" in value:
            inner = value["$value"]  # Its own names are the user's, even if they start with `$`.
            return (
                {name: plain(each) for name, each in inner.items()}
                if value["$type"] == "dict" and isinstance(inner, Mapping)
                else plain(inner)
            )
        return {name: plain(each) for name, each in value.items() if not ("$type" in value and name.startswith("$"))}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def without_modules(value: Json) -> Json:
    """Drops each type's module, since one class is `__main__:Order` in a script and `shop.agent:Order` in a test."""
    if isinstance(value, Mapping):
        return {
            name: each.rpartition(":")[2] if name == "$type" and isinstance(each, str) else without_modules(each)
            for name, each in value.items()
        }
    return [without_modules(each) for each in value] if isinstance(value, list | tuple) else value


def typed_like(value: Json, model: Json) -> Json:
    """Gives a value that a person wrote as plain JSON the types that a recorded one has in the same places."""
    if value is None or (isinstance(value, Mapping) and "$type" in value):
        return value
    if isinstance(model, Mapping) and "$type" in model and "$value" in model:
        inner = model["$value"]
        if isinstance(inner, str) and isinstance(value, int | float) and model["$type"] == "decimal":
            value = str(value)
        return {"$type": model["$type"], "$value": typed_like(value, inner)} if type(value) is type(inner) else value
    if isinstance(value, Mapping) and isinstance(model, Mapping):
        fields = {name: typed_like(each, model.get(name)) for name, each in value.items()}
        return {"$type": model["$type"], **fields} if "$type" in model else fields
    if isinstance(value, list) and isinstance(model, list) and model:
        return [typed_like(each, model[min(index, len(model) - 1)]) for index, each in enumerate(value)]
    return value
