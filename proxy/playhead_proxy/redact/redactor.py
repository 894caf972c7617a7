"""Takes each part of a request, a reply or a value through the rules that fit it.

The rules run in an order that makes a recording and its replay come out alike. Known values go first. After that pass,
a text with real secrets reads as the same text with their dummies does, so the later passes, which judge by name and
form, treat both the same.
"""

import json
import logging
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import pairwise, repeat

from playhead_proxy.model import Headers, Json, Message, Outcome, Request, Response, header, media_type
from playhead_proxy.redact import containers, environment, heuristics, patterns, placeholders, restoring, spellings
from playhead_proxy.redact.fields import BASIC, FieldFinder, ValueJudge, is_secret_number
from playhead_proxy.redact.known import KnownSecrets
from playhead_proxy.redact.names import BESIDE_A_CODE, NOTHING_DECLARED, Declared, Holds, field_holds, header_holds
from playhead_proxy.redact.placeholders import MARK, TAGGED, dummy, has_placeholder, hide, number, sized, tagged
from playhead_proxy.wire import streams
from playhead_proxy.wire.edits import Edit, apply, cut_like, disjoint, shifted

logger = logging.getLogger(__name__)

type Finder = Callable[[bytes], Iterable[Edit]]
type _Redacted = tuple[bytes, list[list[Edit]]]
"""The redacted bytes, and the edits of each pass."""

# Browsers cannot set headers on a WebSocket, so clients pass the key as a subprotocol.
_SUBPROTOCOL = re.compile(rb"(?i)(?:api-?key\.|bearer\.authorization\.k8s\.io\.|(?:bearer|token)(?:\.|, *+))([^,\s]++)")
# Google's APIs, and whatever stands in for them, take their key as `?key=`.
_GOOGLE = re.compile(r"\.googleapis\.com/|/models/[^/:]++:[a-z]")
_FORM = re.compile(rb"[\w.%\[\]-]++=")
_NOTHING_BUT_A_FORM = re.compile(_FORM.pattern + rb'[^\s"<]*+\s*+')
_LOGPROBS = re.compile(rb'"(?:logprobs?|logProbability)"\s*+:\s*+[\[{\d-]')
_SPELLING = re.compile(
    rb'"token"\s*+:\s*+"((?:[^"\\]|\\.)++)"'
    rb'|"(?:bytes|tokens)"\s*+:\s*+\[((?:[^"\[\]]|"(?:[^"\\]|\\.){0,256}+")++)\]'
)
_DIGIT = re.compile(rb"\d")
_MOST_ROUNDS = 8
_MOST_PASSES = 8
_SHORTEST_REMEMBERED = 4
_LONGEST_LEARNT = 8192
_LONGEST_HARMLESS, _MOST_HARMLESS = 256, 4096


class _Source(Enum):
    """Where a text comes from, which decides how much is learnt from it."""

    OTHER = auto()
    REQUEST = auto()
    CREDENTIAL_HEADER = auto()
    REPLY = auto()
    """A replayed agent sends on the placeholder, so the recording must have one wherever the agent sent the value."""


