"""JSON-RPC messages, one a line, and what of a request makes a step."""

import json
from dataclasses import dataclass
from typing import Any

from playhead_proxy.launch.mcp.identity import Identity

type Message = dict[str, Any]

PROGRESS = "notifications/progress"
_SERVER_ERROR = -32000
_OTHER_PARAMS = "mcp.params"
_SERVER_ARGUMENTS = "mcp.server"


@dataclass(frozen=True, slots=True)
class Question:
    """A request, without what differs from one execution to the next."""

    kind: str
    name: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, request: Message, server: Identity) -> "Question":
        params = {name: value for name, value in params_of(request).items() if name != "_meta"}
        tool, arguments = params.get("name"), params.get("arguments") or {}
        whose: dict[str, Any] = {_SERVER_ARGUMENTS: list(server.arguments)} if server.arguments else {}
        whose |= {"$self": server.label, "$environment": dict(server.environment)}
        if request["method"] == "tools/call" and tool and isinstance(tool, str) and isinstance(arguments, dict):
            others = {name: value for name, value in params.items() if name not in ("name", "arguments")}
            return cls("tool", tool, arguments | ({_OTHER_PARAMS: others} if others else {}) | whose)
        if isinstance(client := params.get("clientInfo"), dict):
            params["clientInfo"] = {name: value for name, value in client.items() if name != "version"}
        return cls("http", f"{server.name} {request['method']}", params | whose)


def parse(line: bytes) -> Message:
    """Empty for a line that is not one message."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def spelt(message: Message) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def key(id: object) -> str:
    """An id as a key, in which 1 is not "1"."""
    return json.dumps(id)


def params_of(message: Message) -> Message:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def progress_token(request: Message) -> object:
    meta = params_of(request).get("_meta")
    return meta.get("progressToken") if isinstance(meta, dict) else None


def error(text: str) -> Message:
    return {"error": {"code": _SERVER_ERROR, "message": text}}
