"""Finds and reads the TOML files that people write, and names the line of a mistake in one."""

import re
import tomllib
from pathlib import Path
from typing import Any

from playhead_proxy.config import ConfigError, Place
from playhead_proxy.errors import PlayheadError
from playhead_proxy.text import decode_text

_SIZE_LIMIT = 1024 * 1024
_OUR_TABLE = re.compile(rb'tool\s*\.\s*"?playhead\b|\[tool\][^\[]*\nplayhead\s*[=.]')


def find_settings(folder: Path) -> Path | None:
    """Finds the nearest settings file in this folder or above it, as far as the top of its git repository."""
    for each in (folder, *folder.parents):
        if (own := each / "playhead.toml").is_file():
            return own
        # Somebody else's pyproject.toml need not be valid.
        if (project := each / "pyproject.toml").is_file() and _OUR_TABLE.search(raw(project).replace(b"\0", b"")):
            return project
        if (each / ".git").exists():
            break
    return None


def read(file: Path) -> tuple[str, dict[str, Any]]:
    """Returns the file's text and its parsed content."""
    try:
        text = decode_text(raw(file))
        return text, tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise PlayheadError(f"{file}: {error}{_invisible(text, str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise PlayheadError(f"{file}: {error}") from None


def _invisible(text: str, complaint: str) -> str:
    """Names a character such as a no-break space, which comes along when a line is pasted from a web page."""
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    odd = next((each for each in line.expandtabs() if not each.isprintable()), None)
    return f". That line has an invisible character, U+{ord(odd):04X}; type it again" if odd else ""


def raw(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            data = opened.read(_SIZE_LIMIT + 1)
    except OSError as error:
        raise PlayheadError(f"cannot read {file}: {error.strerror}") from None
    if len(data) > _SIZE_LIMIT:
        raise PlayheadError(f"{file} is larger than the limit of 1 MiB")
    return data


def located(error: ConfigError, file: Path, text: str, prefix: str = "") -> PlayheadError:
    """Adds the file and line to an error. `prefix` names the table that it is in, as in `tool.playhead.`."""
    name = (prefix + ".".join(part for part in error.place if isinstance(part, str))).rstrip(".")
    return PlayheadError(f"{file}:{_line(text, prefix, error.place)}: {name + ': ' if name else ''}{error}")


def _line(text: str, prefix: str, place: Place) -> int:
    """tomllib keeps no positions, so the key is looked for again: table by table, as far as it can be found."""
    position = max(0, text.find("[" + prefix.rstrip("."))) if prefix else 0
    for index, part in enumerate(place):
        if isinstance(part, str):
            name = re.escape(part).replace("_", "[_-]")
            pattern = rf"""(?m)(?:^[ \t]*(?:\[+[ \t]*)?(?:[\w-]+\.)*|[{{,][ \t]*)["']?{name}["']?[ \t]*[\]=.]"""
            found = list(re.compile(pattern).finditer(text, max(0, text.rfind("\n", 0, position + 1))))
            nth = next((each for each in place[index + 1 : index + 2] if isinstance(each, int)), 0)
            if found:
                position = found[min(nth, len(found) - 1)].start()
    return text.count("\n", 0, position) + 1
