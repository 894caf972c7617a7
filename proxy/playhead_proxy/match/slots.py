"""Finds the slots in a text: whatever looks like a time, an id or a place, is a credential, or falls under a rule.

A whole value is a slot too where a protocol puts the ids that a client makes up. Looking like one of these is only a
reason to compare a value apart from the key. Whether it may differ is for `explain` to say.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property, lru_cache, partial
from hashlib import blake2b

from playhead_proxy.match import clocks
from playhead_proxy.match.canonical import Path
from playhead_proxy.redact.spellings import comparable, credential_spans

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
HEX_ID = rf"{UUID}|[0-9a-fA-F]{{8}}-[0-9a-fA-F]{{3,4}}(?:-[0-9a-fA-F]{{4}})?"
"""A UUID, or its first 12, 13 or 18 characters."""
TEMP_NAME = r"tmp[a-z0-9_]{8}|tmp\.[A-Za-z0-9]{10}|(?<=/)pytest-\d{1,6}"
# JSON inside a string has `\n` where a line starts, and a URL has `%20` for a space.
_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=%2[0F]))"
_VALUE = rf"{UUID}|{_START}(?:(?:{clocks.PATTERN})(?!\d)|(?:{HEX_ID}|[0-9a-fA-F]{{6,64}}+|{TEMP_NAME})(?![0-9A-Za-z]))"
# How a value can start, in lower case. Searching for this is several times quicker than for the value itself.
_LEAD = re.compile("|".join(["[0-9]", "[a-f][0-9a-f]{5}", *clocks.FIRST_LETTERS, "tmp", "pytest-"]).encode())
_BASE64 = re.compile(r"(?:data:[\w/+.;=-]{0,100},)?[A-Za-z0-9+/_-]{2048,}+=*")
_CACHED_CHARACTERS = 32_000_000

# Names are compared in lower case, without `-` and `_`.
_ANYWHERE = frozenset(
    """
    toolcallid tooluseid requestid clientrequestid idempotencykey xidempotencykey idempotencytoken clienttoken
    clientrequesttoken paypalrequestid
    """.split()  # noqa: SIM905
)
_TOOL_CALL_PARENTS = ("tool_calls", "functionCall", "functionResponse", "function_call", "function_response")
_TOOL_CALL_TYPES = ("tool_use", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")


class SlotKind(StrEnum):
    VALUE = "value"
    """A time, an id, or a temporary file's name."""
    FOLDER = "folder"
    """The working, home or temporary folder."""
    TEMP = "temp"
    """The name of something directly inside the temporary folder, or of an uploaded file."""
    CLIENT_ID = "client id"
    """A whole value that stands where a protocol puts ids that the client makes."""
    RULE = "rule"
    CREDENTIAL = "credential"
    """A credential's placeholder."""


@dataclass(frozen=True, slots=True)
class Slot:
    start: int
    end: int
    sort: SlotKind


@dataclass(frozen=True, slots=True)
class MarkedText:
    """A text, or a number spelt as one, with its slots."""

    text: str
    slots: tuple[Slot, ...]
    values: tuple[str, ...]
    rest: bytes
    """A hash of everything but the slots' values."""
    is_number: bool = False


def marked(text: str, slots: Sequence[Slot], *, number: str = "") -> MarkedText:
    """`number` is the name of the type of a number."""
    digest = blake2b(digest_size=16, person=number.encode())
    position = 0
    for slot in (*slots, Slot(len(text), len(text), SlotKind.VALUE)):
        literal = text[position : slot.start].encode(errors="surrogatepass")
        digest.update(b"%d:%s%s;" % (len(literal), literal, slot.sort.encode()))
        position = slot.end
    values = tuple(text[slot.start : slot.end] for slot in slots)
    return MarkedText(text, tuple(slots), values, digest.digest(), bool(number))


