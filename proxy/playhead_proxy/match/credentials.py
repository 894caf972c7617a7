"""Compares the credentials and cookies of an input with those of a recorded step.

A placeholder in a body or a path is a slot. Credential headers, secret query parameters and cookies are kept beside the
key instead, because an agent that has no key in replay may leave the whole header out.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from playhead_proxy.match.canonical import Path, format_path
from playhead_proxy.match.difference import Difference, Excerpt, differences, shown
from playhead_proxy.match.evidence import ABSENT, ANY, Held, RunContext
from playhead_proxy.match.explain import Adaptation, Attempt, Explainer, Reason, Texts, Unexplained
from playhead_proxy.match.shape import Shape, Spot
from playhead_proxy.match.slots import MarkedText, SlotKind, SlotScanner
from playhead_proxy.model import Kind, Response, Step
from playhead_proxy.redact import PLACEHOLDER, Declared, identities, key_formats
from playhead_proxy.redact.names import is_signature, may_be_ordinary
from playhead_proxy.redact.placeholders import SIGNATURE, has_placeholder, is_made_up, may_be_the_same

_BARE = re.compile(rf"(?:[\w-]+ +)?{PLACEHOLDER}")
_SIGNATURE = re.compile(rf"{SIGNATURE.decode()}\w+")
_NAME_BEFORE = re.compile(r"""(?<![\w-])([\w-]++)\\*+["']?\s*+[:=]\s*+\\*+["']?\Z""")
_ONE_USE_CLAIMS = ("jti", "nonce")
_NAMING_CLAIMS = ("sub", "htu")
_CLOCKS = ("iat", "nbf", "exp", "auth_time", "timestamp")


class CredentialMatcher:
    def __init__(
        self,
        explainer: Explainer,
        live: RunContext,
        load: Callable[[int], Step],
        secrets: Declared,
        *,
        exact: bool,
        is_imported: bool,
    ) -> None:
        """Another recorder's file `is_imported`, and may have dropped a credential or put one word for all of them."""
        self._explainer, self._load, self._secrets = explainer, load, secrets
        self._stand_ins, self._has_dummies = live.stand_ins, not live.is_blind
        self._exact, self._is_imported = exact, is_imported
        self._presented: list[Texts] = []
        self._values: list[tuple[str, ...]] = []
        self._has_bare = self._has_identities = False
        self._scan = SlotScanner().scan
        self._signatures = cache(self._find_signatures)
        self.in_text = cache(lambda: any(PLACEHOLDER in value for values in self._values for value in values))
        """Whether any recorded input has a placeholder outside its credential headers and cookies."""
        self._stand_ins.add_run(cache(self._held))

    def append(self, shape: Shape) -> None:
        """Is called with the shape of each recorded step in turn."""
        self._presented.append(shape.presented)
        self._values.append(shape.values)
        for path, each in shape.presented.items():
            # Format 1 has a bare placeholder for every credential, and no cookie in the clear.
            self._has_bare |= _is_bare(each) and not is_signature(str(path[-1]))
            self._has_identities |= bool(identities(each.text) or (each.text and PLACEHOLDER not in each.text))

    def presented(self, position: int) -> Texts:
        return self._presented[position]

    def sent_in(self, position: int) -> frozenset[str]:
        return _identities(self._texts(position))

    def _texts(self, position: int) -> list[str]:
        return [*self._values[position], *(each.text for each in self._presented[position].values())]

    def _find_signatures(self) -> set[str]:
        return {text for at in range(len(self._values)) for text in self._texts(at) if _SIGNATURE.fullmatch(text)}

    def _held(self) -> Held:
        sent: set[str] = set()
        received: set[str] = set()
        for position in range(len(self._values)):
            step = self._load(position)
            (received if step.kind is Kind.INBOUND else sent).update(self.sent_in(position))
            received |= _identities(_texts_of_reply(step))
        return Held(frozenset(sent), frozenset(received))

    def explain(self, attempt: Attempt, spot: Spot, old: str, new: str) -> None:
        """Explains a slot of any kind. It adds to the attempt, or raises `Unexplained`."""
        if spot.slot.sort is not SlotKind.CREDENTIAL:
            self._explainer.explain(attempt, spot, old, new)
            return
        if _SIGNATURE.fullmatch(old) and new in self._signatures():
            raise Unexplained("the run has this signature on another request")
        was, now = (key_formats.jwt_claims(each.encode()) for each in (old, new))
        if was is not None and now is not None:
            self._explain_claims(attempt, spot, was, now)
            if key_formats.jwt_key_id(old.encode()) == key_formats.jwt_key_id(new.encode()) and self._say_whose(
                was, now, _identity(new)
            ):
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
            was, now = (self._scan(json.dumps(each.get(name), sort_keys=True)) for each in (old, new))
            if any(differences(was, now, partial(self.objection, attempt), (*spot.path, name))):
                raise Unexplained(f"the token's claim {name} was {shown(old.get(name))}, now {shown(new.get(name))}")

    def _stand_in(self, attempt: Attempt, path: Path, name: str, old: str, new: str) -> None:
        if old in (new, ANY):
            return
        if new != ANY and is_made_up(new if old == ABSENT else old) and may_be_ordinary(name, self._secrets):
            self._require_the_same(name, old, new)
        on_trial = () if self._is_imported else attempt.stand_ins
        if why := self._stand_ins.objection(old, new, on_trial, has_dummies=self._has_dummies):
            raise Unexplained(why)
        attempt.stand_ins.append((old, new))
        if self._stand_ins.is_certain(old, new):
            return
        if not self._stand_ins.is_bound(old, new):
            attempt.guesses.append((old, new))
        # A dummy is no other credential, and nor is what another recorder left in the place of one.
        if new != ANY and not self._is_imported and not (self._exact and may_be_the_same(old, new)):
            attempt.adaptations.append(Adaptation(Reason.CREDENTIAL, format_path(path), _spelt(old), _spelt(new)))

    def _require_the_same(self, name: str, old: str, new: str) -> None:
        """Another `pin` may be another account's, so only a variable shows that it has been rotated."""
        if not (may_be_the_same(old, new) or self._stand_ins.share_a_variable(old, new)):
            raise Unexplained(f"{name} may be no credential; if it is one, list it under `fields` in [secrets]")

    def objection(self, attempt: Attempt, spot: Spot, old: str, new: str) -> str | None:
        """Returns why the slot may not differ, or None if it has been explained."""
        try:
            self.explain(attempt, spot, old, new)
        except Unexplained as why:
            return str(why)
        return None

    def differences(self, attempt: Attempt, old: Texts, new: Texts) -> Iterator[Difference]:
        if self._has_bare and not self._has_identities:
            return  # A run in format 1, where neither credentials nor cookies count.
        for path in {**old, **new}:
            was, now = old.get(path), new.get(path)
            if was and now and was.text == now.text:
                attempt.stand_ins += [(each, each) for each in identities(was.text)]
            elif was and now and was.rest == now.rest:
                yield from differences(was, now, partial(self.objection, attempt), path)
            elif (why := self._unlike(attempt, path, was, now)) is not None:
                before, after = (Excerpt("", shown(each) if each else "(absent)") for each in (was, now))
                yield Difference(format_path(path), before, after, why)

    def _unlike(self, attempt: Attempt, path: Path, was: MarkedText | None, now: MarkedText | None) -> str | None:
        """Compares two values of which one is absent or has another form. Returns None if that is explained."""
        if (was and _is_bare(was)) or (self._is_imported and not was):
            return None
        old, new = (_credential_in(each) if each else ABSENT for each in (was, now))
        if not (old and new):  # An ordinary cookie.
            return None if self._is_imported and not now else ""
        if was and now and not (_is_bare(now) or self._is_imported):
            return ""
        try:
            self._stand_in(attempt, path, str(path[-1]), old, new)
        except Unexplained as why:
            return str(why)
        return None

    def commit(self, attempt: Attempt, unchanged: Iterable[str]) -> None:
        """`unchanged` are the values of the slots that were equal."""
        if not self._is_imported:
            for pair in (*attempt.stand_ins, *((each, each) for each in _identities(unchanged))):
                self._stand_ins.bind(*pair)


def _name_of(spot: Spot) -> str:
    """The name of the field that holds a slot. That may stand before it in a text, as in JSON inside a string."""
    if spot.slot.start == 0:
        return next(str(name) for name in reversed(spot.path) if name != "$value")
    found = _NAME_BEFORE.search(spot.within.text[max(0, spot.slot.start - 80) : spot.slot.start])
    return found[1] if found else ""


def _is_bare(value: MarkedText) -> bool:
    return _BARE.fullmatch(value.text) is not None


def _credential_in(value: MarkedText) -> str:
    """The identity of the last credential in it; empty if it has none."""
    pairs = reversed(list(zip(value.slots, value.values, strict=True)))
    return next((_identity(text) for slot, text in pairs if slot.sort is SlotKind.CREDENTIAL), "")


def _identity(placeholder: str) -> str:
    return next(iter(identities(placeholder)), ANY)


def _identities(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(identity for text in texts if PLACEHOLDER in text for identity in identities(text))


def _spelt(identity: str) -> str:
    return identity if identity == ABSENT else f"{PLACEHOLDER}Id{identity}"


def _texts_of_reply(step: Step) -> Sequence[str]:
    result = step.outcome.result if step.outcome else None
    if not isinstance(result, Response):
        return [repr(result)]
    contents = (result.body, *(message.data for message in result.messages if not message.from_client))
    return [*(value for _, value in result.headers), *(c.decode("latin-1") for c in contents if has_placeholder(c))]
