"""A step as it was on the wire. Bytes leave only as JSON strings, a window at a time: text as text, the rest in hex."""

import codecs
from collections.abc import Sequence

from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.timeline import json_text
from playhead_proxy.insight.views import close_view, sender
from playhead_proxy.model import Chunk, Item, Json, Message, Request, Response, Step, Value
from playhead_proxy.text import clip

_FIRST_BYTES = 32 << 10
_FIRST_BYTES_OF_A_PIECE = 2 << 10
_LATER_BYTES = 256 << 10
_HEX_WIDTH = 16
_HEX_SHARE = 16
"""A window of binary data holds this fraction of the bytes."""


def overview(step: Step) -> Json:
    request: dict[str, Json] = {"title": "Arguments", "body": window(step, "request", 0, _FIRST_BYTES)}
    if isinstance(given := step.input, Request):
        line = f"{given.method} {given.url} {given.http_version}"
        request |= {"title": "Request", "line": line, "headers": given.headers}
    result = _result(step)
    if result is None:
        return {"request": request, "response": None}
    noun = "item" if isinstance(result, Value) else "message" if result.messages else "chunk"
    response: dict[str, Json] = {"title": "Result", "body": window(step, "response", 0, _FIRST_BYTES)}
    response["pieces"] = {"noun": noun, "count": len(_pieces(step))}
    if isinstance(result, Response):
        line = f"{result.http_version} {result.status} {result.reason}".strip()
        response |= {"title": "Response", "line": line, "headers": result.headers, "trailers": result.trailers}
        response |= {"coding": result.coding, **close_view(result)}
    return {"request": request, "response": response}


def pieces(step: Step, page: range) -> Json:
    """Gives the chunks of a body, the messages of a WebSocket, or what a generator yielded."""
    views: list[Json] = []
    for position, piece in enumerate(_pieces(step)[page.start : page.stop], page.start):
        body = window(step, str(position), 0, _FIRST_BYTES_OF_A_PIECE)
        views.append({"at": piece.at, "from": sender(piece) if isinstance(piece, Message) else None, "body": body})
    return {"pieces": views}


def _result(step: Step) -> Response | Value | None:
    return step.outcome.result if step.outcome else None


def _pieces(step: Step) -> Sequence[Chunk | Message | Item]:
    result = _result(step)
    if isinstance(result, Response):
        return result.messages or result.chunks
    return (result.items or ()) if result else ()


def _bytes(step: Step, part: str) -> bytes:
    if part == "request":
        return step.input.body if isinstance(step.input, Request) else _json_bytes(step.input.arguments)
    if part == "response" and (result := _result(step)):
        return result.body if isinstance(result, Response) else _json_bytes(result.returned)
    if part.isdecimal() and len(part) < 16 and int(part) < len(_pieces(step)):
        piece = _pieces(step)[int(part)]
        return _json_bytes(piece.value) if isinstance(piece, Item) else piece.data
    raise PlayheadError(f"The step has no part {clip(part, 40)!r}.")


def _json_bytes(value: Json) -> bytes:
    return json_text(value).encode(errors="backslashreplace")


def window(step: Step, part: str, offset: int, most: int = _LATER_BYTES) -> Json:
    """`part` is `request`, `response`, or the position of a piece."""
    data = _bytes(step, part)
    is_binary = _is_binary(data)
    end = min(len(data), offset + (most // _HEX_SHARE if is_binary else most))
    if is_binary:
        text = "".join(_hex_line(at, data[at : at + _HEX_WIDTH]) for at in range(offset, end, _HEX_WIDTH))
    else:
        text, used = codecs.utf_8_decode(data[offset:end], "backslashreplace", end == len(data))
        end = offset + used
    following = end if end < len(data) else None
    return {"part": part, "size": len(data), "is_binary": is_binary, "text": text, "next": following}


def _is_binary(data: bytes) -> bool:
    """A chunk may begin or end inside a character and still be text."""
    start = data[:4096].decode(errors="replace")
    return "\0" in start or "\ufffd" in start[3:-1] or (bool(start) and not start.strip("\ufffd"))


def _hex_line(at: int, data: bytes) -> str:
    letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data)
    return f"{at:08x}  {data.hex(' ', -2):39}  {letters}\n"
