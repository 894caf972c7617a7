"""Takes each part of the recorded model to the rules that fit it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from playhead_proxy.model import Headers, Json, Message, Outcome, Request, Response, Value, header, media_type
from playhead_proxy.redact import command, containers, looks, restoring, values
from playhead_proxy.redact.environment import safe_credentials
from playhead_proxy.redact.identity import PRIVATE_KEY
from playhead_proxy.redact.known import Lessons
from playhead_proxy.redact.names import NOTHING_DECLARED, Declared, header_holds
from playhead_proxy.redact.placeholders import dummy, hide, tagged
from playhead_proxy.redact.scanner import Scan, Scanner, Source, secrets_in
from playhead_proxy.wire import deltas
from playhead_proxy.wire.edits import Edit, apply, cut_like, shifted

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
_MOST_ROUNDS = 8


class Redactor:
    """Replaces secrets by placeholders, and leaves all else as it is. It may be shared between threads.

    It learns the credentials that it meets, so give it a request before the response to that request.
    """

    def __init__(self, environ: Mapping[str, str], declared: Declared = NOTHING_DECLARED) -> None:
        self._given = dict(environ), declared
        self._scanner = Scanner(environ, declared)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy in another process knows the same secrets. So its pickle holds them, and is only for a pipe."""
        return _copy, (PRIVATE_KEY.get(), *self._given), self.lessons(), None, None, Redactor.adopt

    def lessons(self) -> Lessons:
        return self._scanner.known.lessons()

    def adopt(self, lessons: Lessons) -> None:
        self._scanner.known.adopt(lessons)

    def learn_from_process(self, environ: Mapping[str, str], argv: Sequence[str]) -> None:
        """Learns the secrets that another process was started with."""
        found = secrets_in(environ, self._given[1])
        self.adopt(Lessons({secret: dummy(secret) for secret in sorted(found.searchable)}, (*found.secrets,), ()))
        self.command(argv)

    def request(self, request: Request) -> Request:
        redacted = self._scanner.settled(Source.REQUEST, lambda scan: _request(scan, request))
        self._scanner.known.note_public(redacted.body)
        return redacted

    def response(self, response: Response, *, is_cut: bool = False) -> Response:
        """A body that `is_cut` may end in the middle of a secret."""
        return self._scanner.settled(Source.REPLY, lambda scan: _response(scan, response, is_cut))

    def message(self, message: Message) -> Message:
        redacted = self._scanner.settled(Source.REPLY, lambda scan: _message(scan, message))
        if message.from_client:
            self._scanner.known.note_public(redacted.data)
        return redacted

    def overhear(self, data: bytes) -> None:
        """Learns from a part of a reply that has not ended yet."""
        scan = Scan(self._scanner, Source.REPLY)
        scan.passes(data)
        self._scanner.learn(scan)

    def restored(self, response: Response) -> Response:
        """A recorded reply, for a replayed agent's eyes only."""
        return restoring.restored(response, self._scanner.known)

    def restored_outcome(self, outcome: Outcome) -> Outcome:
        """The same for the outcome of a call inside the agent."""
        if not isinstance(value := outcome.result, Value):
            return outcome
        restore = partial(restoring.restored_value, known=self._scanner.known)
        items = value.items and tuple(replace(item, value=restore(item.value)) for item in value.items)
        return replace(outcome, result=Value(restore(value.returned), items, restore(value.changed)))

    def learn(self, secrets: Iterable[bytes]) -> None:
        """For values that something other than the rules has shown to be credentials."""
        self._scanner.known.learn({secret: dummy(secret) for secret in secrets if looks.is_searchable(secret)})

    def expect_dummies(self, pinned: Mapping[str, str]) -> None:
        """A dummy that differs from what the run has pinned, as a database URL does by its host, is read as that."""
        for name, harmless in safe_credentials(pinned, self._given[1]).items():
            recorded = pinned[name]
            if recorded != harmless and json.dumps(recorded) == f'"{recorded}"':
                self._scanner.known.alias(harmless.encode(), recorded.encode())

    def knows(self, value: bytes) -> bool:
        return value in self._scanner.known

    def secrets(self) -> list[str]:
        """Those that are searched for."""
        return [secret.decode("latin-1") for secret in self._scanner.known.searched()]

    def original(self, tag: bytes) -> bytes | None:
        """The doubtful value that this placeholder stands for, if it has been met."""
        return self._scanner.known.originals().get(tag)

    def take_news(self) -> list[bytes]:
        """The credentials that have been learnt from traffic since this was last asked."""
        return self._scanner.known.take_news()

    def take_new_doubts(self) -> dict[str, str]:
        """The doubtful values that have been met since this was last asked, each under its placeholder."""
        return {tagged(value).decode(): value.decode("latin-1") for value in self._scanner.known.take_new_doubts()}

    def value(self, value: Json) -> Json:
        return self._scanner.settled(Source.OTHER, lambda scan: values.redacted(scan, value))

    def text(self, text: str) -> str:
        return self._scanner.settled(Source.OTHER, lambda scan: scan.text(text))

    def command(self, argv: Sequence[str]) -> list[str]:
        pairs = list(pairwise(["", *argv]))
        return self._scanner.settled(Source.OTHER, lambda scan: [_argument(scan, *pair) for pair in pairs])

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        def redact(scan: Scan) -> dict[str, str]:
            rule = partial(command.in_label, scan.judge)
            return {scan.text(name): scan.text(value, partial(rule, name)) for name, value in labels.items()}

        return self._scanner.settled(Source.OTHER, redact)

    def credentials(self) -> dict[str, str]:
        """Each secret environment variable, with the dummy value to give it in replay."""
        return dict(self._scanner.dummies)

    def given_dummies(self) -> set[str]:
        """Those of the variables that hold a dummy value already."""
        return set(self._scanner.given_dummies)


