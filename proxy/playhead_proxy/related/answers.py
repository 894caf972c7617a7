"""Whether two steps asked the same, and whether they were told the same.

A long-lived process renews its token, so the shared steps of a run carry several where a replay, which signs in once,
has one. `renewals` finds the tokens that count as the same credential.
"""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from threading import Lock

from cachetools import LRUCache, cached

from playhead_proxy.match import answers, clocks
from playhead_proxy.match.canonical import counted_headers
from playhead_proxy.match.rules import Rules
from playhead_proxy.match.shape import Shaper
from playhead_proxy.match.slots import SlotKind, SlotScanner
from playhead_proxy.model import Call, FailureKind, Headers, Request, Step
from playhead_proxy.redact import PLACEHOLDER, Declared, identities, is_credential_header
from playhead_proxy.redact.placeholders import has_placeholder
from playhead_proxy.related import values

_SET_UP = re.compile(
    rb'(?:^|&)grant_type=|"grant_type"\s*:|"method"\s*:\s*"(?:initialize|notifications/initialized|tools/list)"'
)
_TRY_AGAIN = (408, 429, 500, 502, 503, 504)

type _SignIn = tuple[Hashable, ...]
type Renewals = Mapping[str, str]
"""For the identity of each later token, that of the first."""


def is_set_up(step: Step) -> bool:
    """Whether it is a sign-in or an MCP handshake."""
    return isinstance(step.input, Request) and len(step.input.body) < 65536 and bool(_SET_UP.search(step.input.body))


def is_sign_in(step: Step) -> bool:
    """Whether it is a handshake, or shows a credential in order to be given another."""
    parts = (read(step).pairs for read in (values.sent, values.told))
    return is_set_up(step) or all(any(PLACEHOLDER.lower() in value for _, value in pairs) for pairs in parts)


def telling_headers(request: Request) -> Headers:
    """The headers that could make two requests different users' or change their answers, in a fixed order."""
    counted = counted_headers(request, Declared())
    headers = sorted((name.lower(), value) for name, value in request.headers)
    return tuple(
        pair for pair in headers if pair[0] in counted or is_credential_header(pair[0]) or "session" in pair[0]
    )


def same_requests(steps: Iterable[Step]) -> list[list[Step]]:
    """The steps in groups that ask the same, apart from their clocks and the ids that a client makes up."""
    shaper, groups = Shaper(Rules(), SlotScanner()), dict[int, list[Step]]()
    for step in steps:
        groups.setdefault(_question(step, shaper), []).append(step)
    return list(groups.values())


# Runs that overlap choose from mostly the same steps.
@cached(LRUCache(4096), lambda step, _: hash(step.input if isinstance(step.input, Request) else repr(step)), Lock())
def _question(step: Step, shaper: Shaper) -> int:
    shape = shaper.of_step(step)
    slots = zip(shape.spots(), shape.values, strict=True)
    kept = (value for spot, value in slots if spot.slot.sort is not SlotKind.CLIENT_ID)
    presented = frozenset((path, each.text) for path, each in shape.presented.items())
    return hash((shape.key, presented, *(value for value in kept if not clocks.looks_like_a_time(value))))


def answer(step: Step) -> Hashable:
    """A sign-in that is repeated with the same credentials gets a new token for the same user, which is no news."""
    return answers.answer(step, is_sign_in=is_sign_in(step))


def agree(twins: Iterable[Step]) -> bool:
    return len(set(map(answer, twins))) == 1


def rivals(group: Sequence[Step]) -> Sequence[Step]:
    """Of a prelude's twins, those that a process could have gone on with: not those that it had to try again."""
    return [step for step in group if not _is_transient(step)] or group


def _is_transient(step: Step) -> bool:
    if step.response:
        return step.response.status in _TRY_AGAIN
    failure = step.outcome.failure if step.outcome else None
    return failure is not None and failure.kind in (FailureKind.UNREACHABLE, FailureKind.RESET)


def renewals(steps: Iterable[Step]) -> Renewals:
    same: dict[str, str] = {}
    first: dict[_SignIn, dict[str, str]] = {}
    """The tokens that each sign-in was first given, by their place in its reply."""
    source: dict[str, _SignIn] = {}
    for step in sorted(filter(_hands_out, steps), key=lambda step: step.started):
        request = step.input
        assert isinstance(request, Request)
        asked, given = values.sent(step), values.told(step).identities_by_place()
        shown = asked.identities_by_place()
        call = step.name, request.target, request.body
        # A client may send its old token along, which says no more about it than its sign-in does.
        old = {place for place, identity in shown.items() if identity in source and source[identity][0] == call}
        others = replace(request, headers=tuple(h for h in request.headers if f"header {h[0].lower()}" not in old))
        key: _SignIn = call, telling_headers(others), answer(step)
        if ("grant_type", "refresh_token") in asked.pairs:
            key = source.get(shown.get("refresh_token", ""), key)
        for place, identity in given.items():
            source.setdefault(identity, key)
            if (earliest := first.setdefault(key, {}).setdefault(place, identity)) != identity:
                same[identity] = earliest
    return same


def _hands_out(step: Step) -> bool:
    reply = step.response
    if reply is None or not (has_placeholder(reply.body) or any(identities(value) for _, value in reply.headers)):
        return False
    return is_sign_in(step)


def with_first_tokens(same: Renewals, step: Step) -> Step:
    """The step as if its input had each renewed token's first edition."""

    def edited(text: str) -> str:
        for identity in identities(text) & same.keys() if PLACEHOLDER in text else ():
            text = text.replace(identity, same[identity])
        return text

    if isinstance(request := step.input, Call):
        return replace(step, input=Call(json.loads(edited(json.dumps(request.arguments)))))
    headers = tuple((name, edited(value)) for name, value in request.headers)
    body = edited(request.body.decode("latin-1")).encode("latin-1") if has_placeholder(request.body) else request.body
    return replace(step, input=replace(request, target=edited(request.target), headers=headers, body=body))
