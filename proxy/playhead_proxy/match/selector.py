"""Ways to name steps: `place_order`, `POST api.test/orders*`, `NAME#2`, `kind:llm`, `host:api.test`, `from:7`."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playhead_proxy.model import Call, Kind, Request, Step


@dataclass(frozen=True, slots=True)
class Selector:
    text: str
    facet: str
    glob: re.Pattern[str]
    number: int | None = None
    """Which of the selected steps, from 1; for `from:`, the first step."""

    @classmethod
    def parse(cls, text: str, *, numbered: bool = False) -> "Selector":
        """Raises ValueError with the cause. Only a `numbered` one, which is about one run, may have `#` or `from:`."""
        found = re.fullmatch(r"(?:(kind|host|from):)?(.*?)(?:#(\d{1,9}))?", text, re.DOTALL)
        assert found
        facet, rest, number = found[1] or "name", found[2], found[3]
        if (number or facet == "from") and not numbered:
            raise ValueError("a rule holds for every run, so it cannot count steps")
        if facet == "from":
            if number or not re.fullmatch(r"[0-9]{1,9}", rest):
                raise ValueError("from: takes a step's number")
            rest, number = "*", rest
        if number and int(number) == 0:
            raise ValueError("steps are counted from 1")
        _check(facet, rest)
        # Only `*` is special: brackets belong to IPv6 addresses.
        literal = re.sub(r"[\[?]", r"[\g<0>]", rest.lower() if facet == "host" else rest)
        return cls(text, facet, re.compile(fnmatch.translate(literal)), int(number) if number else None)

    @property
    def is_name(self) -> bool:
        return self.facet == "name"

    @property
    def is_open_ended(self) -> bool:
        return self.number is None or self.facet == "from"

    def selects(self, step: Step) -> bool:
        """Whatever its number."""
        to = step.input
        if self.facet == "kind":
            return bool(self.glob.match(step.kind))
        if self.facet == "host":
            return isinstance(to, Request) and any(self.glob.match(host) for host in (to.host, f"{to.host}:{to.port}"))
        return bool(self.glob.match(step.name))

    def resolved(self, steps: Sequence[Step]) -> "Selector":
        """A method also answers to its own name, if no step has just that name. Raises ValueError if several would."""
        if not self.is_name or any(map(self.selects, steps)):
            return self
        calls = (step.name for step in steps if isinstance(step.input, Call))
        names = sorted({name for name in calls if self.glob.match(name.rpartition(".")[2])})
        if len(names) > 1:
            raise ValueError(f"could be any of {', '.join(names)}")
        return replace(self, glob=re.compile(re.escape(names[0]) + r"\Z")) if names else self

    def positions(self, steps: Sequence[Step]) -> list[int]:
        selector = self.resolved(steps)
        found = [position for position, step in enumerate(steps) if selector.selects(step)]
        if self.number is None:
            return found
        return found[self.number - 1 :] if self.facet == "from" else found[self.number - 1 : self.number]

    def takes_new(self, step: Step, reached: int) -> bool:
        """Whether it covers a step that the run does not have, when the replay has come as far as step `reached`."""
        return self.is_open_ended and self.selects(step) and reached + 1 >= (self.number or 0)


def _check(facet: str, rest: str) -> None:
    if not rest:
        raise ValueError("it names nothing")
    if facet == "kind" and rest not in Kind:
        raise ValueError(f"{rest!r} is not a kind; the kinds are {', '.join(Kind)}")
    if "://" in rest:
        raise ValueError('a request is named without its scheme, as in "POST api.test/orders*" or "host:api.test"')
    if (method := re.match(r"(get|post|put|patch|delete|head) ", rest, re.IGNORECASE)) and not method[1].isupper():
        raise ValueError(f"a method is written in capitals: {method[1].upper()}")
    if "?" in rest:
        raise ValueError("a request is named without its query")
