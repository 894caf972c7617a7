"""Gives a model call another system prompt, model or sampling settings, each where its dialect keeps it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from playhead_proxy.model import Json, Request
from playhead_proxy.wire.aspects import set_aside
from playhead_proxy.wire.decoding import setting_named
from playhead_proxy.wire.providers import DIALECTS, Body, Dialect, model_span, route_of
from playhead_proxy.wire.reading import snake_case

SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "seed", "stop")


@dataclass(frozen=True, slots=True, kw_only=True)
class Steering:
    system: str | None = None
    model: str | None = None
    settings: Mapping[str, Json] = field(default_factory=dict)
    """By the names in `SETTINGS`. None takes one out."""
    body: Mapping[str, Json] = field(default_factory=dict)
    """Fields of the request, in the provider's own words. None takes one out."""

    def __bool__(self) -> bool:
        return self != Steering()


def steered(request: Request, steering: Steering) -> Request:
    """The body must not be compressed. Raises ValueError for a change that this call has no place for."""
    route = route_of(request, by_path_alone=True)
    if not steering or route is None or route.dialect == "embeddings":
        return request
    try:
        body = json.loads(request.body)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ValueError("its body is not a JSON object")
    dialect = next((each for each in DIALECTS if each.marker and each.marker in body), route.speaks)
    target = request.target
    if steering.system is not None:
        _put_system(body, dialect, steering.system)
    if steering.model is not None:
        if span := model_span(request.path):
            target = target[: span[0]] + quote(steering.model, safe="@") + target[span[1] :]
        if "model" in body or not span:
            body["model"] = steering.model
    for name, value in steering.settings.items():
        _put_setting(body, dialect, request.host, name, value)
    removed = {name for name, value in steering.body.items() if value is None}
    body = {name: value for name, value in {**body, **steering.body}.items() if name not in removed}
    return replace(request, target=target, body=json.dumps(body).encode())


def _put_system(body: Body, dialect: Dialect, text: str) -> None:
    leading = set_aside({"body": body}, ["system"]).get(("body", "messages"))
    if text:
        role = leading[0]["role"] if isinstance(leading, list) else "system"
        if not (fields := dialect.with_system and dialect.with_system(body, text, role)):
            raise ValueError(f"a call in the {dialect.name} dialect has no system prompt")
        body.update(fields)


def _put_setting(body: Body, dialect: Dialect, host: str, name: str, value: Json) -> None:
    holder = body
    if group := dialect.settings_in:
        group = snake_case(group) if snake_case(group) in body else group
        holder = body[group] = dict(body[group]) if isinstance(body.get(group), dict) else {}
    usual = {**dialect.settings, **dialect.settings_by_host.get(host, {})}.get(name, "")
    spelling = next((key for key in holder if setting_named(key) == name), usual)
    if value is None:
        holder.pop(spelling, None)
    elif spelling:
        holder[spelling] = value
    else:
        raise ValueError(
            f"Playhead knows no place for {name} in the {dialect.name} dialect; set the field under `body`"
        )
