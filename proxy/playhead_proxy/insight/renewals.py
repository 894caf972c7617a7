"""Tokens that are one credential: those that the same sign-in was given at different times.

A long-lived process renews its token, so the shared steps of a run carry several. A replay signs in once and has one.
"""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from playhead_proxy.insight import answers, values
from playhead_proxy.model import Call, Request, Step
from playhead_proxy.redact import PLACEHOLDER, identities
from playhead_proxy.redact.placeholders import has_placeholder

type _SignIn = tuple[Hashable, ...]
type Renewals = Mapping[str, str]
"""For the identity of each later token, that of the first."""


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
        key: _SignIn = call, answers.telling_headers(others), answers.answer(step)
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
    return answers.is_sign_in(step)


def with_first_tokens(same: Renewals, step: Step) -> Step:
    """The step as if its input had each renewed token's first edition."""

    def edited(text: str) -> str:
        for identity in identities(text) & same.keys() if PLACEHOLDER in text else ():
            text = text.replace(identity, same[identity])
        return text

    if not same:
        return step
    if isinstance(request := step.input, Call):
        return replace(step, input=Call(json.loads(edited(json.dumps(request.arguments)))))
    headers = tuple((name, edited(value)) for name, value in request.headers)
    body = edited(request.body.decode("latin-1")).encode("latin-1") if has_placeholder(request.body) else request.body
    return replace(step, input=replace(request, target=edited(request.target), headers=headers, body=body))
