"""The launcher's end of the file to which the start-up hooks append what they see."""

from collections.abc import Callable, Mapping
from pathlib import Path

type Listener = Callable[[list[str]], None]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch(0o600)
        self._file = path.open("rb", buffering=0)
        self._partial = b""

    def read(self, listeners: Mapping[str, Listener]) -> None:
        """Gives the fields of each new line to the listener for its kind."""
        *lines, self._partial = (self._partial + self._file.readall()).split(b"\n")
        for line in lines:
            kind, *fields = line.decode(errors="replace").split("\t")
            if fields and kind in listeners:
                listeners[kind](fields)

    def close(self) -> None:
        self._file.close()
