"""Runs the rules over bytes, in an order that makes a recording and its replay come out alike.

Known values go first. After that pass, a text with real secrets reads as the same text with dummies does, so the later
passes, which judge by name and form, treat both the same.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from playhead_proxy.redact import environment, patterns, shapes
from playhead_proxy.redact.fields import Fields
from playhead_proxy.redact.known import Known
from playhead_proxy.redact.named import Judge
from playhead_proxy.redact.names import Declared
from playhead_proxy.wire.edits import Edit, apply, disjoint

type Finder = Callable[[bytes], Iterable[Edit]]

_MOST_PASSES = 8


class Scanner:
    def __init__(self, environ: Mapping[str, str], declared: Declared) -> None:
        fields = Fields(Judge(declared))
        found = environment.read(
            environ, declared, lambda value: disjoint([*shapes.find(value), *fields.in_text(value)])
        )
        self.dummies = found.dummies
        self.judge = Judge(declared, frozenset(found.secrets))
        self.fields = Fields(self.judge)
        self.known = Known(found.searchable)

    def finders(self, extra: Finder | None) -> list[Finder]:
        own: list[Finder] = [self._declared] if self.judge.declared.patterns else []
        return [self.known.find, *own, *([extra] if extra else []), shapes.find, self.fields.in_text]

    def settled[T](self, redact: "Callable[[Scan], T]") -> T:
        """Redact, and if that teaches new secrets, do it again: they may also stand where no rule saw them."""
        scan = Scan(self, [])
        result = redact(scan)
        return redact(Scan(self, [])) if self.known.learn(scan.met) else result

    def _declared(self, data: bytes) -> Iterable[Edit]:
        return patterns.find(data, self.judge.declared.patterns)


@dataclass(frozen=True)
class Scan:
    """One go over the parts of a request, a response or a value."""

    scanner: Scanner
    met: list[bytes]

    def passes(self, data: bytes, extra: Finder | None = None) -> tuple[bytes, list[list[Edit]]]:
        """The redacted bytes, and the edits of each pass. `extra` is a rule for this kind of data."""
        passes: list[list[Edit]] = []
        finders = self.scanner.finders(extra) if data else []
        for finder in finders:
            if edits := disjoint(finder(data)):
                # A value that held secrets of its own may be judged differently without them. Settle that now, or
                # redacting the result would change it.
                if finder is finders[-1] and len(passes) < _MOST_PASSES:
                    finders.append(finder)
                self.met.extend(edit.secret for edit in edits if edit.secret)
                data = apply(data, edits)
                passes.append(edits)
        return data, passes

    def data(self, data: bytes, extra: Finder | None = None) -> bytes:
        return self.passes(data, extra)[0]

    def wire(self, text: str, extra: Finder | None = None) -> str:
        """For text that is the wire's bytes read as Latin-1."""
        try:
            return self.data(text.encode("latin-1"), extra).decode("latin-1")
        except UnicodeEncodeError:
            return self.text(text, extra)

    def text(self, text: str, extra: Finder | None = None) -> str:
        data = text.encode("utf-8", "surrogatepass")
        redacted = self.data(data, extra)
        if redacted == data:
            return text
        try:
            return redacted.decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            return redacted.decode("utf-8", "replace")
