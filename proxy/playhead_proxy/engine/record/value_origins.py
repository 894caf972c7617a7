"""Notes, while recording, which of the values that the agent sent it had made up, and which it had been given.

Only values that stand in a redacted input are noted, so a generated password or the rest of the environment never is.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from urllib.parse import unquote_to_bytes

from playhead_proxy.match.evidence import CONSTANT, GIVEN, MADE, GeneratedIds, constant_request_ids
from playhead_proxy.match.ids import ID
from playhead_proxy.match.slots import HEX_ID, SlotScanner, names_client_id
from playhead_proxy.model import Call, Request
from playhead_proxy.redact.heuristics import Password, is_word
from playhead_proxy.redact.scan_cache import ScanCache, union

_HEX_AS_X = bytes(b"x"[0] if chr(byte) in "0123456789abcdefABCDEF" else b" "[0] for byte in range(256))
_HEX_RUN = re.compile(rb"xxxxxx+")
_UUID = re.compile(HEX_ID.encode())
_NAME = re.compile(rb"""\b([A-Za-z_-]{8,30})\\*["']?(?:: ?|=)\\*["']?(?:[A-Za-z]{1,20}[_-]){0,3}$""")


class ValueOrigins:
    def __init__(self, given: Iterable[str], made: GeneratedIds | None = None) -> None:
        """`given` are the words of the command line and the values of the environment."""
        scan = SlotScanner().scan
        values = (value for text in given for value in (*scan(text).values, *ID.findall(text[:200])[:1]))
        # A word is no id. It may be a password that was left in prose, which a note would point out.
        self._all_given = frozenset(each for each in values if not is_word(Password(each.encode(errors="replace"))))
        self._given = set(self._all_given)
        self._made = GeneratedIds() if made is None else made
        self._noted: set[bytes] = set()
        # Values only ever leave `_given`, so a stretch that was searched once holds none that it missed.
        self._given_in = ScanCache(partial(_standing_in, self._given), union)
        self._ids_in = ScanCache(_hex_ids, union)

    def anew(self) -> "ValueOrigins":
        """Returns a copy for another run of the same process, on which nothing has been noted yet."""
        other = ValueOrigins([])
        other._made = self._made
        other._given.update(self._all_given)
        return other

    def made(self, value: str) -> None:
        self._made.add(value)

    def hidden(self, values: Mapping[str, str]) -> None:
        """Takes the doubtful values that redaction has just replaced, each under its placeholder."""
        self._made.add_hidden(values)

    @property
    def listeners(self) -> dict[str, Callable[[list[str]], None]]:
        """These take the lines of the hook's journal."""
        return self._made.listeners

    def in_input(self, given: Request | Call) -> Iterator[tuple[str, list[str]]]:
        return self.in_text(json.dumps(given.arguments).encode()) if isinstance(given, Call) else self.in_request(given)

    def in_request(self, request: Request) -> Iterator[tuple[str, list[str]]]:
        lines = (f"{name}: {value}" if names_client_id(name) else value for name, value in request.headers)
        head = "\n".join([request.target, *lines]).encode(errors="replace")
        is_form = not request.body.startswith((b"{", b"[")) and len(request.body) < 1 << 20 and b"%" in request.body
        escaped = head + b"\n" + (request.body if is_form else b"")
        yield from self.in_text(head + b"\n" + unquote_to_bytes(escaped.replace(b"+", b" ")), request.body)
        if constants := constant_request_ids(request, self._made):
            yield CONSTANT, constants

    def in_text(self, *sent: bytes) -> Iterator[tuple[str, list[str]]]:
        """Yields each kind of note, with the values that have not been noted before."""
        found: dict[str, set[str]] = {GIVEN: set(), MADE: set(), CONSTANT: set()}
        for text in sent:
            found[GIVEN] |= self._given_values(text)
            self._given -= found[GIVEN]
            for kind, value in self._ids(text):
                found[kind].add(value.decode())
                self._noted.add(value)
        return ((kind, sorted(values)) for kind, values in found.items() if values)

    def _given_values(self, text: bytes) -> set[str]:
        spanning = [value for value in self._given if "," in value]
        return self._given & self._given_in.read(text) | _standing_in(spanning, text)

    def _ids(self, text: bytes) -> Iterator[tuple[str, bytes]]:
        """Yields each id that is new to the notes, with the kind of note that it gets."""
        names = (name.encode() for name in list(self._made.names))
        yield from ((MADE, name) for name in names if name not in self._noted and name in text)
        draws = self._made.draws
        for is_named, *readings in sorted(self._ids_in.read(text)) if draws.is_watched else ():
            if readings[0] in self._noted:
                continue
            for value in map(bytes.decode, readings):
                if value in self._made or ((is_named or draws.may_start(value)) and value in draws):
                    if value.encode() not in self._noted:
                        yield MADE, value.encode()
                    break
            else:
                if is_named:
                    yield CONSTANT, readings[0]


def _standing_in(values: Iterable[str], text: bytes) -> set[str]:
    return {value for value in values if value.encode(errors="replace") in text}


def _hex_ids(text: bytes) -> set[tuple[bool, *tuple[bytes, ...]]]:
    """For each run of hexadecimal digits: whether it is named as a request's id, the UUID that it is in, and itself."""
    ids: set[tuple[bool, *tuple[bytes, ...]]] = set()
    # Several times quicker than a pattern with a character class.
    for run in _HEX_RUN.finditer(text.translate(_HEX_AS_X)):
        whole = _UUID.match(text, run.start()) or _UUID.match(text, max(0, run.end() - 8))
        readings = [whole[0]] if whole else []
        if run.end() - run.start() <= 64:
            readings.append(text[run.start() : run.end()])
        if readings:
            name = len(readings[0]) >= 16 and _NAME.search(text[max(0, run.start() - 80) : run.start()])
            ids.add((bool(name and names_client_id(name[1].decode())), *readings))
    return ids
