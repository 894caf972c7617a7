"""The endpoints that the page can ask. Each blocks on the store, and runs on a worker thread."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from playhead_proxy.config.settings import with_rules_of
from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.diff import Agreement, Diff, Pair, diff
from playhead_proxy.insight.timeline import value_text
from playhead_proxy.insight.views import run_summary
from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Json, Run, Status, Step
from playhead_proxy.server.viewer import conversation, exchange
from playhead_proxy.server.viewer.conversation import ConversationPages
from playhead_proxy.server.viewer.run_source import RunList, RunSource
from playhead_proxy.server.viewer.waterfall import Waterfall
from playhead_proxy.text import clip, count

_OPEN_RUNS = 4
_LONGEST_PAGE = 500
_DEFAULT_STORE = Path(".playhead")


@dataclass(frozen=True, slots=True)
class Parameters:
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
    def __init__(self, source: RunSource, rules: Rules) -> None:
        self._source, self._rules, self._listing = source, rules, RunList(source)
        self._cached_diff = lru_cache(_OPEN_RUNS)(self._diff)
        self._waterfall = lru_cache(_OPEN_RUNS)(lambda run_id: Waterfall(source, run_id))
        self._conversation = lru_cache(_OPEN_RUNS)(lambda run_id: ConversationPages(source, run_id))

    def endpoints(self) -> dict[str, Callable[[Parameters], Json]]:
        return {
            "runs": lambda query: self._listing.page(query.text("q", ""), query.page()),
            "search": lambda query: self._listing.search(query.text("q"), query.number("offset", 0)),
            "run": self._run,
            "conversation": lambda query: self._conversation(self._id(query)).page(query.page()),
            "step": lambda query: conversation.whole_step(self._step(query)),
            "exchange": lambda query: exchange.overview(self._step(query)),
            "body": lambda query: exchange.window(self._step(query), query.text("part"), query.number("offset", 0)),
            "pieces": lambda query: exchange.pieces(self._step(query), query.page()),
            "diff": self._diff_page,
        }

    def _id(self, query: Parameters) -> str:
        return self._source.find(query.text("run")).id

    def _run(self, query: Parameters) -> Json:
        recording, revision, rows = self._waterfall(self._id(query)).changes(query.text("since", ""))
        run = recording.run
        details: dict[str, Json] = {
            "steps": len(recording.steps),
            "pins": [(name, _pin_lines(name, value)) for name, value in run.pins.to_stored().items()],
            "notes": [{"kind": note.kind, "data": note.data} for note in recording.notes],
            "replay": replay_command(run, self._source.store.path),
        }
        return {"run": run_summary(run) | details, "revision": revision, "rows": rows}

    def _diff_page(self, query: Parameters) -> Json:
        """Makes one entry of each stretch of steps that agree, and one of each other step."""
        a, b, page = self._source.find(query.text("left")), self._source.find(query.text("right")), query.page()
        found = (self._diff if Status.RECORDING in (a.status, b.status) else self._cached_diff)(a.id, b.id)
        entries: list[list[Pair]] = []
        for agree, stretch in groupby(found.pairs, lambda pair: pair.status is Agreement.SAME):
            together = list(stretch)
            entries += [together] if agree else ([pair] for pair in together)
        return {
            "left": run_summary(a),
            "right": run_summary(b),
            "pins": [asdict(pin) for pin in found.pins],
            "first": None if found.first is None else asdict(found.pairs[found.first]),
            "tally": Counter(pair.status.value for pair in found.pairs),
            "entries": [asdict(pairs[0]) | {"count": len(pairs)} for pairs in entries[page.start : page.stop]],
            "next": page.stop if page.stop < len(entries) else None,
        }

    def _diff(self, left: str, right: str) -> Diff:
        a = self._source.load(left)
        return diff(a, self._source.load(right), with_rules_of(a, self._rules))

    def _step(self, query: Parameters) -> Step:
        index = query.number("step")
        steps = self._source.load(self._id(query)).steps
        if not 1 <= index <= len(steps):
            raise PlayheadError(f"There is no step {index}: the run has {count(len(steps), 'step')}.")
        return steps[index - 1]


def _pin_lines(name: str, value: Json) -> list[str]:
    if not isinstance(value, list | tuple):
        return [value_text(value)]
    lines = [value_text(each) for each in value]
    return [shell_words(lines)] if name == "command" else lines


def replay_command(run: Run, store: Path) -> str:
    """Returns the command that replays a run. It is safe to paste into a shell, whatever the recording holds.

    `RUN` and `COMMAND` stand for what cannot be taken from the recording.
    """
    words = run.pins.command or ()
    agent = words if words and not any("\0" in word for word in words) else ("COMMAND",)
    reference = "RUN" if run.id.startswith("-") else run.id
    where = [] if store == _DEFAULT_STORE else ["--store", str(store)]
    return shell_words(["playhead", "replay", reference, *where, "--", *agent])


def shell_words(words: Iterable[str]) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    # A terminal acts on a pasted control character whatever the quotes, and fish reads a backslash inside them.
    if word.isprintable() and "\\" not in word:
        return shlex.quote(word)
    return "$'" + "".join(map(_escaped, word)) + "'"


def _escaped(character: str) -> str:
    """A quote is never written `\\'`, which would end the string in a shell that has no `$'...'`."""
    if character.isprintable() and character not in "\\'!":
        return character
    is_stray_byte = "\udc80" <= character <= "\udcff"
    data = character.encode(errors="surrogateescape" if is_stray_byte else "surrogatepass")
    return {"\n": r"\n", "\t": r"\t"}.get(character) or "".join(f"\\{byte:03o}" for byte in data)
