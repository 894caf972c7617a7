"""What the user has declared about their traffic. Rules are applied at replay, so they hold for old runs too."""

import re
from dataclasses import dataclass, field

from playhead_proxy.match import paths
from playhead_proxy.match.selector import Selector
from playhead_proxy.model import DEFAULT_PORTS, Call, Kind, Request, Step, media_type
from playhead_proxy.redact import Declared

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

    path: paths.Pattern | None = None
    pattern: re.Pattern[str] | None = None
    step: Selector | None = None


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    port: int | None = None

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
    """Aspects of a model call that may differ: see `dialects.ASPECTS`."""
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
        if _states_its_position(step):
            return False
        return step.mutates or (_any(self.mutates, step) and not self.is_read_only(step))

    def is_read_only(self, step: Step) -> bool:
        return _any(self.read_only, step)


def _states_its_position(step: Step) -> bool:
    """Such a snapshot's order is part of its input, so those of parallel branches may finish in any order."""
    return step.kind is Kind.STATE and isinstance(step.input, Call) and "position" in step.input.arguments


def _is_otlp(step: Step) -> bool:
    """OpenTelemetry's routes, such as `/v1/logs`, could be anybody's. Its payload tells."""
    to = step.input
    if not isinstance(to, Request) or not to.path.endswith(("/v1/traces", "/v1/metrics", "/v1/logs")):
        return False
    return media_type(to.headers) == "application/x-protobuf" or bool(_OTLP_JSON.match(to.body))


def _any(selectors: tuple[Selector, ...], step: Step) -> bool:
    return any(selector.selects(step) for selector in selectors)
