"""Holds what a WebSocket's client says in replay against what it said in the recording."""

import time
from dataclasses import replace

from playhead_proxy.engine import one_sided
from playhead_proxy.engine.ledger import Ledger
from playhead_proxy.engine.report import Entry, Played
from playhead_proxy.match.cursor import Cursor, Hit
from playhead_proxy.match.evidence import Made
from playhead_proxy.match.miss import Miss
from playhead_proxy.model import Message, Step
from playhead_proxy.redact import Redactor


class Dialogues:
    def __init__(self, cursor: Cursor, redactor: Redactor, made: Made, ledger: Ledger) -> None:
        self._cursor, self._redactor, self._made, self._ledger = cursor, redactor, made, ledger
        self.is_closing = False
        """From then on, it is Playhead that closes connections, not their clients."""

    def check(
        self, entry: Entry | None, step: Step, position: int, recorded: Message | None, actual: Message | None
    ) -> Miss | None:
        """None stands for a message that is missing, and for the entry of ignored traffic."""
        if entry is None or entry.outcome is Played.STALE:
            return None
        found: Hit | Miss | None = None
        if recorded and actual:
            was, now = self._redactor.message(recorded), self._redactor.message(actual)
            evened, secrets = one_sided.evened_text(now.data, was.data, self._redactor, self._made)
            self._redactor.learn(secrets)
            now = replace(now, data=evened)
            found = self._cursor.take_message(position, step, was, now, time.time())
        elif recorded and not self.is_closing:
            found = Miss(entry.name, f"was closed before it sent all the messages of step {position + 1}")
        elif actual:
            found = Miss(entry.name, f"sent more messages than step {position + 1} has")
        if isinstance(found, Miss):
            self._ledger.missed(entry, found)
        elif found and found.adaptations:
            entry.outcome = Played.ADAPTED
            entry.adaptations += found.adaptations
        return entry.miss