class SlotScanner:
    """A conversation resends its history, so each text is scanned once and remembered."""

    def __init__(self, folders: Sequence[str] = (), temp: Sequence[str] = (), names: Sequence[deque[str]] = ()) -> None:
        """Both sides' folders are slots on both sides: a reply may bring a recorded path into the replay.

        So are `names`, which each side generated. They may grow: a text cannot hold one that was made after it.
        """
        self._names = names
        self._temp_folders = set(temp) - set(folders)
        self._known = sorted({folder for folder in (*folders, *temp) if len(folder) > 1}, key=len, reverse=True)
        places = "|".join(map(re.escape, self._known)) or "(?!)"
        folder = rf"(?=/)(?:(?<![\w.-])|(?<=\\[nrt]))({places})(?![\w-]|\.\w)(?:/([\w-]+(?:\.[\w-]+)*))?"
        self._folder = re.compile(folder, re.ASCII)
        self._cache: dict[tuple[str, tuple[re.Pattern[str], ...]], MarkedText] = {}
        self._cached = 0

    @cached_property
    def without_folders(self) -> "SlotScanner":
        """A scanner for a URL's path, in which `/app` is not the agent's folder."""
        return SlotScanner(names=self._names)

    def scan(self, text: str, rules: tuple[re.Pattern[str], ...] = ()) -> MarkedText:
        found = self._cache.get((text, rules))
        if found is None:
            self._cached += len(text) + 200
            if self._cached > _CACHED_CHARACTERS:
                self._cache.clear()
                self._cached = 0
            plain = comparable(text)
            found = self._cache[text, rules] = marked(plain, list(self._slots(plain, rules)))
        return found

    def _slots(self, text: str, rules: tuple[re.Pattern[str], ...]) -> Iterator[Slot]:
        # A pattern's groups are what is volatile; without groups, all that it matches is.
        matches = (found for rule in rules for found in rule.finditer(text) if found[0])
        ruled = (found.span(group) for found in matches for group in range(1, found.re.groups + 1) or [0])
        position = 0
        for start, end in sorted(ruled):
            if start >= position:
                yield from self._with_credentials(text, position, start)
                yield Slot(start, end, SlotKind.RULE)
                position = end
        if position or not _BASE64.fullmatch(text):
            yield from self._with_credentials(text, position, len(text))

    def _with_credentials(self, text: str, position: int, end: int) -> Iterator[Slot]:
        for start, stop in credential_spans(text, position, end):
            yield from self._built_in(text, position, start)
            yield Slot(start, stop, SlotKind.CREDENTIAL)
            position = stop
        yield from self._built_in(text, position, end)

    def _built_in(self, text: str, position: int, end: int) -> list[Slot]:
        slots = list(self._by_look(text, position, end))
        for name in [name for names in self._names for name in names if name in text]:
            places = re.compile(re.escape(name)).finditer(text, position, end)
            slots = list(_with_names(slots, (found.span() for found in places)))
        return slots

    def _by_look(self, text: str, position: int, end: int) -> Iterator[Slot]:
        """Finds folders and values. Of two that overlap, the one that starts first counts."""
        part = text[position:end]
        next_value = partial(_next_value, text, part.encode("ascii", "replace").lower(), position)
        value = next_value(position)
        folder = self._folder.search(text, position, end) if any(each in part for each in self._known) else None
        while folder or value:
            if folder and not (value and value.start() < folder.start()):
                yield Slot(*folder.span(1), SlotKind.FOLDER)
                position = folder.end(1)
                if folder[2] and folder[1] in self._temp_folders:
                    yield Slot(*folder.span(2), SlotKind.TEMP)
                    position = folder.end()
            elif value:
                yield Slot(*value.span(), SlotKind.VALUE)
                position = value.end()
            if folder and folder.start() < position:
                folder = self._folder.search(text, position, end)
            if value and value.start() < position:
                value = next_value(position)


@cache
def _value() -> re.Pattern[str]:
    """The pattern is compiled late, so that commands which never match anything start sooner."""
    return re.compile(_VALUE, re.ASCII)


def _next_value(text: str, lower: bytes, offset: int, start: int) -> re.Match[str] | None:
    """`lower` has a byte for each character of the part that is searched, which starts at `offset`."""
    position, end, false_leads = start, offset + len(lower), 0
    while lead := _LEAD.search(lower, position - offset):
        position = offset + lead.start()
        if false_leads > 16 + (position - start) // 8:  # Figures or hexadecimal, where leads only cost time.
            return _value().search(text, position, end)
        if found := _value().match(text, position, end):
            return found
        position += 1
        false_leads += 1
    return None


def _with_names(slots: Iterable[Slot], names: Iterable[tuple[int, int]]) -> Iterator[Slot]:
    """Merges two ordered lists. A name inside a slot is part of it, and any other replaces the slots it overlaps."""
    ahead = deque(slots)
    for start, end in names:
        while ahead and ahead[0].end <= start:
            yield ahead.popleft()
        if not (ahead and ahead[0].start <= start and end <= ahead[0].end):
            while ahead and ahead[0].start < end:
                ahead.popleft()
            yield Slot(start, end, SlotKind.VALUE)
    yield from ahead


@lru_cache(4096)
def _squashed(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def holds_client_id(path: Path, siblings: Mapping[str, object]) -> bool:
    """`path` ends in the name of a member of `siblings`."""
    name = str(path[-1])
    if name in ("id", "call_id"):
        return siblings.get("type") in _TOOL_CALL_TYPES or any(parent in _TOOL_CALL_PARENTS for parent in path[-3:-1])
    if path[0] == "query" and _squashed(name) == "requestid":  # There it names a request to look up.
        return False
    if name == "messageId":  # A2A. Elsewhere it names somebody's e-mail.
        return path[-2] == "message" and "parts" in siblings
    return path == ("message", "event_id") or names_client_id(name)


def names_client_id(name: str) -> bool:
    return _squashed(name) in _ANYWHERE
