"""Runs to ship, and a store to keep them in."""

import json
from datetime import UTC, datetime
from pathlib import Path

from playhead_proxy.model import Chunk, Kind, Outcome, Recording, Request, Response, Run, Status, Step
from playhead_proxy.store import Store, Writer

NOON = 1_750_075_200.0  # 2025-06-16 12:00 UTC
HOUR, DAY = 3600, 86_400


def exchange(number: int, prompt: str, *pieces: str, started: float = NOON) -> Step:
    """A model call whose reply is streamed in these pieces."""
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": prompt}]}).encode()
    headers = (("Content-Type", "application/json"),)
    request = Request("POST", "https", "api.example.test", 443, "/v1/chat/completions", headers, body)
    events = [json.dumps({"choices": [{"index": 0, "delta": {"content": piece}}]}) for piece in pieces or ("Done.",)]
    chunks = tuple(Chunk(0.5, f"data: {event}\n\n".encode()) for event in (*events, "[DONE]"))
    outcome = Outcome(started + number + 0.5, Response(200, (("Content-Type", "text/event-stream"),), chunks, "OK"))
    name = "POST api.example.test/v1/chat/completions"
    return Step(f"step-{number}", Kind.LLM, name, started + number, request, outcome)


def conversation(run_id: str, *prompts: str, started: float = NOON, lasted: float = 10, **fields: object) -> Recording:
    fields = {"name": "support", "status": Status.COMPLETE, "ended": started + lasted, **fields}
    steps = [exchange(number, prompt, started=started) for number, prompt in enumerate(prompts or ("Hello.",))]
    return Recording(Run(run_id, started=started, **fields), steps)


def keep(path: Path, *recordings: Recording) -> None:
    with Store.open(path, create=True) as store, Writer(store) as writer:
        for done in [writer.put_recording(each) for each in recordings]:
            done.result()


def contents(path: Path) -> dict[str, tuple]:
    with Store.open(path) as store:
        loaded = [store.load(run.id) for run in store.runs()]
        return {each.run.id: (each.run, list(each.steps), list(each.notes)) for each in loaded}


def objects(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def at(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()
