"""One JSON-RPC request as a step: the events that record it, and the messages that a verdict on it stands for.

A step returns the request's `result`. The notifications that came before it are kept there too, rather than as a
generator's items, so that answers which overlapped are released in order and a stub is simply a result.
"""

import json
import time
from collections.abc import Callable
from typing import Any

from playhead._embedding import Link, Scope, decode, encode, new_id, run_field
from playhead_proxy.mcp.identity import ServerIdentity

type Message = dict[str, Any]

PROGRESS = "notifications/progress"
_SERVER_ERROR = -32000
_NOTIFICATIONS = "mcp.notifications"


def parse(line: bytes) -> Message:
    """Returns an empty message for a line that is not one."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def to_line(message: Message) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def id_key(id: object) -> str:
    """Returns an id as a key, in which 1 is not "1"."""
    return json.dumps(id)


def params_of(message: Message) -> Message:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def progress_token(request: Message) -> object:
    meta = params_of(request).get("_meta")
    return meta.get("progressToken") if isinstance(meta, dict) else None


def error_reply(text: str) -> Message:
    return {"error": {"code": _SERVER_ERROR, "message": text}}


def _input_of(request: Message, server: ServerIdentity) -> tuple[str, str, dict[str, Any]]:
    """Returns a step's kind, name and arguments, without what differs from one execution to the next."""
    params = {name: value for name, value in params_of(request).items() if name != "_meta"}
    tool, arguments = params.get("name"), params.get("arguments") or {}
    if request["method"] == "tools/call" and tool and isinstance(tool, str) and isinstance(arguments, dict):
        others = {name: value for name, value in params.items() if name not in ("name", "arguments")}
        return "tool", tool, arguments | ({"mcp.params": others} if others else {}) | server.inputs
    if isinstance(client := params.get("clientInfo"), dict):
        params["clientInfo"] = {name: value for name, value in client.items() if name != "version"}
    return "http", f"{server.name} {request['method']}", params | server.inputs


class StdioCall:
    def __init__(self, link: Link, scope: Scope, request: Message, server: ServerIdentity) -> None:
        self.request, self.key = request, id_key(request["id"])
        self.lost = ""
        """Why it cannot be replayed."""
        self._link, self._id = link, new_id()
        self._notifications: list[Message] = []
        kind, self.name, arguments = _input_of(request, server)
        self.begin: dict[str, Any] = {
            "event": "begin",
            "id": self._id,
            "run": run_field(scope.run),
            "parent": scope.parent,
            "kind": kind,
            "name": self.name,
            "time": time.time(),
            "mutates": False,
        }
        try:
            self.begin["arguments"] = {name: encode(value) for name, value in arguments.items()}
        except Exception as error:
            self.begin["lost"] = f"its arguments could not be recorded: {error}"
        if request["method"] == "subscriptions/listen":
            self.lost = "subscriptions over stdio are not recorded"

    def notified(self, notification: Message) -> None:
        params = {name: value for name, value in params_of(notification).items() if name != "progressToken"}
        self._notifications.append({"method": notification["method"], "params": params})

    def answered(self, reply: Message) -> None:
        if "error" in reply:
            said = reply["error"].get("message") if isinstance(reply["error"], dict) else reply["error"]
            self._end({"error": reply["error"]}, "exception", str(said))
        else:
            self._end(reply.get("result"))

    def unanswered(self, exit_code: int | None = None) -> None:
        """The server has exited with this code, or else the client has given up."""
        if exit_code is None:
            self._end({}, "abandoned", "cancelled")
        else:
            self._end({"exit": exit_code}, "exception", f"the server exited with {exit_code}")

    def missed(self, reason: str) -> Message:
        """Reports a miss, and returns the error for the client."""
        text = f"{self.name} cannot be replayed: {reason}"
        self._link.send({"event": "miss", "id": self._id, "message": text})
        self._link.settle()
        return error_reply(text)

    def serve(self, verdict: dict[str, Any], to_client: Callable[[bytes], None]) -> Message:
        """Sends the recorded notifications. Returns a `result`, an `error`, an `exit` code, or nothing if abandoned."""
        failure = verdict.get("error") or {}
        try:
            value = decode(failure.get("detail") if failure else verdict.get("returned"))
        except Exception as error:
            return self.missed(f"its recorded answer cannot be read: {error}")
        if not failure and not isinstance(value, dict):
            return self.missed('an MCP result is an object, such as {"content": [{"type": "text", "text": "..."}]}')
        content, token = value if isinstance(value, dict) else {}, progress_token(self.request)
        for each in content.pop(_NOTIFICATIONS, []):
            if each["method"] != PROGRESS:
                to_client(to_line(each))
            elif token is not None:  # Progress is told under this request's token, and only if it has one.
                to_client(to_line({**each, "params": {**each["params"], "progressToken": token}}))
        if not failure:
            return {"result": content}
        outcome = {name: content[name] for name in ("error", "exit") if name in content}
        if outcome or failure.get("kind") == "abandoned":
            return outcome
        return error_reply(str(failure.get("message") or content.get("type")))

    def _end(self, value: object, failure: str = "", text: str = "") -> None:
        event: dict[str, Any] = {"event": "end", "id": self._id, "time": time.time()}
        if self._notifications and isinstance(value, dict):
            value = {**value, _NOTIFICATIONS: self._notifications}
        try:
            kept = encode(value)
        except Exception as error:
            kept, self.lost = None, f"its answer could not be recorded: {error}"
        if self.lost and not (self._link.is_replay and kept):
            event["error"] = {"kind": "lost", "message": self.lost, "detail": {}}
        elif failure:
            event["error"] = {"kind": failure, "message": text, "detail": kept}
        else:
            event["returned"] = kept
        self._link.send(event)
