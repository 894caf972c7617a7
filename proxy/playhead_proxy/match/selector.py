"""Ways to name steps: `place_order`, `POST api.broker.test/orders*`, `kind:llm`, `host:api.broker.test`."""

import fnmatch
import re
from dataclasses import dataclass

from playhead_proxy.model import Kind, Request, Step


@dataclass(frozen=True, slots=True)
class Selector:
    text: str
    facet: str
    glob: re.Pattern[str]

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """Raises ValueError with the cause."""
        facet, _, rest = text.partition(":")
        if facet not in ("kind", "host"):
            facet, rest = "name", text
        if not rest:
            raise ValueError("it names nothing")
        if facet == "kind" and rest not in Kind:
            raise ValueError(f"{rest!r} is not a kind; the kinds are {', '.join(Kind)}")
        if "://" in text:
            raise ValueError('a request is named without its scheme, as in "POST api.test/orders*" or "host:api.test"')
        if (method := re.match(r"(get|post|put|patch|delete|head) ", text, re.IGNORECASE)) and not method[1].isupper():
            raise ValueError(f"a method is written in capitals: {method[1].upper()}")
        if "?" in rest and facet == "name":
            raise ValueError("a request is named without its query")
        # Only `*` is special: brackets belong to IPv6 addresses.
        literal = re.sub(r"[\[?]", r"[\g<0>]", rest.lower() if facet == "host" else rest)
        return cls(text, facet, re.compile(fnmatch.translate(literal)))

    def selects(self, step: Step) -> bool:
        if self.facet == "name":
            return bool(self.glob.match(step.name))
        if self.facet == "kind":
            return bool(self.glob.match(step.kind))
        to = step.input
        return isinstance(to, Request) and any(self.glob.match(host) for host in (to.host, f"{to.host}:{to.port}"))
