"""What the page can ask. Each endpoint blocks on the store, and runs on a worker thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.views import run_summary
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Json, Step
from playhead_proxy.server.viewer import exchange, passages
from playhead_proxy.server.viewer.command import replay_command, shell_words
from playhead_proxy.server.viewer.comparison import Comparisons
from playhead_proxy.server.viewer.conversation import Conversation
from playhead_proxy.server.viewer.listing import Listing
from playhead_proxy.server.viewer.shelf import Shelf
from playhead_proxy.server.viewer.waterfall import Waterfall
from playhead_proxy.text import clip, count

_OPEN_RUNS = 4
_LONGEST_PAGE = 500


@dataclass(frozen=True, slots=True)
class Query:
    given: Mapping[str, str]

    def text(self, name: str, default: str | None = None) -> str:
        value = self.given.get(name, default)
        if value is None:
            raise PlayheadError(f"The parameter {name} is missing.")
        return value

    def number(self, name: str, default: int | None = None) -> int:
        text = self.text(name, None if default is None else str(default))
        if not (text.isascii() and text.isdecimal() and len(text) < 16):
            raise PlayheadError(f"The parameter {name} must be a whole number, not {clip(text, 40)!r}.")
        return int(text)

    def page(self) -> range:
        offset = self.number("offset", 0)
        return range(offset, offset + min(self.number("limit", 100), _LONGEST_PAGE))


class Api:
    def __init__(self, shelf: Shelf, rules: Rules) -> None:
        self._shelf = shelf
        self._listing = Listing(shelf)
        self._comparisons = Comparisons(shelf, rules)
        self._waterfall = lru_cache(_OPEN_RUNS)(lambda run_id: Waterfall(shelf, run_id))
        self._conversation = lru_cache(_OPEN_RUNS)(lambda run_id: Conversation(shelf, run_id))

    def endpoints(self) -> dict[str, Callable[[Query], Json]]:
        return {
            "runs": lambda query: self._listing.page(query.text("q", ""), query.page()),
            "search": lambda query: self._listing.search(query.text("q"), query.number("offset", 0)),
            "run": self._run,
            "conversation": lambda query: self._conversation(self._id(query)).page(query.page()),
            "step": lambda query: passages.whole_step(self._step(query)),
            "exchange": lambda query: exchange.overview(self._step(query)),
            "body": lambda query: exchange.body(self._step(query), query.text("part"), query.number("offset", 0)),
            "pieces": lambda query: exchange.pieces(self._step(query), query.page()),
            "diff": lambda query: self._comparisons.page(query.text("left"), query.text("right"), query.page()),
        }

    def _id(self, query: Query) -> str:
        return self._shelf.find(query.text("run")).id

    def _run(self, query: Query) -> Json:
        recording, revision, rows = self._waterfall(self._id(query)).changes(query.text("since", ""))
        run = recording.run
        details: dict[str, Json] = {
            "steps": len(recording.steps),
            "pins": [(name, _pin_lines(name, value)) for name, value in run.pins.to_stored().items()],
            "notes": [{"kind": note.kind, "data": note.data} for note in recording.notes],
            "replay": replay_command(run, self._shelf.store.path),
        }
        return {"run": run_summary(run) | details, "revision": revision, "rows": rows}

    def _step(self, query: Query) -> Step:
        index = query.number("step")
        steps = self._shelf.load(self._id(query)).steps
        if not 1 <= index <= len(steps):
            raise PlayheadError(f"There is no step {index}: the run has {count(len(steps), 'step')}.")
        return steps[index - 1]


def _pin_lines(name: str, value: Json) -> list[str]:
    if not isinstance(value, list | tuple):
        return [passages.as_text(value)]
    lines = [passages.as_text(each) for each in value]
    return [shell_words(lines)] if name == "command" else lines
