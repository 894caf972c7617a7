"""The definitions that nock's recorder writes: a JSON list with one object for each exchange."""

import json
from collections.abc import Iterator

from playhead_proxy.formats.foreign import headers, replies, requests, values
from playhead_proxy.formats.foreign.exchanges import NO_REPLY, Exchange
from playhead_proxy.model import Headers, Response, header


def exchanges(definitions: list[object]) -> Iterator[Exchange]:
    for number, definition in enumerate(definitions, 1):
        with values.within(f"definition {number}"):
            exchange = _exchange(values.mapping(definition, "definition"))
        yield exchange


def _exchange(definition: values.Fields) -> Exchange:
    url = values.text(definition.get("scope"), "scope") + values.text(definition.get("path"), "path")
    sent = headers.parse(definition.get("reqheaders"))
    request = requests.build(definition.get("method", "GET"), url, sent, _plain(definition.get("body")))
    head = Response(replies.status(definition.get("status", 200)), _reply_headers(definition))
    if head.status == 0:
        return Exchange(request, None, NO_REPLY)
    content, body = definition.get("response"), None
    if definition.get("responseIsBinary") or (isinstance(content, list) and header(head.headers, "content-encoding")):
        body = values.unhex(content if isinstance(content, list) else [content])
    return Exchange(request, replies.build(request, head, _plain(content) if body is None else body))


def _reply_headers(definition: values.Fields) -> Headers:
    stored = definition.get("rawHeaders") or definition.get("headers")
    return headers.parse(list(zip(stored[::2], stored[1::2], strict=False)) if isinstance(stored, list) else stored)


def _plain(content: object) -> bytes:
    """nock parses a body that is JSON."""
    if isinstance(content, dict | list):
        return values.utf8(json.dumps(content, ensure_ascii=False, separators=(",", ":"), default=str))
    return values.utf8(values.text(content, "body"))
