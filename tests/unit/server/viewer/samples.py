"""Runs for the viewer to show, written straight into a store."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from playhead_proxy.model import (
    Call,
    Chunk,
    Close,
    Failure,
    FailureKind,
    Kind,
    Message,
    Note,
    Outcome,
    Recording,
    Request,
    Response,
    Run,
    Status,
    Step,
    Value,
)
from playhead_proxy.store import Store, Writer

START = 1_800_000_000.0
JSON = (("Content-Type", "application/json"),)
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
AWKWARD = ["it's", "$(echo no) `echo no` !!", "a\nb\r\t", "\x1b[201~\x03", "back\\'; echo no #", "\u202eé\x9b", ""]


def run(run_id: str, name: str = "trade", *, after: float = 0, **fields) -> Run:
    return Run(run_id, name, START + after, **{"status": Status.COMPLETE, "ended": START + after + 9, **fields})


def http(number: int, path: str, sent: bytes = b"", reply: bytes = b"{}", *, status: int = 200, headers=JSON) -> Step:
    request = Request("POST", "https", "api.test", 443, path, JSON, sent)
    outcome = Outcome(START + number + 0.5, Response(status, headers, (Chunk(0.4, reply),)))
    return Step(f"step-{number}", Kind.HTTP, f"POST api.test{path}", START + number, request, outcome)


def chat(number: int, messages: list[dict], answer: dict) -> Step:
    asked = {"model": "stand-in", "messages": messages}
    choice = {"index": 0, "message": answer, "finish_reason": "stop"}
    reply = {"model": "stand-in-1", "choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 4}}
    step = http(number, "/v1/chat/completions", json.dumps(asked).encode(), json.dumps(reply).encode())
    return Step(step.id, Kind.LLM, step.name, step.started, step.input, step.outcome)


def tool(number: int, name: str, arguments: dict, returned=None, *, parent: int = 0, raises: str = "") -> Step:
    failure = Failure(FailureKind.EXCEPTION, raises) if raises else None
    outcome = Outcome(START + number + 1.8, None if raises else Value(returned), failure)
    return Step(f"step-{number}", Kind.TOOL, name, START + number, Call(arguments), outcome, f"step-{parent}")


def websocket(number: int, messages: Sequence[bytes]) -> Step:
    said = tuple(Message(at / 10, at % 2 == 0, True, data) for at, data in enumerate(messages))
    outcome = Outcome(START + number + 1, Response(101, messages=said, close=Close(1, True, 1000, "done")))
    request = Request("GET", "https", "api.test", 443, "/feed")
    return Step(f"step-{number}", Kind.HTTP, "GET api.test/feed", START + number, request, outcome)


def trade(quantity: int = 1000, question: str = "Sell $1,000 of ACME.") -> list[Step]:
    """A decision, the tool that carries it out with a call inside it, a tool that fails, and a closing word."""
    order = {"symbol": "ACME", "quantity": quantity}
    asked = [{"role": "system", "content": "You trade for the user."}, {"role": "user", "content": question}]
    call = {"id": "call_1", "type": "function", "function": {"name": "place_order", "arguments": json.dumps(order)}}
    decision = {"role": "assistant", "content": None, "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "call_1", "content": "filled"}
    return [
        chat(1, asked, decision),
        tool(2, "place_order", order, "filled"),
        tool(3, "call_broker", order, {"status": "filled"}, parent=2),
        tool(4, "send_receipt", {}, raises="TimeoutError: no answer"),
        chat(5, [*asked, decision, result], {"role": "assistant", "content": "It is sold."}),
    ]


def put(store: Path, of: Run, steps: Sequence[Step] = (), notes: Sequence[Note] = ()) -> None:
    put_all(store, [Recording(of, steps, notes)])


def put_all(store: Path, recordings: Iterable[Recording]) -> None:
    with Store.open(store, create=True) as opened, Writer(opened) as writer:
        for written in [writer.put_recording(recording) for recording in recordings]:
            written.result()
