"""The Model Context Protocol over HTTP: a JSON-RPC request, answered by JSON or by a stream of events."""

import re

from playhead_proxy.model import Request, Response
from playhead_proxy.wire.llm import McpCall
from playhead_proxy.wire.llm.builder import describe_attachment
from playhead_proxy.wire.llm.loose import NOTHING, Loose, parse
from playhead_proxy.wire.llm.replies import error_of, events_of

_METHOD = re.compile(
    r"initialize|ping|completion/complete|logging/setLevel|server/discover"
    r"|(?:tools|resources|prompts|notifications|subscriptions)/.+"
)
_TOOL_CALL = re.compile(rb'"method"\s*+:\s*+"tools\\?/call"')
_MOST_TO_PARSE = 16 * 1024
_EDGE = 256


def is_tool_call(request: Request) -> bool:
    """A large body is told by its two ends, where the envelope stands, before or after the arguments."""
    body = request.body
    if len(body) > _MOST_TO_PARSE:
        ends = body[:_EDGE] + body[-_EDGE:]
        return b'"jsonrpc"' in ends and bool(_TOOL_CALL.search(ends))
    return bool(_TOOL_CALL.search(body)) and _asked(request)["method"].text == "tools/call"


def decode(request: Request, response: Response | None) -> McpCall | None:
    asked = _asked(request)
    method, params = asked["method"].text, asked["params"]
    if not _METHOD.fullmatch(method):
        return None
    events = events_of(response).events if response else []
    # The server's own requests and notifications may come first on the stream.
    replies, wanted = [event for event in events if "method" not in event], asked["id"].spelt
    reply = next((each for each in replies if each["id"].spelt == wanted), NOTHING)
    result = reply["result"]
    text = "\n".join(filter(None, map(_text, result["content", "contents"]))) or result["structuredContent"].spelt
    error = error_of(response, [reply] if reply else replies) if response else ""
    if result["isError"]:
        error = text or "the tool reported an error"
    if method == "tools/call":
        return McpCall(method, params["name"].text, Loose(params["arguments"].raw or {}).json, result.json, text, error)
    return McpCall(method, "", params.json, result.json, text, error)


def _asked(request: Request) -> Loose:
    """Of a batch, which only one revision of the protocol allows, the first request."""
    asked = parse(request.body).first if b'"jsonrpc"' in request.body else NOTHING
    return asked if "jsonrpc" in asked else NOTHING


def _text(block: Loose) -> str:
    held = block["resource"] or block
    return held["text"].text if "text" in held else f"[{describe_attachment(block['type'].text, block)}]"
