"""Ids that the agent made up: the evidence that one is fresh, and the renaming of recorded ids to new ones.

Some ids hold their time of making. Most others are random bytes or fractions, written in one of a few encodings and
alphabets. So the start-up hook reports the `Draws`, and each is spelt here in all the usual ways. A text that stands in
one of those spellings was made in this run, since a constant could not.

`renamed` puts the new ids into the recorded replies.
"""

import hashlib
import json
import re
import string
import threading
import uuid
from base64 import b32encode, b64encode, urlsafe_b64encode
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from playhead_proxy.match.slots import UUID
from playhead_proxy.model import Chunk, Failure, Item, Outcome, Response, Step, Value
from playhead_proxy.wire import streams
from playhead_proxy.wire.edits import Edit, apply

type RpcIds = Mapping[tuple[str, str], str]

ID = re.compile(r"[\w-]{8,200}", re.ASCII)
"""What could be taken for a made-up id."""
_UNLIKE = 5
"""Two random ids differ in at least this many places. Counters and typing mistakes do not."""
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
_GREGORIAN = 12_219_292_800
"""The seconds from October 1582, where the clock of a UUID starts, to 1970."""
_ULID = re.compile(r"[0-7][0-9A-HJKMNP-TV-Z]{25}", re.IGNORECASE | re.ASCII)
_CROCKFORD = str.maketrans("JKMNPQRSTVWXYZ", "IJKLMNOPQRSTUV")
_OBJECT_ID = re.compile(r"[0-9a-f]{24}")
_BASE_36 = re.compile(r"c?([0-9a-z]{8})[0-9a-z]*")
"""`Date.now().toString(36)` with whatever follows it, and a cuid."""

_LOWER, _UPPER, _DIGITS = string.ascii_lowercase, string.ascii_uppercase, string.digits
_ALPHABETS = (
    _DIGITS,
    _DIGITS + "abcdef",
    "1234567890abcdef",
    _LOWER,
    _LOWER + _UPPER,
    _UPPER + _LOWER,
    _DIGITS + _LOWER,
    _LOWER + _DIGITS,
    _DIGITS + _UPPER + _LOWER,
    _DIGITS + _LOWER + _UPPER,
    _UPPER + _LOWER + _DIGITS,
    _LOWER + _UPPER + _DIGITS,
    _UPPER + _LOWER + _DIGITS + "-_",
    "_-" + _DIGITS + _LOWER + _UPPER,  # nanoid for Python
    "useandom-26T198340PX75pxJACKVERYMINDBUSHWOLF_GQZbfghjklqvwyzrict",  # nanoid for JavaScript
    "0123456789abcdefghjkmnpqrstvwxyz",  # Crockford's base 32
)
_HEX = re.compile(r"[0-9a-f]+")
_LOWER_UUID = re.compile(r"[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}")
_LONGEST_ID = 64
"""A draw of more bytes than this is a pool, from which many ids are cut."""
_KEPT = 1 << 17
"""The latest draws that are kept, and the characters kept of each spelling."""
_THREADS = 256
_ODDS = 4096
"""A text counts only if the odds against its standing in a spelling by chance are at least this."""

# A string that is cut off is a token too, or each escaped quote in it would start another search for its end.
_JSON_TOKEN = re.compile(rb'"(id|progressToken)"\s*+:\s*+(-?\d++|"(?:[^"\\]|\\.)*+")|"(?:[^"\\\n]|\\.)*+"?|[{}]')
# How many objects deep each stands in a JSON-RPC message. Any other `id` belongs to the result.
_RPC_DEPTH = {b"id": 1, b"progressToken": 2}


def unlike(old: str, new: str) -> bool:
    return sum(a != b for a, b in zip(old, new, strict=False)) >= _UNLIKE


def differing_part(old: str, new: str) -> str:
    """What remains of the new id without the start and the end that it shares with the old."""
    start = _shared(old, new)
    return new[start : len(new) - _shared(old[start:][::-1], new[start:][::-1])]


def _shared(a: str, b: str) -> int:
    return next((at for at, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), min(len(a), len(b)))


