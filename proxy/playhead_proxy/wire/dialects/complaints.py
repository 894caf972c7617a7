"""What a provider said had gone wrong."""

from collections.abc import Sequence

from playhead_proxy.model import Response
from playhead_proxy.text import clip
from playhead_proxy.wire.dialects.loose import Loose

_MOST_OF_A_PAGE = 300


def complaint(response: Response, events: Sequence[Loose]) -> str:
    """From an error reply, or from an error in the middle of a successful one. Empty if there is neither."""
    for event in events:
        if event["error"]:
            return message_of(event["error"])
        if event["type"].text == "error" or event["object"].text == "error":
            return message_of(event)
    if response.status < 400:
        return ""
    if events and events[0]:
        return message_of(events[0]["errors"].first or events[0])
    page = " ".join(response.body[: 8 * _MOST_OF_A_PAGE].decode(errors="replace").split())
    return clip(page, _MOST_OF_A_PAGE) or f"HTTP {response.status} {response.reason}".strip()


def message_of(error: Loose) -> str:
    return (error["message"] or error["Message"] or error["detail"] or error).spelt
