"""Places in a canonical form, written as a miss shows them and a rule names them: `body.messages[0].content`."""

import json
import re
from enum import Enum

type Path = tuple[str | int, ...]

ROOTS = ("body", "headers", "query", "path", "arguments", "message")
_PLAIN_NAME = re.compile(r"[\w$@-]+")
_SEGMENT = re.compile(r'(\.\.|\.|)(?:([\w$@-]+)|(\*|\[\*\])|\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\])')


class Wild(Enum):
    ONE = "*"
    ANY_DEPTH = ".."


type Pattern = tuple[str | int | Wild, ...]


def written(path: Path) -> str:
    text = ""
    for name in path:
        if isinstance(name, int) or not _PLAIN_NAME.fullmatch(name):
            text += f"[{json.dumps(name)}]"
        else:
            text += f".{name}" if text else name
    return text


def parse(text: str) -> Pattern:
    """Raises ValueError with the cause. `$` is JSONPath's name for the body."""
    source = "body" + text[1:] if text[:2] in ("$.", "$[") else text
    pattern: list[str | int | Wild] = []
    position = 0
    while position < len(source):
        found = _SEGMENT.match(source, position)
        if not found or (position and not found[1] and source[position] != "["):
            raise ValueError(f"cannot read it from {source[position:]!r} on")
        dots, name, wild, index, quoted = found.groups()
        pattern += [Wild.ANY_DEPTH] * (dots == "..")
        pattern.append(name or (Wild.ONE if wild else int(index) if index else json.loads(quoted)))
        position = found.end()
    if not pattern or pattern[0] not in ROOTS:
        raise ValueError(f"it must start with one of {', '.join(ROOTS)}, as in body.metadata.build")
    return (
        tuple(part.lower() if isinstance(part, str) else part for part in pattern)
        if pattern[0] == "headers"
        else tuple(pattern)
    )


def descend(pattern: Pattern, name: str | int) -> list[Pattern]:
    """What may remain to be matched of a pattern below the member `name`. An empty pattern has been matched."""
    if pattern[0] is Wild.ANY_DEPTH:
        return [pattern, *descend(pattern[1:], name)]
    return [pattern[1:]] if pattern[0] in (Wild.ONE, name) else []
