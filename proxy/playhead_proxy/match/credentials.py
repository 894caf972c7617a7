"""Compares what says who is asking: the credentials, cookies and request ids of an input and of a recorded step.

A placeholder in a body or a path is a slot. Credential headers, secret query parameters and cookies are kept beside the
key instead, because an agent that has no key in replay may leave the whole header out. So are request ids.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any

from playhead_proxy.match.canonical import Path, format_path
from playhead_proxy.match.difference import Difference, Excerpt, differences, shown, whole_difference
from playhead_proxy.match.evidence import ABSENT, ANY, Provenance, RunContext
from playhead_proxy.match.explain import NO_EVIDENCE, Adaptation, Attempt, Explainer, Reason, Unexplained
from playhead_proxy.match.shape import Shape, Spot
from playhead_proxy.match.slots import MarkedText, SlotKind
from playhead_proxy.model import Kind, Response, Step
from playhead_proxy.redact import PLACEHOLDER, Declared, identities, key_formats
from playhead_proxy.redact.names import among, is_signature, may_be_ordinary
from playhead_proxy.redact.placeholders import SIGNATURE, has_placeholder, is_made_up, may_be_the_same

_BARE = re.compile(rf"(?:[\w-]+ +)?{PLACEHOLDER}")
_SIGNATURE = re.compile(rf"{SIGNATURE.decode()}\w+")
_NAME_BEFORE = re.compile(r"""(?<![\w-])(?:(--[\w-]++) |-*+([\w-]++)\\*+["']?\s*+[:=]\s*+)\\*+["']?\Z""")
_ONE_USE_CLAIMS = ("jti", "nonce")
_NAMING_CLAIMS = ("sub", "htu")
_CLOCKS = ("iat", "nbf", "exp", "auth_time", "timestamp")


class CredentialMatcher(Explainer):
    """Explains a slot of any kind, credentials too."""

    def __init__(
        self,
        recorded: RunContext,
        live: RunContext,
        provenance: Provenance,
        shapes: Sequence[Shape],
        secrets: Declared,
        *,
        exact: bool,
        is_imported: bool,
    ) -> None:
        """Another recorder's file `is_imported`, and may have dropped a credential or put one word for all of them."""
        super().__init__(recorded, live, provenance)
        self._shapes, self._secrets, self._exact, self._is_imported = shapes, secrets, exact, is_imported
        self._stand_ins = live.stand_ins
        self._stand_ins.runs.append(cache(self._held))
        self.in_text = cache(lambda: any(PLACEHOLDER in value for shape in shapes for value in shape.values))
        """Whether any recorded input has a placeholder outside its credential headers and cookies."""
        # Format 1 has a bare placeholder for every credential, and no cookie in the clear.
        presented = {(str(path[-1]), each.text) for shape in shapes for path, each in shape.presented.items()}
        has_bare = any(_BARE.fullmatch(text) and not is_signature(name) for name, text in presented)
        has_identities = any(identities(text) or (text and PLACEHOLDER not in text) for _, text in presented)
        self._is_format_1 = has_bare and not has_identities
        # A header that had several values in the recording may be made for each request, by code that no hook sees.
        names = Counter(line.partition(": ")[0] for line in recorded.constants)
        self._constants = {line for line in recorded.constants if names[line.partition(": ")[0]] == 1}

    def sent_in(self, position: int) -> frozenset[str]:
        return _identities(_texts(self._shapes[position]))

    @cached_property
    def _signatures(self) -> set[str]:
        return {text for shape in self._shapes for text in _texts(shape) if _SIGNATURE.fullmatch(text)}

    def _held(self) -> dict[str, bool]:
        sent: set[str] = set()
        received: set[str] = set()
        for position in range(len(self._shapes)):
            step = self._provenance.step(position)
            (received if step.kind is Kind.INBOUND else sent).update(self.sent_in(position))
            received |= _identities(_texts_of_reply(step))
        return {identity: identity in received for identity in sent | received}

    def objection(self, attempt: Attempt, spot: Spot, old: str, new: str) -> str | None:
        """Returns why the slot may not differ, or else None, and then adds the explanation to the attempt."""
        try:
            explain = self._explain_credential if spot.slot.sort is SlotKind.CREDENTIAL else self.explain
            explain(attempt, spot, old, new)
        except Unexplained as why:
            return str(why)
        return None

    def _explain_credential(self, attempt: Attempt, spot: Spot, old: str, new: str) -> None:
        if _SIGNATURE.fullmatch(old) and new in self._signatures:
            raise Unexplained("the run has this signature on another request")
        was, now = (key_formats.jwt_claims(each.encode()) for each in (old, new))
        if was is not None and now is not None:
            self._explain_claims(attempt, spot, was, now)
            is_one_key = key_formats.jwt_key_id(old.encode()) == key_formats.jwt_key_id(new.encode())
            if is_one_key and self._say_whose(was, now, _identity(new)):
                return
        self._stand_in(attempt, spot.path, _name_of(spot), _identity(old), _identity(new))

    def _say_whose(self, old: dict[str, Any], new: dict[str, Any], identity: str) -> bool:
        """Whether claims that agree are enough to take the token with this identity for a renewal of the old one."""
        if old == new and self._stand_ins.is_recorded(identity):
            return False  # The run has both, so two keys have signed the same claims.
        if any(name in old for name in _NAMING_CLAIMS):
            return True
        return not (any(name in old for name in _ONE_USE_CLAIMS) or self._stand_ins.was_given(identity))

    def _explain_claims(self, attempt: Attempt, spot: Spot, old: dict[str, Any], new: dict[str, Any]) -> None:
        for name in old | new:
            if name in (*_CLOCKS, *_ONE_USE_CLAIMS) or (name in old and name in new and old[name] == new[name]):
                continue
            was, now = (self._parts(json.dumps(each.get(name), sort_keys=True)) for each in (old, new))
            if any(differences(was, now, partial(self.objection, attempt), (*spot.path, name))):
                raise Unexplained(f"the token's claim {name} was {shown(old.get(name))}, now {shown(new.get(name))}")

    def _stand_in(self, attempt: Attempt, path: Path, name: str, old: str, new: str) -> None:
        if old in (new, ANY):
            return
        # Another `pin` may be another account's, so only a variable shows that it has been rotated.
        is_declared_variable = path[-2:-1] == ("$environment",) and among(name, self._secrets.env)
        is_ordinary = may_be_ordinary(name, self._secrets) and not is_declared_variable
        is_doubted = is_ordinary and new != ANY and is_made_up(new if old == ABSENT else old)
        if is_doubted and not (may_be_the_same(old, new) or self._stand_ins.share_a_variable(old, new)):
            raise Unexplained(
                f"{name.lstrip('-')} may be no credential; if it is one, list it under `fields` in [secrets]"
            )
        on_trial = () if self._is_imported else attempt.stand_ins
        if why := self._stand_ins.objection(old, new, on_trial, has_dummies=not self._new.is_blind):
            raise Unexplained(why)
        attempt.stand_ins.append((old, new))
        if self._stand_ins.is_certain(old, new):
            return
        if not self._stand_ins.is_bound(old, new):
            attempt.guesses.append((old, new))
        # A dummy is no other credential, and nor is what another recorder left in the place of one.
        if new != ANY and not self._is_imported and not (self._exact and may_be_the_same(old, new)):
            spelt = (each if each == ABSENT else f"{PLACEHOLDER}Id{each}" for each in (old, new))
            attempt.adaptations.append(Adaptation(Reason.CREDENTIAL, format_path(path), *spelt))

    def differences(self, attempt: Attempt, old: Shape, new: Shape) -> Iterator[Difference]:
        """Compares the credentials and cookies beside the key. In a run in format 1, neither counts."""
        for path in () if self._is_format_1 else old.presented | new.presented:
            was, now = old.presented.get(path), new.presented.get(path)
            if was and now and was.text == now.text:
                attempt.stand_ins += [(each, each) for each in identities(was.text)]
            elif was and now and was.rest == now.rest:
                yield from differences(was, now, partial(self.objection, attempt), path)
            elif (why := self._unlike(attempt, path, was, now)) is not None:
                before, after = (Excerpt("", shown(each) if each else "(absent)") for each in (was, now))
                yield Difference(format_path(path), before, after, why)

    def _unlike(self, attempt: Attempt, path: Path, was: MarkedText | None, now: MarkedText | None) -> str | None:
        """Compares two values of which one is absent or has another form. Returns None if that is explained."""
        if (was and _BARE.fullmatch(was.text)) or (self._is_imported and not was):
            return None
        old, new = (_credential_in(each) if each else ABSENT for each in (was, now))
        if not (old and new):  # An ordinary cookie.
            return None if self._is_imported and not now else ""
        if was and now and not (_BARE.fullmatch(now.text) or self._is_imported):
            return ""
        try:
            self._stand_in(attempt, path, str(path[-1]), old, new)
        except Unexplained as why:
            return str(why)
        return None

    def changed_constants(self, attempt: Attempt, old: Shape, new: Shape) -> Iterator[Difference]:
        """The request id headers that differ, though each run had the hook and it saw neither value generated."""
        made, noted = self._new.made, self._new.constants
        for path, now in new.request_ids.items():
            was = old.request_ids.get(path, now)
            if was.text == now.text or f"{path[-1]}: {was.text}" not in self._constants:
                continue
            if f"{path[-1]}: {now.text}" in noted or (made.draws.is_watched and not made.has_part_of(now.text)):
                trial = partial(self.objection, Attempt(attempt.recorded_at, attempt.step))  # It renames no id.
                slots = zip(now.slots, was.values, now.values, strict=True)
                changed = ((slot, a, b) for slot, a, b in slots if a != b and slot.sort is not SlotKind.CREDENTIAL)
                if was.rest != now.rest or any(trial(Spot(path, now, s), a, b) is not None for s, a, b in changed):
                    yield whole_difference(path, shown(was), shown(now), NO_EVIDENCE)

    def commit(self, attempt: Attempt, unchanged: set[str]) -> None:
        super().commit(attempt, unchanged)
        if not self._is_imported:
            for pair in (*attempt.stand_ins, *((each, each) for each in _identities(unchanged))):
                self._stand_ins.bind(*pair)


def _texts(shape: Shape) -> list[str]:
    return [*shape.values, *(each.text for each in shape.presented.values())]


def _name_of(spot: Spot) -> str:
    """The name of the field that holds a slot. That may stand before it in a text, as in JSON inside a string."""
    if spot.slot.start == 0:
        return next(str(name) for name in reversed(spot.path) if name != "$value")
    found = _NAME_BEFORE.search(spot.within.text[max(0, spot.slot.start - 80) : spot.slot.start])
    return found[1] or found[2] if found else ""


def _credential_in(value: MarkedText) -> str:
    """The identity of the last credential in it; empty if it has none."""
    pairs = reversed(list(zip(value.slots, value.values, strict=True)))
    return next((_identity(text) for slot, text in pairs if slot.sort is SlotKind.CREDENTIAL), "")


def _identity(placeholder: str) -> str:
    return next(iter(identities(placeholder)), ANY)


def _identities(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(identity for text in texts if PLACEHOLDER in text for identity in identities(text))


def _texts_of_reply(step: Step) -> Sequence[str]:
    result = step.outcome.result if step.outcome else None
    if not isinstance(result, Response):
        return [repr(result)]
    contents = (result.body, *(message.data for message in result.messages if not message.from_client))
    return [*(value for _, value in result.headers), *(c.decode("latin-1") for c in contents if has_placeholder(c))]
