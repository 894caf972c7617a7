"""Where protocols put the ids that a client makes up."""

import re
from collections.abc import Mapping
from functools import lru_cache

from playhead_proxy.match.paths import Path

# Names are compared in lower case, without `-` and `_`.
_ANYWHERE = frozenset(
    """
    toolcallid tooluseid requestid clientrequestid idempotencykey xidempotencykey idempotencytoken clienttoken
    clientrequesttoken paypalrequestid
    """.split()  # noqa: SIM905
)
_TOOL_CALL_PARENTS = ("tool_calls", "functionCall", "functionResponse", "function_call", "function_response")
_TOOL_CALL_TYPES = ("tool_use", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
_NAMED_IN_TEXT = re.compile(r"([A-Za-z_-]+)\\*[\"']\s*:\s*\\*[\"'][\w-]{0,20}$")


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


def introduces_client_id(before: str) -> bool:
    """Whether a text ends as `"request_id": "` does, in JSON that is itself inside a string."""
    found = _NAMED_IN_TEXT.search(before[-80:])
    return bool(found and names_client_id(found[1]))