def minted(id: str) -> dict[str, tuple[float, float]]:
    """Reads the id in each format that holds a time of making. Returns that time and its precision, by format."""
    times: dict[str, tuple[float, float]] = {}
    if _UUID.fullmatch(id):
        digits = id.replace("-", "")
        match digits[12]:
            case "1":
                times["uuid1"] = int(digits[13:16] + digits[8:12] + digits[:8], 16) / 1e7 - _GREGORIAN, 0.001
            case "6":
                times["uuid6"] = int(digits[:12] + digits[13:16], 16) / 1e7 - _GREGORIAN, 0.001
        # A ULID that is written as a UUID has its time in the same place, whatever version it claims.
        times["uuid7"] = int(digits[:12], 16) / 1000, 0.001
    elif _ULID.fullmatch(id):
        times["ulid"] = int(id[:10].upper().translate(_CROCKFORD), 32) / 1000, 0.001
    elif _OBJECT_ID.fullmatch(id):
        times["object id"] = int(id[:8], 16), 1
    if found := _BASE_36.fullmatch(id):
        times["base 36"] = int(found[1], 36) / 1000, 0.001
    return times


class Draws:
    def __init__(self) -> None:
        self.is_watched = False
        """Whether the hook has reported at all."""
        self._unspelt: deque[Sequence[str]] = deque(maxlen=_KEPT)
        self._spellings: dict[str, str] = {}
        self._chosen: dict[str, str] = {}
        self._starts: set[str] = set()
        self._lock = threading.Lock()

    def add(self, fields: Sequence[str]) -> None:
        """Takes a line of the journal: `bytes` in hex, a `fraction`, a `text`, or what a thread has `chosen`."""
        self.is_watched = True
        if len(fields) > 1:
            self._unspelt.append(fields)
            if fields[0] in ("bytes", "text"):
                self._starts.add(fields[1][:8])

    def may_start(self, value: str) -> bool:
        """A quick test for a hexadecimal id, of which a request may hold thousands."""
        return value[:8].lower() in self._starts

    def __contains__(self, value: str) -> bool:
        lower = value.lower()
        if _LOWER_UUID.fullmatch(lower):  # Its version and variant overwrite some of the bits before these.
            value = lower = lower[-11:]
        size = 10 if value.isdecimal() else 16 if _HEX.fullmatch(lower) else 32
        most = size ** min(len(value), 16) // _ODDS
        forms = {value, lower, value[::-1]}
        with self._lock:
            self._spell()
            texts = [*self._spellings.values(), *self._chosen.values()]
        return any(form in text for text in texts if len(text) <= most for form in forms)

    def _spell(self) -> None:
        new: dict[str, list[str]] = {}
        while self._unspelt:
            form, value, *thread = self._unspelt.popleft()
            if thread:
                self._chosen[thread[0]] = (self._chosen.pop(thread[0], "") + value)[-4096:]
                if len(self._chosen) > _THREADS:
                    del self._chosen[next(iter(self._chosen))]
                continue
            with suppress(ValueError, IndexError, OverflowError):  # The agent can write anything to the journal.
                for name, text in _spellings_of_draw(form, value):
                    new.setdefault(name, []).append(text)
        for name, texts in new.items():
            self._spellings[name] = (self._spellings.get(name, "") + "".join(texts))[-_KEPT:]


def _spellings_of_draw(form: str, value: str) -> Iterator[tuple[str, str]]:
    if form == "bytes":
        yield "hex", (data := bytes.fromhex(value)).hex()
        if len(data) <= _LONGEST_ID:
            yield from (("little-endian hex", data[::-1].hex()), *_encodings(data), *_digests(data))
        for name, table, rejected in _tables():
            yield name, data.translate(table, rejected).decode()
    elif form == "fraction":
        number, *digits = value.split(" ")  # The digits after its point, as JavaScript writes them in a few bases.
        fraction = float(number)
        yield from ((f"digits {at}", each) for at, each in enumerate(digits))
        yield from ((f"fraction {each}", each[int(fraction * len(each))]) for each in _ALPHABETS)
    else:
        yield "text", value
        yield "text without dashes", value.replace("-", "")
        yield from _digests(value.encode(errors="replace"))
        if _LOWER_UUID.fullmatch(value):
            data = bytes.fromhex(value.replace("-", ""))
            yield from (*_encodings(data), *_digests(data), *_digests(data.hex().encode()))


def _encodings(data: bytes) -> Iterator[tuple[str, str]]:
    yield "base64", b64encode(data).decode()
    yield "base64url", urlsafe_b64encode(data).decode()
    yield "base32", b32encode(data).decode().lower()


def _digests(data: bytes) -> Iterator[tuple[str, str]]:
    for name in ("md5", "sha1", "sha256"):
        yield name, hashlib.new(name, data, usedforsecurity=False).hexdigest()