class _Scanner:
    """What all scans share: the finders with their caches, and the secrets that earlier scans have met."""

    def __init__(self, known: KnownSecrets, declared: Declared) -> None:
        self.known = known
        self.find_formats = patterns.format_finder()
        self.harmless: set[tuple[bytes, bool, int]] = set()
        """Short texts, such as headers, that no rule touched: in a reply or not, with a version of what is known."""
        self.fields = FieldFinder(ValueJudge(declared, known))
        self.reply_fields = FieldFinder(ValueJudge(declared, known, in_reply=True))

    def settled[T](self, source: _Source, redact: "Callable[[_Scan], T]") -> T:
        """Redacts, and does it again if that teaches new secrets: they may also stand where no rule saw them."""
        result = redact(scan := _Scan(self, source))
        is_new, public = self.learn(scan)
        return redact(_Scan(self, source, public=public)) if is_new or public else result

    def learn(self, scan: "_Scan") -> tuple[bool, frozenset[bytes]]:
        """Returns whether anything was new, and the doubtful values in a reply that a request has shown already."""
        stand_ins: dict[bytes, bytes] = {}
        unsearched = []
        for source, (_, _, replacement, secret) in scan.met:
            # With a quote at its edge, it would also match where a JSON string starts or ends.
            is_quoted = secret.strip(b'"\\') != secret
            if secret in self.known.permanent or len(secret) > _LONGEST_LEARNT or has_placeholder(secret) or is_quoted:
                continue
            if TAGGED.fullmatch(replacement):
                stand_ins.setdefault(secret, replacement)
            elif secret.startswith(BASIC):
                stand_ins[secret] = BASIC + replacement
            else:
                is_searched, is_remembered = _worth_keeping(secret, source)
                if is_searched:
                    # A number must stay one wherever it stands, and Basic credentials were replaced by base64.
                    is_own = has_placeholder(replacement) and not secret.isdigit()
                    is_signature = replacement == MARK or replacement.startswith(placeholders.SIGNATURE)
                    stand_ins[secret] = replacement if is_own or is_signature else dummy(secret)
                if is_remembered:
                    unsearched.append(secret)
        is_new, public = self.known.learn(stand_ins)
        if is_new:
            logger.debug("A new secret was learnt (source: %s).", scan.source.name.lower())
        replied = {edit.secret for source, edit in scan.met if source is _Source.REPLY}
        spared = frozenset(value for value in public & replied if TAGGED.fullmatch(stand_ins[value]))
        return self.known.remember(unsearched) or is_new, spared


@lru_cache(256, typed=True)  # Request after request has the same credentials.
def _worth_keeping(secret: bytes, source: _Source) -> tuple[bool, bool]:
    """Whether to search for the secret everywhere, and whether to know it again under a secret's name."""
    is_word = heuristics.is_word(secret)
    is_sure = source is _Source.REPLY or (source is _Source.CREDENTIAL_HEADER and b" " not in secret)
    is_mixed = b" " not in secret and not secret.isdigit() and _DIGIT.search(secret) is not None
    is_worth_it = is_sure or is_mixed or is_word or heuristics.is_distinctive(secret)
    is_searched = is_worth_it and heuristics.is_searchable(secret)
    is_common = secret.isdigit() or heuristics.is_switch(secret) or (heuristics.is_stock(secret) and secret.isalnum())
    is_memorable = source is not _Source.OTHER and len(secret) >= _SHORTEST_REMEMBERED and not is_common
    return is_searched, is_memorable and (is_word or not is_searched)


