"""What a recorded file's client sent and got, read with none of the product's code."""

import base64
import gzip
import json
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

MASKED = re.compile(r"REDACTED|XXX$|DUMMY")
# A client writes these itself.
OWN = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding"}


@dataclass(frozen=True)
class Expected:
    method: str
    url: str
    headers: dict[str, str]
    body: bytes
    status: int
    """Zero if the request failed."""
    reply: bytes


def exchanges(path: Path) -> list[Expected] | None:
    """None for a file that holds no HTTP."""
    data = unzipped(path.read_bytes())
    is_json = data.lstrip(b"\xef\xbb\xbf").startswith(b"{")
    document = json.loads(data) if is_json else yaml.load(data, yaml.CSafeLoader)
    if "log" in document:
        entries = sorted(document["log"]["entries"], key=lambda entry: entry["startedDateTime"])
        return [from_har(entry["request"], entry["response"]) for entry in entries]
    if "requests" in document:
        return list(map(from_cassette, document["requests"], document["responses"]))
    stored = document.get("interactions") or document.get("http_interactions") or [{}]
    return [from_cassette(one["request"], one["response"]) for one in stored] if "request" in stored[0] else None


def from_cassette(request: dict, response: dict) -> Expected:
    headers = {
        name: ", ".join(value.decode() if isinstance(value, bytes) else value for value in values)
        for name, values in request["headers"].items()
    }
    body = cassette_body(request)
    if body.startswith(base64.b64encode(b"--")[:2]):
        body = base64.b64decode(body)
    status = response.get("status_code") or response["status"]["code"]
    return as_a_client(request["method"], request["uri"], headers, body, status, cassette_body(response))


def cassette_body(message: dict) -> bytes:
    if "parsed_body" in message:
        return json.dumps(message["parsed_body"]).encode()
    body = message.get("body", message.get("content")) or b""
    if isinstance(body, dict):
        body = base64.b64decode(body["base64_string"]) if "base64_string" in body else body["string"]
    return body if isinstance(body, bytes) else body.encode()


def from_har(request: dict, response: dict) -> Expected:
    headers = {pair["name"]: str(pair["value"]) for pair in request["headers"] if not pair["name"].startswith(":")}
    content = response.get("content", {})
    reply = content.get("text", "").encode()
    if content.get("encoding") == "base64":
        reply = b"".join(map(base64.b64decode, json.loads(reply) if reply.startswith(b"[") else [reply]))
    body = request.get("postData", {}).get("text", "").encode()
    return as_a_client(request["method"], request["url"], headers, body, response["status"], reply)


def as_a_client(method: str, url: str, stored: dict[str, str], body: bytes, status: int, reply: bytes) -> Expected:
    """With what the recorder dropped or masked put back, and what varies from run to run varied."""
    headers = {name.lower(): value for name, value in stored.items() if not MASKED.search(value)}
    headers = {"authorization": "Bearer the-key-of-whoever-replays", "anthropic-version": "2023-06-01"} | headers
    if body.startswith(b"{"):
        headers.setdefault("content-type", "application/json")
        body = json.dumps(json.loads(body), separators=(",", ":"), ensure_ascii=False).encode()
    elif boundary := re.match(rb"--(\w+)\r\n", body):
        headers["content-type"] = "multipart/form-data; boundary=another"
        body = body.replace(boundary[1], b"another")
    headers = {name: value for name, value in headers.items() if name not in OWN}
    return Expected(method.upper(), url, headers, body, status, unzipped(reply))


def unzipped(data: bytes) -> bytes:
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