def _copy(key: bytes, environ: Mapping[str, str], declared: Declared) -> Redactor:
    PRIVATE_KEY.adopt(key)
    return Redactor(environ, declared)


def _request(scan: Scan, request: Request) -> Request:
    def query(target: bytes) -> Iterator[Edit]:
        path, _, rest = target.partition(b"?")
        is_google = _GOOGLE.search(request.host + request.path) is not None
        return shifted(scan.fields.in_form(rest, key_is_secret=is_google), len(path) + 1)

    return replace(
        request,
        headers=_headers(scan, request.headers),
        target=scan.wire(request.target, query),
        body=_body(scan, request.headers, request.body, _codings(request.headers))[0],
    )


def _response(scan: Scan, response: Response, is_cut: bool) -> Response:
    in_body = replace(scan, is_cut=is_cut)
    whole, response = response, _streamed_texts(in_body, response)
    coding = header(response.headers, "transfer-encoding") if response.coding else _codings(response.headers)
    body, passes = _reply_body(in_body, response.headers, response.body, coding)
    if passes:
        response = replace(response, chunks=cut_like(response.chunks, body, passes), verbatim=None)
    if response is not whole and _LOGPROBS.search(body):
        response = deltas.edited(response, _without_tokens)
    return replace(
        response,
        headers=_headers(scan, response.headers),
        trailers=_headers(scan, response.trailers),
        reason=scan.wire(response.reason),
        messages=tuple(_message(scan, message) for message in response.messages),
        close=response.close and replace(response.close, reason=scan.text(response.close.reason)),
    )


def _without_tokens(data: bytes) -> Iterator[Edit]:
    """A model's logprobs spell out its text again, token by token. They are blanked if that text held a secret."""
    return (Edit(*found.span(found.lastindex or 0), b"") for found in _SPELLING.finditer(data))


def _streamed_texts(scan: Scan, response: Response) -> Response:
    """This comes first: once the start of a key is redacted in one piece, nothing tells what the next piece is."""
    for _ in range(_MOST_ROUNDS):
        # The edits of a later pass fit the text only when those of the first are made.
        edited = deltas.edited(response, lambda text: next(iter(scan.passes(text)[1]), []), split_only=True)
        if edited is response:
            break
        response = edited
    return response


def _message(scan: Scan, message: Message) -> Message:
    if message.from_client:
        return replace(message, data=_body(scan.of(Source.REQUEST), (), message.data)[0])
    return replace(message, data=_reply_body(scan, (), message.data)[0])


def _reply_body(scan: Scan, headers: Headers, body: bytes, coding: str = "") -> tuple[bytes, list[list[Edit]]]:
    redacted, passes = _body(scan, headers, body, coding)
    if passes and restoring.may_count_its_bytes(body, redacted):
        return _body(replace(scan, with_sizes=True), headers, body, coding)
    return redacted, passes


def _headers(scan: Scan, headers: Headers) -> Headers:
    return tuple((name, _header(scan, name, value)) for name, value in headers)


def _header(scan: Scan, name: str, value: str) -> str:
    if holds := header_holds(name, scan.judge.declared):
        credential = scan if scan.source is Source.REPLY else scan.of(Source.CREDENTIAL_HEADER)
        return credential.wire(value, partial(scan.judge.header, holds))
    return scan.wire(value, _subprotocols if name.lower() == "sec-websocket-protocol" else None)


def _subprotocols(value: bytes) -> Iterator[Edit]:
    for found in _SUBPROTOCOL.finditer(value):
        yield from hide(*found.span(1), found[1])


def _codings(headers: Headers) -> str:
    return f"{header(headers, 'content-encoding')},{header(headers, 'transfer-encoding')}"


def _body(scan: Scan, headers: Headers, body: bytes, coding: str = "") -> tuple[bytes, list[list[Edit]]]:
    """`coding` names the compression that the body may still be in."""
    inner = replace(scan, with_sizes=False) if scan.with_sizes else scan
    edits = (
        containers.in_compressed(body, coding, lambda content: _body(inner, headers, content)[0])
        or containers.in_wide_text(body, inner.data)
        or containers.in_frames(body, inner.data)
    )
    if edits is not None:
        return apply(body, edits), [edits] if edits else []
    # curl labels any body as a form unless it is told otherwise, and some token endpoints label their forms as text.
    if media_type(headers) == "application/x-www-form-urlencoded" and _FORM.match(body):
        return scan.passes(body, scan.fields.in_form)
    if _NOTHING_BUT_A_FORM.fullmatch(body):
        return scan.passes(body, lambda data: scan.fields.in_form(data.rstrip()))
    return scan.passes(body)


def _argument(scan: Scan, previous: str, argument: str) -> str:
    def find(data: bytes) -> Iterator[Edit]:
        yield from command.find(scan.judge, previous.encode(errors="replace"), data)
        if _FORM.match(data) and b" " not in data and b"&" in data:
            yield from scan.fields.in_form(data)

    return scan.text(argument, find)