@dataclass(frozen=True)
class _Scan:
    """One reading of the parts of a request, a response or a value."""

    scanner: _Scanner
    source: _Source
    met: list[tuple[_Source, Edit]] = field(default_factory=list)
    public: frozenset[bytes] = frozenset()
    """These values are left alone. The agent has them anyway, and could not tell that a placeholder stands for them."""
    is_cut: bool = False
    with_sizes: bool = False
    """Whether each placeholder is to say how long the original was."""

    @property
    def fields(self) -> FieldFinder:
        return self.scanner.reply_fields if self.source is _Source.REPLY else self.scanner.fields

    @property
    def judge(self) -> ValueJudge:
        return self.fields.judge

    def _in_archives(self, data: bytes) -> Iterable[Edit]:
        """Only known values are sought there. A package's sample keys are no secret, and its hash may be checked."""

        def redacted(content: bytes) -> bytes:
            edits = disjoint(self.scanner.known.find(content))
            return apply(content, [sized(edit, content) for edit in edits] if self.source is _Source.REPLY else edits)

        return containers.in_archives(data, redacted) if b"\0" in data else ()

    def _in_claims(self, data: bytes) -> Iterable[Edit]:
        return placeholders.in_jwt_claims(data, lambda claims: replace(self, with_sizes=False).data(claims))

    def passes(self, data: bytes, extra: Finder | None = None) -> _Redacted:
        """Runs each rule once. `extra` is a rule for this kind of data."""
        known, declared = self.scanner.known, self.judge.declared.patterns
        finders: list[Finder] = [self._in_archives, partial(known.find, with_sizes=self.with_sizes)]
        finders += [known.at_the_end] if self.is_cut else []
        finders += [partial(patterns.find_declared, patterns=declared)] if declared else []
        finders += [extra] if extra else []
        finders += [self.scanner.find_formats, self._in_claims, self.fields.in_text]
        passes: list[list[Edit]] = []
        for finder in finders if data else ():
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
        harmless, case = self.scanner.harmless, (data, self.source is _Source.REPLY, self.scanner.known.version)
        if case in harmless:
            return data
        redacted, passes = self.passes(data)
        if not passes:
            if len(harmless) >= _MOST_HARMLESS:
                harmless.clear()
            harmless.add(case)
        return redacted

    def wire(self, text: str, extra: Finder | None = None) -> str:
        """Redacts text that is the wire's bytes read as Latin-1."""
        try:
            return self.data(text.encode("latin-1"), extra).decode("latin-1")
        except UnicodeEncodeError:
            return self.text(text, extra)

    def text(self, text: str, extra: Finder | None = None) -> str:
        return spellings.edited_text(text, lambda data: self.data(data, extra))

    def request(self, request: Request) -> Request:
        def query(target: bytes) -> Iterator[Edit]:
            path, _, rest = target.partition(b"?")
            is_google = _GOOGLE.search(request.host + request.path) is not None
            return shifted(self.fields.in_form(rest, key_is_secret=is_google), len(path) + 1)

        headers, target = self._headers(request.headers), self.wire(request.target, query)
        body, _ = self._body(request.headers, request.body, codings_of(request.headers))
        return replace(request, headers=headers, target=target, body=body)

    def response(self, whole: Response, is_cut: bool) -> Response:
        in_body = replace(self, is_cut=is_cut)
        response = in_body._streamed_texts(whole)
        coding = header(response.headers, "transfer-encoding") if response.coding else codings_of(response.headers)
        body, passes = in_body._reply_body(response.headers, response.body, coding)
        if passes:
            response = replace(response, chunks=cut_like(response.chunks, body, passes), verbatim=None)
        if response is not whole and _LOGPROBS.search(body):
            response = streams.edited(response, _without_tokens)
        return replace(
            response,
            headers=self._headers(response.headers),
            trailers=self._headers(response.trailers),
            reason=self.wire(response.reason),
            messages=tuple(map(self.message, response.messages)),
            close=response.close and replace(response.close, reason=self.text(response.close.reason)),
        )

    def _streamed_texts(self, response: Response) -> Response:
        """This comes first: once the start of a key is redacted in one piece, nothing tells what the next piece is."""
        for _ in range(_MOST_ROUNDS):
            # The edits of a later pass fit the text only when those of the first are made.
            edited = streams.edited(response, lambda text: next(iter(self.passes(text)[1]), []), split_only=True)
            if edited is response:
                break
            response = edited
        return response

    def message(self, message: Message) -> Message:
        redact = replace(self, source=_Source.REQUEST)._body if message.from_client else self._reply_body
        return replace(message, data=redact((), message.data)[0])

    def _reply_body(self, headers: Headers, body: bytes, coding: str = "") -> _Redacted:
        redacted, passes = self._body(headers, body, coding)
        if passes and restoring.may_count_its_bytes(body, redacted):
            return replace(self, with_sizes=True)._body(headers, body, coding)
        return redacted, passes

    def _body(self, headers: Headers, body: bytes, coding: str = "") -> _Redacted:
        """`coding` names the compression that the body may still be in."""
        if coding or b"\0" in body[:8] or body.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            inner = replace(self, with_sizes=False)
            edits = (
                containers.in_compressed(body, coding, lambda content: inner._body(headers, content)[0])
                or containers.in_wide_text(body, inner.data)
                or containers.in_frames(body, inner.data)
            )
            if edits is not None:
                return apply(body, edits), [edits] if edits else []
        # curl labels any body as a form unless it is told otherwise, and some token endpoints label a form as text.
        if media_type(headers) == "application/x-www-form-urlencoded" and _FORM.match(body):
            return self.passes(body, self.fields.in_form)
        if _NOTHING_BUT_A_FORM.fullmatch(body):
            return self.passes(body, lambda data: self.fields.in_form(data.rstrip()))
        return self.passes(body)

    def _headers(self, headers: Headers) -> Headers:
        return tuple((name, self._header(name, value)) for name, value in headers)

    def _header(self, name: str, value: str) -> str:
        if holds := header_holds(name, self.judge.declared):
            credential = self if self.source is _Source.REPLY else replace(self, source=_Source.CREDENTIAL_HEADER)
            return credential.wire(value, partial(self.judge.header, holds))
        return self.wire(value, _subprotocols if name.lower() == "sec-websocket-protocol" else None)

    def argument(self, previous: str, argument: str) -> str:
        def find(data: bytes) -> Iterator[Edit]:
            yield from environment.in_argument(self.judge, previous.encode(errors="replace"), data)
            if _FORM.match(data) and b" " not in data and b"&" in data:
                yield from self.fields.in_form(data)

        return self.text(argument, find)

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        rule = partial(environment.in_label, self.judge)
        return {self.text(name): self.text(value, partial(rule, name)) for name, value in labels.items()}

    def value(self, value: Json, holds: Holds | None = None) -> Json:
        if isinstance(value, str):
            return self.text(value, partial(self.judge.field, holds) if holds else None)
        if isinstance(value, Mapping) and holds and "$type" in value and "$value" in value:  # bytes, say
            return {**value, "$value": self.value(value["$value"], holds)}
        if isinstance(value, Mapping):
            return {self.text(name): self.value(item, self._holds(value, name, holds)) for name, item in value.items()}
        if isinstance(value, Sequence):
            items = self._items(value, holds)
            return tuple(items) if isinstance(value, tuple) else items
        if value is None or isinstance(value, bool):
            return value
        # Python refuses to spell out an integer of thousands of digits.
        digits = str(min(value, 10**64) if value > 0 else max(value, -(10**64))).encode()
        is_known = len(digits) >= heuristics.SHORTEST and digits in self.judge.certain
        return type(value)(number(digits)) if is_known or is_secret_number(holds, digits) else value

    def _holds(self, members: Mapping[str, Json], name: str, outer: Holds | None) -> Holds | None:
        """What one member of an object holds. `outer` is what the name of the whole object says."""
        if outer is Holds.DECLARED:
            return outer
        title = members.get("name", members.get("key")) if name == "value" else None
        titled = field_holds(title, self.judge.declared) if isinstance(title, str) else None
        if (holds := field_holds(name, self.judge.declared) or titled) is not Holds.CODE:
            return holds
        if members.get("grant_type") == "authorization_code":
            return Holds.TOKEN
        return holds if any(each in members for each in BESIDE_A_CODE) else None

    def _items(self, items: Sequence[Json], holds: Holds | None) -> list[Json]:
        rules: Iterable[Finder | None] = repeat(partial(self.judge.listed, holds) if holds else None)
        match items:
            case _ if holds is Holds.DECLARED:
                return [self.value(item, holds) for item in items]
            case [str(name), str()] if not holds and (paired := field_holds(name, self.judge.declared)):
                rules = None, partial(self.judge.paired, paired)
            case _ if not holds and environment.is_command(items):
                previous = (each.encode(errors="replace") if isinstance(each, str) else b"" for each in ("", *items))
                rules = (partial(environment.in_listed_argument, self.judge, each) for each in previous)
        pairs = zip(items, rules, strict=False)
        return [self.text(item, rule) if isinstance(item, str) else self.value(item) for item, rule in pairs]


