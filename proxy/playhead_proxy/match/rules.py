"""What the user has declared about their traffic. Rules are applied at replay, so they hold for old runs too.

A `Selector` names steps: `place_order`, `POST api.test/orders*`, `NAME#2`, `kind:llm`, `host:api.test`, `from:7`.
"""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from playhead_proxy.match.canonical import PathPattern
from playhead_proxy.model import DEFAULT_PORTS, Call, Kind, Request, Step, media_type
from playhead_proxy.redact import Declared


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
        """Whether it names this step, with its own number left aside."""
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


TELEMETRY = tuple(
    Selector.parse(text)
    for text in (
        "POST api.openai.com/v1/traces/ingest",
        "POST */opentelemetry.proto.collector.*",
        "* *api.smith.langchain.com/runs/batch",  # Its other routes serve prompts and datasets.
        "* *api.smith.langchain.com/runs/multipart",
        "GET *api.smith.langchain.com/info",
        "POST */api/public/ingestion",  # Langfuse
        "POST *.posthog.com/batch*",  # Its other routes serve feature flags.
        "POST *.posthog.com/capture*",
        "POST *.posthog.com/i/v0/e*",
        "host:telemetry.crewai.com",
        "host:*.ingest.sentry.io",
        "host:*.ingest.*.sentry.io",
        "host:api.segment.io",
    )
)
_OTLP_JSON = re.compile(rb'\s*\{\s*"resource_?(?:spans|metrics|logs)"', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Volatile:
    """The value at `path`, the text that `pattern` finds, or the text that it finds below `path`."""

    path: PathPattern | None = None
    pattern: re.Pattern[str] | None = None
    step: Selector | None = None


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Raises ValueError with the cause."""
        url = urlsplit(text if "://" in text else "//" + text)
        if not url.hostname or url.path.strip("/") or " " in text or "*" in text:
            raise ValueError("it must be HOST or HOST:PORT")
        return cls(url.hostname, url.port)

    def __str__(self) -> str:
        return self.name if self.port is None else f"{self.name}:{self.port}"


@dataclass(frozen=True, slots=True)
class Alias:
    recorded: Host
    now: Host

    def shared_address(self, request: Request) -> str | None:
        """One spelling for both names, if the request is to either."""
        usual = DEFAULT_PORTS.get(request.scheme)
        ports_count = self.recorded.port is None and self.now.port is None and request.port != usual
        for host in (self.recorded, self.now):
            if host.name == request.host and (ports_count or request.port == (host.port or usual)):
                return f"{self.recorded}:{request.port}" if ports_count else str(self.recorded)
        return None


@dataclass(frozen=True, slots=True)
class Rules:
    volatile: tuple[Volatile, ...] = ()
    aliases: tuple[Alias, ...] = ()
    ignore: tuple[Selector, ...] = ()
    ignore_telemetry: bool = True
    mutates: tuple[Selector, ...] = ()
    read_only: tuple[Selector, ...] = ()
    secrets: Declared = field(default_factory=Declared)
    tolerate: frozenset[str] = frozenset()
    """Aspects of a model call that may differ: see `aspects.ASPECTS`."""
    table_prefix: str = ""
    """What a rule's table name starts with in the user's file: `tool.playhead.` in pyproject.toml."""
    offers_rules: bool = True
    """Whether a miss may offer a rule. The doctor offers its own, on better evidence."""

    @property
    def file(self) -> str:
        """The name of the file to which the user would add a rule."""
        return "pyproject.toml" if self.table_prefix else "playhead.toml"

    @property
    def patterns(self) -> tuple[re.Pattern[str], ...]:
        return (*(rule.pattern for rule in self.volatile if rule.pattern), *self.secrets.patterns)

    def ignores(self, step: Step) -> bool:
        return _any(self.ignore, step) or (self.ignore_telemetry and (_any(TELEMETRY, step) or _is_otlp(step)))

    def orders(self, step: Step) -> bool:
        """Whether the step must keep its place among those that it did not overlap."""
        # Such a snapshot's order is part of its input, so those of parallel branches may finish in any order.
        if step.kind is Kind.STATE and isinstance(step.input, Call) and "position" in step.input.arguments:
            return False
        return step.mutates or (_any(self.mutates, step) and not self.is_read_only(step))

    def is_read_only(self, step: Step) -> bool:
        return _any(self.read_only, step)


def _is_otlp(step: Step) -> bool:
    """OpenTelemetry's routes, such as `/v1/logs`, could be anybody's. Its payload tells."""
    to = step.input
    if not isinstance(to, Request) or not to.path.endswith(("/v1/traces", "/v1/metrics", "/v1/logs")):
        return False
    return media_type(to.headers) == "application/x-protobuf" or bool(_OTLP_JSON.match(to.body))


def _any(selectors: tuple[Selector, ...], step: Step) -> bool:
    return any(selector.selects(step) for selector in selectors)
