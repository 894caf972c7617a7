"""Makes a redacted reply fit for the replayed agent that is about to read it. None of this is stored."""

import json
import re
from base64 import b32encode
from collections.abc import Iterator
from dataclasses import replace
from hashlib import shake_128

from playhead_proxy.model import Json, Outcome, Response, Value
from playhead_proxy.redact import containers, placeholders, spellings
from playhead_proxy.redact.known import KnownSecrets
from playhead_proxy.redact.placeholders import MARK, TAGGED, FoundPlaceholder
from playhead_proxy.redact.rewriting import edited_value
from playhead_proxy.wire import streams
from playhead_proxy.wire.edits import Edit, apply, disjoint

_DELIMITED = re.compile(
    rb"""\s*+(?:[\[{]\s*+["'\[{\]}]|<[?!A-Za-z]|(?:data|event|id|retry)?:|[\w.%\[\]-]++=[^=\s]\S*+\s*+\Z)"""
)
_A_COUNT = re.compile(rb'(?i)(?:size|len|length|bytes|offset)(?:\\*+"\s*+:|[=>])\s*+\\*+"?\d|\bs:\d++:\\*+"')
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f]")
_DIGIT_OR_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f\x7f-\xff0-9]")
_SLICE, _OVERLAP = 1 << 20, 1 << 12
_SIZE = re.compile(rb"Len\d+x\Z")


def may_count_its_bytes(body: bytes, redacted: bytes) -> bool:
    """JSON, markup, forms and event streams mark where a value ends, and count only where a field says so."""
    if len(body) > 1 and body[1] == len(body) - 2:  # One field of protobuf, whose tag and length may pass for text.
        return True
    if _DELIMITED.match(body):
        packed = (run.content for run in spellings.marked_base64_runs(redacted))
        return _A_COUNT.search(body) is not None or any(map(_BINARY.search, packed))
    return _DIGIT_OR_BINARY.search(placeholders.without_placeholders(redacted)) is not None


def restored(response: Response, known: KnownSecrets) -> Response:
    """Puts back the doubtful values that the agent has sent, and gives a stand-in the original's size where noted."""
    originals = known.originals()

    def in_text(data: bytes) -> Iterator[Edit]:
        for found in placeholders.find(data):
            if found.is_doubtful and (original := originals.get(MARK + found.suffix)):
                yield Edit(found.mark, found.end, original)
            elif found.size is not None:
                yield Edit(found.start, found.end, _of_its_size(data, found, known))

    def in_content(data: bytes) -> bytes:
        return apply(data, list(in_text(data)))

    def find(data: bytes) -> list[Edit]:
        packed = list(containers.in_archives(data, in_content))
        return packed or disjoint([*in_text(data), *spellings.in_marked_base64(data, in_content)])

    def in_header(value: str) -> str:
        return spellings.edited_text(value, lambda data: in_content(data) if TAGGED.search(data) else data)

    if not (originals or _may_have_sizes(response)):
        return response
    headers = tuple((name, in_header(value)) for name, value in response.headers)
    return replace(streams.edited(response, find), headers=headers)


def restored_outcome(outcome: Outcome, known: KnownSecrets) -> Outcome:
    """Puts back the doubtful values in what a call inside the agent gave, where no size is noted."""
    if not (isinstance(outcome.result, Value) and (originals := known.originals())):
        return outcome

    def original(tag: re.Match[bytes]) -> bytes:
        return json.dumps(originals.get(tag[0], tag[0]).decode(errors="replace"))[1:-1].encode()

    def in_value(value: Json) -> Json:
        text, found = TAGGED.subn(original, json.dumps(value).encode())
        return json.loads(text) if found else value

    return replace(outcome, result=edited_value(outcome.result, in_value))


def _may_have_sizes(response: Response) -> bool:
    """Reads a large body in slices that overlap, since each search holds up every other thread."""
    contents = (response.body, *(message.data for message in response.messages))
    slices = (each[at : at + _SLICE + _OVERLAP] for each in contents for at in range(0, len(each), _SLICE))
    return any(
        (MARK in each and b"Len" in each)
        or spellings.may_have_marked_base64(each)
        or (b"\0" in each and containers.may_hold_archive(each))
        for each in slices
    )


def _of_its_size(data: bytes, found: FoundPlaceholder, known: KnownSecrets) -> bytes:
    """The stand-in is learnt, so that it becomes the recorded placeholder again when the agent sends it on."""
    assert found.size is not None
    recorded = _SIZE.sub(b"", data[found.start : found.end])
    if found.size >= len(recorded):
        stand_in = recorded.ljust(found.size, b"x")
    else:
        filler = b32encode(shake_128(recorded).digest(found.size))
        stand_in = (data[found.start : found.mark] + filler)[: found.size]
    known.alias(stand_in, recorded)
    return stand_in