class Redactor:
    """Replaces secrets by placeholders, and leaves all else as it is. It may be shared between threads.

    It learns the credentials that it meets, so give it a request before the response to that request.
    """

    def __init__(self, environ: Mapping[str, str], declared: Declared = NOTHING_DECLARED) -> None:
        self.declared = declared
        self._environment = environment.read_environment(environ, declared)
        self._known = KnownSecrets(self._environment.searchable, self._environment.secrets, self._environment.declared)
        self._scanner = _Scanner(self._known, declared)

    def learn_from_process(self, environ: Mapping[str, str], argv: Sequence[str]) -> None:
        """Learns the secrets that another process was started with."""
        found = environment.read_environment(environ, self.declared)
        self._known.learn({secret: dummy(secret) for secret in sorted(found.searchable)})
        self._known.remember(found.secrets)
        self.command(argv)

    def request(self, request: Request) -> Request:
        redacted = self._scanner.settled(_Source.REQUEST, lambda scan: scan.request(request))
        self._known.note_public(redacted.body)
        return redacted

    def response(self, response: Response, *, is_cut: bool = False) -> Response:
        """A body that `is_cut` may end in the middle of a secret."""
        return self._scanner.settled(_Source.REPLY, lambda scan: scan.response(response, is_cut))

    def message(self, message: Message) -> Message:
        redacted = self._scanner.settled(_Source.REPLY, lambda scan: scan.message(message))
        if message.from_client:
            self._known.note_public(redacted.data)
        return redacted

    def overhear(self, data: bytes) -> None:
        """Learns from a part of a reply that has not ended yet."""
        scan = _Scan(self._scanner, _Source.REPLY)
        scan.passes(data)
        self._scanner.learn(scan)

    def restored(self, response: Response) -> Response:
        """A recorded reply, for a replayed agent's eyes only."""
        return restoring.restored(response, self._known)

    def restored_outcome(self, outcome: Outcome) -> Outcome:
        """The recorded outcome of a call inside the agent, for a replayed agent's eyes only."""
        return restoring.restored_outcome(outcome, self._known)

    def learn(self, secrets: Iterable[bytes]) -> None:
        """Learns values that something other than the rules has shown to be credentials."""
        self._known.learn({secret: dummy(secret) for secret in secrets if heuristics.is_searchable(secret)})

    def expect_dummies(self, pinned: Mapping[str, str]) -> None:
        """A dummy that differs from what the run has pinned, as a database URL does by its host, is read as that."""
        for name, harmless in environment.safe_credentials(pinned, self.declared).items():
            recorded = pinned[name]
            if recorded != harmless and json.dumps(recorded) == f'"{recorded}"':
                self._known.alias(harmless.encode(), recorded.encode())

    def knows(self, value: bytes) -> bool:
        return value in self._known

    def secrets(self) -> list[str]:
        """The secrets that are searched for."""
        return [secret.decode("latin-1") for secret in self._known.searched()]

    def original(self, tag: bytes) -> bytes | None:
        """The doubtful value that this placeholder stands for, if it has been met."""
        return self._known.originals().get(tag)

    def take_news(self) -> list[bytes]:
        """The credentials that have been learnt from traffic since this was last asked."""
        return self._known.take_news(doubtful=False)

    def take_new_doubts(self) -> dict[str, str]:
        """The doubtful values that have been met since this was last asked, each under its placeholder."""
        return {tagged(value).decode(): value.decode("latin-1") for value in self._known.take_news(doubtful=True)}

    def value(self, value: Json) -> Json:
        return self._scanner.settled(_Source.OTHER, lambda scan: scan.value(value))

    def text(self, text: str) -> str:
        return self._scanner.settled(_Source.OTHER, lambda scan: scan.text(text))

    def command(self, argv: Sequence[str]) -> list[str]:
        pairs = list(pairwise(["", *argv]))
        return self._scanner.settled(_Source.OTHER, lambda scan: [scan.argument(*pair) for pair in pairs])

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return self._scanner.settled(_Source.OTHER, lambda scan: scan.labels(labels))

    def credentials(self) -> dict[str, str]:
        """Each secret environment variable, with the dummy value to give it in replay."""
        return dict(self._environment.dummies)

    def given_dummies(self) -> set[str]:
        """The secret variables that hold a dummy value already."""
        return set(self._environment.given_dummies)


def codings_of(headers: Headers) -> str:
    return f"{header(headers, 'content-encoding')},{header(headers, 'transfer-encoding')}".strip(",")


def _without_tokens(data: bytes) -> Iterator[Edit]:
    """A model's logprobs spell out its text again, token by token. They are blanked if that text held a secret."""
    return (Edit(*found.span(found.lastindex or 0), b"") for found in _SPELLING.finditer(data))


def _subprotocols(value: bytes) -> Iterator[Edit]:
    return (edit for found in _SUBPROTOCOL.finditer(value) for edit in hide(*found.span(1), found[1]))
