"""Steps and conversations to store. `python -m tests.unit.store.measure` uses the same ones as the tests."""

import itertools
import json
import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from playhead_proxy.model import Chunk, Kind, Outcome, Recording, Request, Response, Run, Status, Step
from playhead_proxy.store import Store, Writer

RUN = Run("0123456789abcdef", "trade", 100.0)
DONE = Run(RUN.id, RUN.name, RUN.started, Status.COMPLETE, ended=200.0, exit_code=0)


class Prose:
    """Words drawn evenly from 2,000 made-up ones. It compresses about as well as English, or a little worse."""

    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed)
        letters = "etaoinshrdlucmfwypvbgk"
        self._words = ["".join(self._random.choices(letters, k=self._random.randint(2, 9))) for _ in range(2000)]

    def __call__(self, size: int) -> str:
        return " ".join(self._random.choices(self._words, k=size // 3))[:size]


def step(number: int, body: bytes = b"", reply: bytes | None = b"ok", started: float | None = None) -> Step:
    """With `reply=None`, a step that has only begun."""
    headers = (
        ("Host", "api.provider.test"),
        ("Accept", "application/json"),
        ("Content-Type", "application/json"),
        ("User-Agent", "Provider/Python 3.76.1"),
        ("Authorization", "Bearer [redacted]"),
        ("Content-Length", str(len(body))),
    )
    request = Request("POST", "https", "api.provider.test", 443, "/v1/chat/completions", headers, body)
    started = 100.0 + number if started is None else started
    answer = (("Content-Type", "application/json"), ("X-Request-Id", f"req_{number * 0x9E3779B97F4A7C15:032x}"))
    outcome = None if reply is None else Outcome(started + 0.5, Response(200, answer, (Chunk(0.4, reply),), "OK"))
    return Step(f"{number:016x}", Kind.LLM, "POST api.provider.test/v1/chat/completions", started, request, outcome)


def conversation(
    steps: int, *, threads: int = 1, system: int = 0, clock: bool = False, window: int = 0
) -> Iterator[Step]:
    """Each step adds a 1 kB question and a 1 kB answer to one of `threads` histories, and sends all of it.

    `system` is the size of a prompt that they share, with a timestamp in it if `clock`. `window` trims old messages.
    """
    prose, turns = Prose(), random.Random(1)
    before, after = prose(system // 2), prose(system // 2)
    histories: list[list[str]] = [[] for _ in range(threads)]
    for number in range(steps):
        history = turns.choice(histories)
        now = f" It is now {1_800_000_000 + number * 7.31:.3f}. " if clock else ""
        history.append(json.dumps({"role": "user", "content": prose(970)}))
        messages = [json.dumps({"role": "system", "content": before + now + after}), *history[-window:]]
        body = '{"messages": [' + ", ".join(messages) + '], "model": "stand-in", "temperature": 0.7}'
        history.append(json.dumps({"role": "assistant", "content": prose(970)}))
        yield step(number, body.encode(), f'{{"choices": [{{"message": {history[-1]}}}]}}'.encode())


def record(path: Path, steps: Iterable[Step]) -> None:
    """As the proxy does: each step is written as it begins and as it ends, in a commit of its own."""
    with Store.open(path, create=True) as store, Writer(store) as writer:
        writer.put_run(RUN).result()
        for each in steps:
            writer.put_step(RUN.id, Step(each.id, each.kind, each.name, each.started, each.input)).result()
            writer.put_step(RUN.id, each).result()
        writer.put_run(DONE).result()


def same(these: Iterable[Step], those: Iterable[Step]) -> bool:
    """Compares one step at a time, and keeps pytest from printing megabytes."""
    return all(this == that for this, that in itertools.zip_longest(these, those))


def size_on_disk(path: Path) -> int:
    return sum(max(file.stat().st_size, file.stat().st_blocks * 512) for file in path.rglob("*") if file.is_file())


DAY = 86_400


def add(writer: Writer, name: str, *, days: float = 0, size: int = 0, **fields) -> bytes:
    body = random.Random(name).randbytes(size)
    run = Run(name, name, 0.0, Status.COMPLETE, ended=time.time() - days * DAY)
    writer.put_recording(Recording(replace(run, **fields), [step(0, body)])).result()
    return body