@cache
def _tables() -> list[tuple[str, bytes, bytes]]:
    """For each alphabet, the ways from a byte to a letter: by remainder or by low bits, with the bytes passed over."""
    tables = []
    for alphabet in _ALPHABETS:
        size, letters = len(alphabet), alphabet.encode()
        mask = (1 << (size - 1).bit_length()) - 1
        remainders = bytes(letters[byte % size] for byte in range(256))
        tables.append((f"remainder {alphabet}", remainders, b""))
        if mask + 1 != size:
            tables.append((f"unbiased remainder {alphabet}", remainders, bytes(range(256 - 256 % size, 256))))
            rejected = bytes(byte for byte in range(256) if byte & mask >= size)
            tables.append((f"mask {alphabet}", bytes(letters[(byte & mask) % size] for byte in range(256)), rejected))
    return tables


def renamed(response: Response, renamings: Mapping[str, str], rpc_ids: RpcIds) -> Response:
    if rpc_ids:
        response = streams.edited(response, lambda content: _rpc_edits(content, rpc_ids))
    if not renamings:
        return response
    text = b"\n".join([*streams.texts(response), *(value.encode() for _, value in response.headers)])
    present = {old: new for pair in renamings.items() for old, new in _spellings_of_id(*pair) if old in text}
    if not present:
        return response
    # A long id can be part of nothing else. A short one could be some digits of a number.
    forms = (
        re.escape(old) if len(old) > 16 or not old.isalnum() else rb"(?<![0-9])%s(?![0-9])" % re.escape(old)
        for old in sorted(present, key=len, reverse=True)
    )
    pattern = re.compile(b"|".join(forms))

    def find(content: bytes) -> list[Edit]:
        return [Edit(*found.span(), present[found[0]]) for found in pattern.finditer(content)]

    headers = tuple((name, apply(value.encode(), find(value.encode())).decode()) for name, value in response.headers)
    return replace(streams.edited(response, find), headers=headers)


def renamed_outcome(outcome: Outcome, renamings: Mapping[str, str], rpc_ids: RpcIds) -> Outcome:
    result, failure = outcome.result, outcome.failure
    if isinstance(result, Response):
        return replace(outcome, result=renamed(result, renamings, rpc_ids))
    if not renamings:
        return outcome

    def within(value: Any) -> Any:
        return json.loads(renamed(Response(200, (), (Chunk(0, json.dumps(value).encode()),)), renamings, {}).body)

    if result:
        yielded = (item.value for item in result.items or ())
        returned, changed, *values = within([result.returned, result.changed, *yielded])
        items = result.items and tuple(Item(item.at, value) for item, value in zip(result.items, values, strict=True))
        result = Value(returned, items, changed)
    return Outcome(outcome.ended, result, failure and Failure(failure.kind, *within([failure.message, failure.detail])))


def _spellings_of_id(old: str, new: str) -> Iterator[tuple[bytes, bytes]]:
    """Servers normalise a UUID to their own case and dashes."""
    yield old.encode(errors="replace"), new.encode(errors="replace")
    if all(re.fullmatch(rf"{UUID}|[0-9a-fA-F]{{32}}", each) for each in (old, new)):
        was, now = uuid.UUID(old), uuid.UUID(new)
        for a, b in ((str(was), str(now)), (was.hex, now.hex)):
            yield from ((a.encode(), b.encode()), (a.upper().encode(), b.upper().encode()))


def has_rpc_answer(step: Step, rpc_ids: RpcIds) -> bool:
    """Whether the answer to a JSON-RPC call is in the step's own reply, or there is none at all."""
    reply = step.response
    if not reply or reply.status >= 300 or (step.outcome and step.outcome.failure):
        return True
    return any(_rpc_edits(reply.body, rpc_ids)) or all(name != "id" for name, _ in rpc_ids)


def _rpc_edits(content: bytes, rpc_ids: RpcIds) -> Iterator[Edit]:
    depth = 0
    found: dict[bytes, Edit] = {}
    is_request = False
    for token in _JSON_TOKEN.finditer(content):
        depth += (token[0] == b"{") - (token[0] == b"}")
        is_request |= depth == 1 and token[0] == b'"method"'
        if token[1] and depth == _RPC_DEPTH[token[1]] and (new := rpc_ids.get((token[1].decode(), _plain(token[2])))):
            found[token[1]] = Edit(*token.span(2), new.encode())
        if depth == 0:
            # The server numbers its own requests to the client.
            yield from (edit for name, edit in found.items() if not (is_request and name == b"id"))
            found, is_request = {}, False


def _plain(value: bytes) -> str:
    try:
        return json.dumps(json.loads(value))
    except ValueError:
        return ""
