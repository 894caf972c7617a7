"""One replay's place in a run: which steps have been played, and which one an input is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from playhead_proxy.match.canonical import Tree, canonical, canonical_message
from playhead_proxy.match.difference import differences
from playhead_proxy.match.key import key
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Message, Step
from playhead_proxy.redact import Declared


@dataclass(frozen=True, slots=True)
class Hit:
    position: int


class Cursor:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._names: list[str] = []
        self._by_key: dict[bytes, list[int]] = defaultdict(list)
        self._played: set[int] = set()
        for position, step in enumerate(steps):
            self._names.append(step.name)
            self._by_key[key(self._tree(step))].append(position)

    def _tree(self, step: Step) -> Tree:
        return canonical(step.name, step.input, Declared())

    def unplayed(self) -> list[int]:
        return [position for position in range(len(self._names)) if position not in self._played]

    def take(self, step: Step) -> Hit | Miss:
        tree = self._tree(step)
        same = self._by_key.get(key(tree), [])
        for position in same:
            if position not in self._played:
                self._played.add(position)
                return Hit(position)
        if same:
            return Miss(step.name, f"was already played, as step {same[-1] + 1}", same[-1])
        alike = [position for position, name in enumerate(self._names) if name == step.name]
        alike.sort(key=lambda position: position in self._played)
        found = {position: tuple(differences(self._tree(self._steps[position]), tree)) for position in alike[:50]}
        if not found:
            return Miss(step.name, "was never recorded, and the run has nothing like it")
        nearest = min(found, key=lambda position: (position in self._played, len(found[position])))
        return Miss(step.name, f"differs from step {nearest + 1}", nearest, found[nearest])

    def compare(self, position: int, recorded: Message, actual: Message) -> Miss | None:
        found = tuple(differences(canonical_message(recorded), canonical_message(actual)))
        problem = f"sent a message that differs from the one in step {position + 1}"
        return Miss(self._names[position], problem, position, found) if found else None
