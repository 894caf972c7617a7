"""Which of today's credentials may stand for which recorded one, over one whole replay.

A credential that the recording knows is its own user's, and stands for no other. One that it does not know, such as a
rotated key, may stand for one recorded credential. Credentials are named here by their identities.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from playhead_proxy.redact import identities
from playhead_proxy.redact.identity import may_be_the_same

ABSENT = "(none)"
"""In the place of an identity, for a request that has no credential where the other has one."""
ANY = "(any)"
"""The same, for a bare placeholder."""


@dataclass(frozen=True, slots=True)
class Held:
    """The credentials of one recorded run."""

    sent: frozenset[str]
    received: frozenset[str]
    """From replies, and from the inbound request."""


class StandIns:
    def __init__(self) -> None:
        self._runs: list[Callable[[], Held]] = []
        self._recorded_variables: dict[str, set[str]] = defaultdict(set)
        self._live_variables: dict[str, set[str]] = defaultdict(set)
        self._live_dummies: set[str] = set()
        self._new_for: dict[str, str] = {}
        self._old_for: dict[str, str] = {}

    def add_run(self, held: Callable[[], Held]) -> None:
        """`held` is called only if a credential differs, and must remember its answer."""
        self._runs.append(held)

    def add_variables(self, recorded: Mapping[str, str], live: Mapping[str, str], dummies: Collection[str]) -> None:
        """Each has the secret variables with their placeholders. `dummies` names those that hold no real value now."""
        for variables, names in ((recorded, self._recorded_variables), (live, self._live_variables)):
            for name, value in variables.items():
                for identity in identities(value):
                    names[identity].add(name)
        self._live_dummies.update(identity for name in dummies for identity in identities(live.get(name, "")))

    def is_certain(self, old: str, new: str) -> bool:
        """Whether one variable holds both, and nothing says that its value has changed."""
        return self._share_a_variable(old, new) and (may_be_the_same(old, new) or new in self._live_dummies)

    def is_bound(self, old: str, new: str) -> bool:
        return self._new_for.get(old) == new

    def is_in_a_variable(self, new: str) -> bool:
        return bool(self._live_variables.get(new))

    def objection(self, old: str, new: str, on_trial: Collection[tuple[str, str]], *, has_dummies: bool) -> str:
        """Why `new` cannot stand for `old`, if it cannot. `on_trial` are the pairs that this input needs besides."""
        if new == ABSENT:
            is_given = (has_dummies and self._recorded_variables.get(old)) or self._is_received(old)
            return "the agent was given this credential in replay too, and did not send it" if is_given else ""
        if new == ANY:
            return ""
        if self.is_recorded(new):
            return "the run knows the new credential, and did not send it here"
        if old == ABSENT or self._share_a_variable(old, new):
            return ""
        pairs = [(was, now) for was, now in on_trial if not {was, now} & {ABSENT, ANY}]
        if self._new_for.get(old, new) != new or any(was == old and now != new for was, now in pairs):
            return "in this replay, another credential already stands for the recorded one"
        # One made-up value in several variables, as in CI, does for several keys.
        is_shared = len(self._live_variables.get(new, ())) > 1 and not self._recorded_variables
        is_taken = self._old_for.get(new, old) != old or any(now == new and was != old for was, now in pairs)
        return "the new credential already stands for another recorded one" if is_taken and not is_shared else ""

    def bind(self, old: str, new: str) -> None:
        if not {old, new} & {ABSENT, ANY}:
            self._new_for.setdefault(old, new)
            self._old_for.setdefault(new, old)

    def _share_a_variable(self, old: str, new: str) -> bool:
        return not self._recorded_variables.get(old, set()).isdisjoint(self._live_variables.get(new, ()))

    def is_recorded(self, identity: str) -> bool:
        return any(identity in held().sent for held in self._runs) or self.was_given(identity)

    def was_given(self, identity: str) -> bool:
        """Whether the recorded agent had it from a reply, the inbound request or a variable."""
        return self._is_received(identity) or bool(self._recorded_variables.get(identity))

    def _is_received(self, identity: str) -> bool:
        return any(identity in held().received for held in self._runs)
