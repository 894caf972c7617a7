"""WebSocket messages in the `_webSocketMessages` field that Chrome and mitmproxy add to an entry."""

import base64
from dataclasses import replace

from playhead_proxy.formats.foreign import values
from playhead_proxy.formats.foreign.values import Fields
from playhead_proxy.model import Close, Message, Response, header

_TEXT, _BINARY = 1, 2
_UPGRADE = (("Upgrade", "websocket"), ("Connection", "Upgrade"))


def conversation(entry: Fields, head: Response, started: float | None) -> Response | None:
    """None if the entry does not hold it."""
    if "_webSocketMessages" not in entry:
        return None
    messages: list[Message] = []
    at = head.at
    for stored in values.sequence(entry["_webSocketMessages"], "_webSocketMessages"):
        frame = values.mapping(stored, "_webSocketMessages")
        opcode, data = frame.get("opcode", _TEXT), values.text(frame.get("data"), "data")
        if opcode in (_TEXT, _BINARY) and frame.get("type") in ("send", "receive"):
            at = _at(frame, started, at)
            content = values.utf8(data) if opcode == _TEXT else values.unbase64(data, "data")
            messages.append(Message(at, frame["type"] == "send", opcode == _TEXT, content))
    close = None
    if (closing := values.mapping(entry.get("_webSocketClose"), "_webSocketClose")) and (
        1000 <= (code := values.number(closing.get("code")) or 0) < 5000
    ):
        reason = values.utf8(values.text(closing.get("reason"), "reason")).decode(errors="replace")
        close = Close(_at(closing, started, at), closing.get("type") == "send", int(code), reason)
    missing = tuple(pair for pair in _UPGRADE if not header(head.headers, pair[0].lower()))
    return replace(head, headers=head.headers + missing, messages=tuple(messages), close=close)


def _at(frame: Fields, started: float | None, earliest: float) -> float:
    moment = values.number(frame.get("time"))
    # A message cannot come years after its connection: such a time is in other units.
    if moment is None or started is None or moment > 2 * started:
        return earliest
    return max(round(moment - started, 6), earliest)


def fields(response: Response, started: float) -> Fields:
    """What an entry adds for this conversation."""
    messages = [
        {
            **_frame(message, started),
            "opcode": _TEXT if message.is_text else _BINARY,
            "data": (message.data if message.is_text else base64.b64encode(message.data)).decode(errors="replace"),
        }
        for message in response.messages
    ]
    added: Fields = {"_resourceType": "websocket", "_webSocketMessages": messages}
    if close := response.close:
        added["_webSocketClose"] = {**_frame(close, started), "code": close.code, "reason": close.reason}
    return added


def _frame(event: Message | Close, started: float) -> Fields:
    return {"type": "send" if event.from_client else "receive", "time": round(started + event.at, 6)}
