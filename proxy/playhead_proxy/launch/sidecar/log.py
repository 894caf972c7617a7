"""A sidecar's log on stderr: lines for a person, or one JSON object a line."""

import json
import sys
from contextlib import suppress
from datetime import UTC, datetime

from playhead_proxy.launch.voice import say
from playhead_proxy.model import Json


class Log:
    def __init__(self, form: str) -> None:
        self._is_json = form == "json"

    def event(self, event: str, message: str, level: str = "info", **fields: Json) -> None:
        if not self._is_json:
            say(message)
            return
        line = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "level": level, "event": event}
        with suppress(OSError, ValueError, AttributeError):
            sys.stderr.write(json.dumps(line | {"message": message, **fields}) + "\n")
            sys.stderr.flush()

    def warn(self, message: str) -> None:
        self.event("warning", message, "warning")
