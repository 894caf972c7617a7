"""Takes out of a model call the parts that `--tolerate` can name.

The places do not collide between dialects, so they are all tried, and a request need not be recognised first.
"""

from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import Any

from playhead_proxy.wire.providers import PROVIDERS, model_span

type Path = tuple[str | int, ...]
type _Object = dict[str, Any]
type _Place = tuple[Path, _Object]

ASPECTS = ("system", "tool-descriptions", "model")

_SYSTEM_FIELDS = [name for each in PROVIDERS for name in each.system_fields]
_HISTORIES = [name for each in PROVIDERS for name in each.history_fields]
_SYSTEM_ROLES = ("system", "developer", "SYSTEM", "System")

_TOOL_LISTS = [name for each in PROVIDERS for name in each.tool_lists]
_WITHIN_SCHEMAS = (
    *("items", "prefixItems", "contains", "additionalItems", "additionalProperties", "propertyNames"),
    *("anyOf", "any_of", "oneOf", "allOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"),
)
# In these the user chooses the names, so a member called `description` is a parameter.
_SCHEMAS_BY_NAME = (
    *("properties", "patternProperties", "dependentSchemas", "$defs", "defs", "definitions"),
    *(name for each in PROVIDERS for name in each.parameter_maps),
)
# A description is looked for only along these names. So one in a default, an example or an enum stays.
_ONWARD = frozenset(_WITHIN_SCHEMAS).union(*(each.tool_fields for each in PROVIDERS))


def set_aside(tree: dict[str, Any], aspects: Collection[str]) -> dict[Path, object]:
    """Takes `aspects` out of a model call's canonical form, in place, and returns each part by where it stood.

    The leading system messages are one part, a list, at the path of the history that they led. A model that was in
    the URL is at `("path",)`.
    """
    removed: dict[Path, object] = {}
    body = tree["body"] if isinstance(tree.get("body"), dict) else {}
    if "system" in aspects:
        removed.update(_system(body))
    if "tool-descriptions" in aspects:
        removed.update(_descriptions(body))
    if "model" in aspects:
        removed.update(_model(tree, body))
    return removed


def _system(body: _Object) -> Iterator[tuple[Path, object]]:
    for name in _SYSTEM_FIELDS:
        if name in body:
            yield ("body", name), body.pop(name)
    for name in _HISTORIES:
        if isinstance(history := body.get(name), list) and (leading := list(takewhile(_is_system, history))):
            del history[: len(leading)]
            yield ("body", name), leading


def _is_system(message: object) -> bool:
    # A developer item that brings tools with it is more than a prompt.
    return isinstance(message, dict) and message.get("role") in _SYSTEM_ROLES and "tools" not in message


def _descriptions(body: _Object) -> Iterator[tuple[Path, object]]:
    pending = [place for name in _TOOL_LISTS for place in _objects(("body", name), body.get(name))]
    for path, node in pending:
        if "description" in node and isinstance(node["description"], str | None):
            yield (*path, "description"), node.pop("description")
        for name, value in node.items():
            if name in _ONWARD:
                pending.extend(_objects((*path, name), value))
            elif name in _SCHEMAS_BY_NAME and isinstance(value, dict):
                pending.extend(
                    ((*path, name, key), schema) for key, schema in value.items() if isinstance(schema, dict)
                )


def _model(tree: _Object, body: _Object) -> Iterator[tuple[Path, object]]:
    # Gemini's batch of embeddings names the model again in each request.
    for path, node in [(("body",), body), *_objects(("body", "requests"), body.get("requests"))]:
        if "model" in node:
            yield (*path, "model"), node.pop("model")
    if isinstance(target := tree.get("path"), str) and (span := model_span(target)):
        tree["path"] = f"{target[: span[0]]}{{model}}{target[span[1] :]}"
        yield ("path",), target[span[0] : span[1]]


def _objects(path: Path, value: object) -> list[_Place]:
    if isinstance(value, list):
        return [((*path, index), each) for index, each in enumerate(value) if isinstance(each, dict)]
    return [(path, value)] if isinstance(value, dict) else []
