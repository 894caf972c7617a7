"""Secrets in a value that is already parsed, such as a call's arguments or a run's pins."""

from collections.abc import Mapping, Sequence
from functools import partial

from playhead_proxy.model import Json
from playhead_proxy.redact.looks import SHORTEST
from playhead_proxy.redact.named import is_secret_number
from playhead_proxy.redact.names import BESIDE_A_CODE, Holds, field_holds
from playhead_proxy.redact.placeholders import number
from playhead_proxy.redact.scanner import Scan


def redacted(scan: Scan, value: Json, holds: Holds | None = None) -> Json:
    if isinstance(value, str):
        return scan.text(value, partial(scan.judge.field, holds) if holds else None)
    if isinstance(value, Mapping) and holds and "$type" in value and "$value" in value:  # bytes, say
        return {**value, "$value": redacted(scan, value["$value"], holds)}
    if isinstance(value, Mapping):
        return {
            scan.text(name): redacted(scan, item, holds if holds is Holds.DECLARED else _member(scan, value, name))
            for name, item in value.items()
        }
    if isinstance(value, Sequence):
        items = _items(scan, value, holds)
        return tuple(items) if isinstance(value, tuple) else items
    if value is None or isinstance(value, bool):
        return value
    # Python refuses to spell out an integer of thousands of digits.
    digits = str(min(value, 10**64) if value > 0 else max(value, -(10**64))).encode()
    is_known = len(digits) >= SHORTEST and digits in scan.judge.certain
    if is_known or is_secret_number(holds, digits):
        return type(value)(number(digits))
    return value


def _member(scan: Scan, members: Mapping[str, Json], name: str) -> Holds | None:
    title = members.get("name", members.get("key")) if name == "value" else None
    titled = field_holds(title, scan.judge.declared) if isinstance(title, str) else None
    holds = field_holds(name, scan.judge.declared) or titled
    if holds is Holds.CODE:
        if members.get("grant_type") == "authorization_code":
            return Holds.TOKEN
        return holds if any(each in members for each in BESIDE_A_CODE) else None
    return holds


def _items(scan: Scan, items: Sequence[Json], holds: Holds | None) -> list[Json]:
    match items:
        case _ if holds is Holds.DECLARED:
            return [redacted(scan, item, holds) for item in items]
        case [str(name), str(value)] if not holds and (paired := field_holds(name, scan.judge.declared)):
            return [scan.text(name), scan.text(value, partial(scan.judge.paired, paired))]
    rule = partial(scan.judge.listed, holds) if holds else None
    return [scan.text(item, rule) if isinstance(item, str) else redacted(scan, item) for item in items]
