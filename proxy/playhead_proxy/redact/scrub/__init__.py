"""Replaces personal data with stand-ins, the same one wherever and however a value is written.

A run is read twice. The first pass finds the values (`finding`) and numbers them in order of appearance, so a stand-in
says nothing of its original. The second puts in the `stand_ins`, also where a value would not be recognised by itself.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from playhead_proxy.model import Headers, Json, Message, Recording, Request, Response
from playhead_proxy.redact import placeholders, spellings
from playhead_proxy.redact.rewriting import edited, rewritten
from playhead_proxy.redact.scrub.finding import Change, DataKind, UnescapedText
from playhead_proxy.redact.scrub.stand_ins import Register
from playhead_proxy.text import count
from playhead_proxy.wire import streams
from playhead_proxy.wire.edits import Edit, apply, disjoint

_MOST_LISTED = 10
_TECHNICAL_PINS = ("commit", "credentials", "hash_seed", "packages", "random_seed")
_FRAMING = re.compile(r"(?i)content-(?:length|range|encoding)|transfer-encoding|date")
_CHECKSUM = re.compile(r"(?i)content-md5|(?:content-|repr-)?digest|x-goog-hash|x-amz-(?:checksum-.*|crc32)")


class Scrubber:
    """Takes each part of a step to the text in it, and puts the changes back."""

    def __init__(self, register: Register, change: Callable[[UnescapedText], list[Change]]) -> None:
        self._register, self._change = register, change
        self._passages: dict[bytes, list[Edit]] = {}

    def request(self, request: Request) -> Request:
        # A conversation repeats its messages, and each is searched only once.
        body = b"},".join(map(self._passage, request.body.split(b"},")))
        host, target, headers = self.text(request.host), self._wire(request.target), self._headers(request.headers)
        return replace(request, host=host, target=target, headers=headers, body=body)

    def response(self, response: Response, *, is_cut: bool = False) -> Response:
        # Half of an address may look like another address, so each value is first moved whole into one piece.
        joined = streams.edited(response, self._unchanged, split_only=True)
        new = streams.edited(joined, self._edits)
        headers = self._headers(new.headers)
        return replace(
            new,
            headers=headers if new is response else tuple(pair for pair in headers if not _CHECKSUM.fullmatch(pair[0])),
            trailers=self._headers(new.trailers),
            reason=self._wire(new.reason),
            messages=tuple(map(self._from_client, new.messages)),
            close=new.close and replace(new.close, reason=self.text(new.close.reason)),
        )

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {self.text(name): self.text(value, name) for name, value in labels.items()}

    def pin(self, name: str, value: Json) -> Json:
        return value if name in _TECHNICAL_PINS else self.value(value, name)

    def value(self, value: Json, name: str = "") -> Json:
        if isinstance(value, str):
            return self.text(value, name)
        if isinstance(value, Mapping):
            return {self.text(key): self.value(item, key) for key, item in value.items()}
        if isinstance(value, Sequence):
            return [self.value(item, name) for item in value]
        if type(value) is int and 0 <= value < 10**20 and (digits := self.text(str(value), name)).isdecimal():
            return int(digits)
        return value

    def text(self, text: str, name: str = "") -> str:
        """`name` is the field that holds it, which may tell what a number is."""
        return spellings.edited_text(text, lambda data: self._named(name, data))

    def _from_client(self, message: Message) -> Message:
        return replace(message, data=self._passage(message.data)) if message.from_client else message

    def _headers(self, headers: Headers) -> Headers:
        return tuple((name, value if _FRAMING.fullmatch(name) else self._wire(value, name)) for name, value in headers)

    def _wire(self, text: str, name: str = "") -> str:
        return self._named(name, text.encode("latin-1", "replace")).decode("latin-1")

    def _named(self, name: str, data: bytes) -> bytes:
        if not name:
            return apply(data, self._edits(data))
        context = b'"%s": "' % name.encode(errors="replace")
        edits = [edit for edit in self._edits(context + data + b'"') if edit.start >= len(context)]
        return apply(context + data, edits)[len(context) :]

    def _passage(self, data: bytes) -> bytes:
        key = sha256(data).digest()
        if key not in self._passages:
            self._passages[key] = self._edits(data)
        return apply(data, self._passages[key])

    def _edits(self, data: bytes) -> list[Edit]:
        # A JWT's claims and the user of Basic credentials are stored, in base64.
        in_base64 = *placeholders.in_jwt_claims(data, self._plain), *spellings.in_marked_base64(data, self._plain)
        return disjoint([*self._in_the_clear(data), *in_base64])

    def _in_the_clear(self, data: bytes) -> list[Edit]:
        view = UnescapedText(data)
        return list(view.edits(self._change(view)))

    def _plain(self, data: bytes) -> bytes:
        return apply(data, self._in_the_clear(data))

    def _unchanged(self, data: bytes) -> Iterator[Edit]:
        view = UnescapedText(data)
        for edit in view.edits((match.start, match.end, "") for match in self._register.matches(view)):
            yield Edit(edit.start, edit.end, data[edit.start : edit.end])


@dataclass(frozen=True, slots=True)
class Scrubbed:
    recording: Recording
    counts: Counter[DataKind]
    """How many different values of each sort were replaced."""
    supplied: Sequence[tuple[int, str]]
    """The stand-ins for what the agent sent before any reply had told it, each with its first step."""

    def summary(self) -> str:
        return "scrubbed " + ", ".join(count(self.counts[sort], *sort.value) for sort in self.counts)

    def advice(self) -> list[str]:
        if not self.supplied:
            return []
        listed = [f"  step {step}: {stand_in}" for step, stand_in in self.supplied[:_MOST_LISTED]]
        if len(self.supplied) > _MOST_LISTED:
            listed.append(f"  and {len(self.supplied) - _MOST_LISTED:,} more")
        return [
            f"the agent itself supplied {count(len(self.supplied), 'value')}. In replay, give it the stand-in in "
            "place of each, or declare that field [[volatile]]:",
            *listed,
        ]


def scrubbed(recording: Recording, patterns: Sequence[re.Pattern[str]] = ()) -> Scrubbed:
    register = Register(patterns)
    surveyor = Scrubber(register, register.survey)
    firsts: list[tuple[int, int]] = []
    for number, step in enumerate(recording.steps, 1):
        before = len(register.originals)
        edited(replace(step, outcome=None), surveyor)
        firsts += [(number, position) for position in range(before, len(register.originals))]
        edited(step, surveyor)
    rewritten(recording, surveyor, surveyor.pin)
    stand_ins = register.assign()
    counts = Counter({sort: 0 for sort in DataKind if patterns or sort is not DataKind.PATTERN})
    counts.update(sort for sort, _ in register.originals)
    supplied = [(number, stand_ins[position]) for number, position in firsts]
    scrubber = Scrubber(register, register.replacements)
    return Scrubbed(rewritten(recording, scrubber, scrubber.pin), counts, supplied)
