"""Runs the rules over bytes, in an order that makes a recording and its replay come out alike.

Known values go first. After that pass, a text with real secrets reads as the same text with their dummies does, so the
later passes, which judge by name and form, treat both the same.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

from playhead_proxy.redact import archives, authorization, environment, jwt, looks, patterns, placeholders, shapes
from playhead_proxy.redact.fields import Fields
from playhead_proxy.redact.known import Known
from playhead_proxy.redact.named import Judge
from playhead_proxy.redact.names import Declared
from playhead_proxy.redact.placeholders import MARK, TAGGED, dummy, has_placeholder, is_signature, sized
from playhead_proxy.wire.edits import Edit, apply, disjoint

type Finder = Callable[[bytes], Iterable[Edit]]

_MOST_PASSES = 8
_SHORTEST_REMEMBERED = 4
_LONGEST_LEARNT = 8192
_LONGEST_HARMLESS, _MOST_HARMLESS = 256, 4096


class Source(Enum):
    """Where a text comes from, which decides how much is learnt from it."""

    OTHER = auto()
    REQUEST = auto()
    CREDENTIAL_HEADER = auto()
    REPLY = auto()
    """A replayed agent sends on the placeholder, so the recording must have one wherever the agent sent the value."""


def secrets_in(environ: Mapping[str, str], declared: Declared) -> environment.Environment:
    fields = Fields(Judge(declared))
    return environment.read(environ, declared, lambda value: disjoint([*shapes.find(value), *fields.in_text(value)]))


class Scanner:
    def __init__(self, environ: Mapping[str, str], declared: Declared) -> None:
        found = secrets_in(environ, declared)
        self.dummies, self.given_dummies = found.dummies, found.given_dummies
        self.known = Known(found.searchable, found.secrets, found.declared)
        self.shapes = shapes.Shapes()
        self.harmless: set[tuple[bytes, bool, int]] = set()
        """Short texts, such as headers, that no rule touched: in a reply or not, with a version of what is known."""
        self.fields = Fields(Judge(declared, self.known))
        self.reply_fields = Fields(Judge(declared, self.known, in_reply=True))

    def settled[T](self, source: Source, redact: "Callable[[Scan], T]") -> T:
        """Redact, and if that teaches new secrets, do it again: they may also stand where no rule saw them."""
        scan = Scan(self, source)
        result = redact(scan)
        is_new, public = self.learn(scan)
        return redact(Scan(self, source, public=public)) if is_new or public else result

    def learn(self, scan: "Scan") -> tuple[bool, frozenset[bytes]]:
        """Returns whether anything was new, and the doubtful values in a reply that a request has shown already."""
        stand_ins: dict[bytes, bytes] = {}
        unsearched = []
        for source, (_, _, replacement, secret) in scan.met:
            # With a quote at its edge, it would also match where a JSON string starts or ends.
            if len(secret) > _LONGEST_LEARNT or has_placeholder(secret) or secret.strip(b'"\\') != secret:
                continue
            if TAGGED.fullmatch(replacement):
                stand_ins.setdefault(secret, replacement)
                continue
            if secret.startswith(authorization.BASIC):
                stand_ins[secret] = authorization.BASIC + replacement
                continue
            if is_searchable := _is_searchable(secret, source):
                stand_ins[secret] = replacement if is_signature(replacement) else dummy(secret)
            if source is not Source.OTHER and _is_memorable(secret) and (looks.is_word(secret) or not is_searchable):
                unsearched.append(secret)
        is_new, public = self.known.learn(stand_ins)
        replied = {edit.secret for source, edit in scan.met if source is Source.REPLY}
        spared = frozenset(value for value in public & replied if TAGGED.fullmatch(stand_ins[value]))
        return self.known.remember(unsearched) or is_new, spared


def _is_searchable(secret: bytes, source: Source) -> bool:
    is_sure = source is Source.REPLY or (source is Source.CREDENTIAL_HEADER and b" " not in secret)
    if is_sure:
        return looks.is_searchable(secret)
    is_mixed = b" " not in secret and not secret.isdigit() and any(byte in b"0123456789" for byte in secret)
    return looks.is_distinctive(secret) or (looks.is_searchable(secret) and (is_mixed or looks.is_word(secret)))


def _is_memorable(secret: bytes) -> bool:
    is_common = secret.isdigit() or looks.is_switch(secret) or (looks.is_stock(secret) and secret.isalnum())
    return len(secret) >= _SHORTEST_REMEMBERED and not is_common


@dataclass(frozen=True)
class Scan:
    """One go over the parts of a request, a response or a value."""

    scanner: Scanner
    source: Source
    met: list[tuple[Source, Edit]] = field(default_factory=list)
    public: frozenset[bytes] = frozenset()
    """Left alone: the agent has them anyway, and could not tell that a placeholder stands for them."""
    is_cut: bool = False
    with_sizes: bool = False
    """Whether each placeholder is to say how long the original was."""

    def of(self, source: Source) -> "Scan":
        return replace(self, source=source)

    @property
    def fields(self) -> Fields:
        return self.scanner.reply_fields if self.source is Source.REPLY else self.scanner.fields

    @property
    def judge(self) -> Judge:
        return self.fields.judge

    def _finders(self, extra: Finder | None) -> list[Finder]:
        known = self.scanner.known
        optional = (
            known.at_the_end if self.is_cut else None,
            self._declared if self.judge.declared.patterns else None,
            extra,
        )
        in_known = partial(known.find, with_sizes=self.with_sizes)
        by_rule = self.scanner.shapes.find, self._in_claims, self.fields.in_text
        return [self._in_archives, in_known, *filter(None, optional), *by_rule]

    def _in_archives(self, data: bytes) -> Iterable[Edit]:
        """Only known values are sought there. A package's sample keys are no secret, and its hash may be checked."""

        def redacted(content: bytes) -> bytes:
            edits = disjoint(self.scanner.known.find(content))
            return apply(content, [sized(edit, content) for edit in edits] if self.source is Source.REPLY else edits)

        return archives.edits(data, redacted)

    def _in_claims(self, data: bytes) -> Iterable[Edit]:
        """A JWT keeps its claims, and one of those may be a secret too."""
        for found in placeholders.find(data) if b"." + MARK in data else ():
            token = data[found.start : found.mark]
            if found.is_jwt and (safe := jwt.with_claims(token, replace(self, with_sizes=False).data)) != token:
                yield Edit(found.start, found.mark, safe)

    def _declared(self, data: bytes) -> Iterable[Edit]:
        return patterns.find(data, self.judge.declared.patterns)

    def passes(self, data: bytes, extra: Finder | None = None) -> tuple[bytes, list[list[Edit]]]:
        """The redacted bytes, and the edits of each pass. `extra` is a rule for this kind of data."""
        passes: list[list[Edit]] = []
        finders = self._finders(extra) if data else []
        for finder in finders:
            if edits := disjoint(edit for edit in finder(data) if edit.secret not in self.public):
                # A value that held secrets of its own may be judged differently without them. Settle that now, or
                # redacting the result would change it.
                if finder is finders[-1] and len(passes) < _MOST_PASSES:
                    finders.append(finder)
                self.met.extend((self.source, edit) for edit in edits if edit.secret)
                edits = [sized(edit, data) for edit in edits] if self.with_sizes else edits
                data = apply(data, edits)
                passes.append(edits)
        return data, passes

    def data(self, data: bytes, extra: Finder | None = None) -> bytes:
        if extra or self.is_cut or self.public or len(data) > _LONGEST_HARMLESS:
            return self.passes(data, extra)[0]
        harmless, case = self.scanner.harmless, (data, self.source is Source.REPLY, self.scanner.known.version)
        if case in harmless:
            return data
        redacted, passes = self.passes(data)
        if not passes:
            if len(harmless) >= _MOST_HARMLESS:
                harmless.clear()
            harmless.add(case)
        return redacted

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
