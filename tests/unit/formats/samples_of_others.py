"""Small files as other recorders write them."""

import json
from pathlib import Path

import pytest
import yaml

from playhead_proxy.errors import PlayheadError
from playhead_proxy.formats import reading
from playhead_proxy.model import Recording, Request, Response, Step, header
from playhead_proxy.wire.bodies import on_the_wire
from playhead_proxy.wire.codings import decode

URL = "https://api.example.test/v1/chat"
REPLY = '{"answer": "café ☕"}'.encode()


def interaction(request: dict | None = None, **response: object) -> dict:
    return {
        "request": {"body": '{"q": 1}', "headers": {}, "method": "POST", "uri": URL} | (request or {}),
        "response": {
            "body": {"string": REPLY.decode()},
            "headers": {"Content-Type": ["application/json"]},
            "status": {"code": 200, "message": "OK"},
        }
        | response,
    }


def cassette(*interactions: dict) -> str:
    return yaml.safe_dump({"interactions": list(interactions), "version": 1}, allow_unicode=True)


def named(**headers: str) -> list[dict]:
    return [{"name": name.replace("_", "-"), "value": value} for name, value in headers.items()]


def entry(request: dict | None = None, response: dict | None = None, **fields: object) -> dict:
    return {
        "startedDateTime": "2025-03-01T12:00:00.000Z",
        "time": 300,
        "request": {"method": "GET", "url": URL, "httpVersion": "HTTP/1.1", "headers": []} | (request or {}),
        "response": {
            "status": 200,
            "statusText": "OK",
            "httpVersion": "HTTP/1.1",
            "headers": named(content_type="application/json"),
            "content": {"size": len(REPLY), "text": REPLY.decode()},
        }
        | (response or {}),
        "timings": {"dns": -1, "send": 0, "wait": 200, "receive": 100},
    } | fields


def archive(*entries: dict, creator: str = "WebInspector") -> str:
    return json.dumps({"log": {"version": "1.2", "creator": {"name": creator}, "entries": entries}}, indent=1)


def read(folder: Path, content: str | bytes, name: str = "sample.dat") -> Recording:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return reading.read(path)


def only(folder: Path, content: str) -> Step:
    (step,) = read(folder, content).steps
    return step


def seen_by_a_client(step: Step) -> bytes:
    """The body, taken off the wire by its headers alone."""
    sent = on_the_wire(step.input, step.outcome.result, whole=True)
    framing = header(sent.headers, "transfer-encoding"), header(sent.headers, "content-length")
    assert framing in (("chunked", ""), ("", str(len(sent.body))))
    return b"".join(decode([sent.body], header(sent.headers, "content-encoding"), 1 << 30))


def essence(recording: Recording) -> list[tuple]:
    """What a replay depends on, without ids, times and codings."""

    def of_reply(reply: Response | None) -> tuple | None:
        return reply and (reply.status, header(reply.headers, "content-type"), reply.body, reply.trailers)

    steps = (step for step in recording.steps if isinstance(step.input, Request))
    return [(step.name, step.input, of_reply(step.outcome.result), step.outcome.failure) for step in steps]


SAMPLES = {"cassette": cassette(interaction(), interaction()), "har": archive(entry())}


def refusal(folder, content) -> str:
    with pytest.raises(PlayheadError) as raised:
        read(folder, content)
    message = str(raised.value)
    assert message.startswith(f"{folder / 'sample.dat'}: ") and "\n" not in message
    return message.partition(": ")[2]
