"""Whether a sidecar's memory stays flat under steady, mixed traffic. SOAK_SECONDS sets the length."""

import os
import secrets
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import httpx

import playhead
from benchmarks.provider import CHAT, Script
from benchmarks.rig import Rig, Sidecar, rigged
from benchmarks.table import met, print_table
from playhead._client import link
from playhead_proxy.redact.known import MOST_LEARNT
from playhead_proxy.store import verify

_RUNS_A_SECOND = 8
_TOKENS_A_REPLY = 64
_PARTS = 5
_WARM_UP = 2
"""The parts in which caches fill, and the first runs have yet to be let go of."""
_MOST_GROWTH = 0.02


@dataclass(frozen=True, slots=True)
class _Sample:
    runs: int
    memory: int
    files: int


def main() -> None:
    seconds = float(os.environ.get("SOAK_SECONDS", 600))
    with rigged() as rig:
        with rig.serving("--idle", "2s", "--max-age", "30s") as sidecar, link.attach(sidecar.control, "record"):
            samples, steps = _soak(_Agent(rig, sidecar), sidecar, seconds)
            assert playhead.flush()
            metrics = httpx.get(f"{sidecar.control}/metrics", trust_env=False).text.splitlines()
        assert {f"playhead_steps_total {steps}", "playhead_store_failures_total 0"} <= set(metrics), (steps, metrics)
        assert verify(rig.store).is_sound
    parts = [samples[len(samples) * at // _PARTS : len(samples) * (at + 1) // _PARTS] for at in range(_PARTS)]
    memory = [statistics.median(each.memory for each in part) for part in parts]
    rows = []
    for at, part in enumerate(parts):
        growth = memory[at] / memory[_WARM_UP] - 1
        verdict = [f"{growth:+.1%}", f"≤ {_MOST_GROWTH:.0%}", met(growth <= _MOST_GROWTH)]
        files = statistics.median_low(each.files for each in part)
        figures = f"{seconds * (at + 1) / _PARTS:.0f} s", f"{part[-1].runs:,}", f"{memory[at] / 1e6:.1f} MB", files
        rows.append([*figures, *(verdict if at > _WARM_UP else [""] * 3)])
    print_table(("until", "runs", "memory", "open files", "growth", "target", "met"), rows)
    print(f"\n{steps:,} steps were recorded.")


def _soak(agent: "_Agent", sidecar: Sidecar, seconds: float) -> tuple[list[_Sample], int]:
    samples: list[_Sample] = []
    steps, numbers, deadline = agent.sign_in_everyone(), count(), time.monotonic() + seconds
    with ThreadPoolExecutor(_RUNS_A_SECOND) as pool:
        while (began := time.monotonic()) < deadline:
            steps += sum(pool.map(agent.run, [next(numbers) for _ in range(_RUNS_A_SECOND)]))
            info = sidecar.process.memory_info()
            # The pages of mapped files, the store's among them, are the kernel's to drop.
            own = info.rss - getattr(info, "shared", 0)
            samples.append(_Sample((len(samples) + 1) * _RUNS_A_SECOND, own, sidecar.process.num_fds()))
            time.sleep(max(0, began + 1 - time.monotonic()))
    return samples, steps


@playhead.boundary(kind="retrieval")
def _search(query: str) -> list[str]:
    return [secrets.token_hex(100) for _ in range(5)]


class _Agent:
    """Each run has a connection of its own. The methods return how many steps they have made."""

    def __init__(self, rig: Rig, sidecar: Sidecar) -> None:
        self._sidecar = sidecar
        self._options = rig.client_options(sidecar)
        self._kinds: list[Callable[[httpx.Client, str], int]]
        self._kinds = [self._ended, self._left_idle, self._traced, self._in_a_block, self._ambient]

    def run(self, number: int) -> int:
        with httpx.Client(http2=bool(number % 2), **self._options) as client:
            return self._kinds[number % len(self._kinds)](client, f"ticket-{number}")

    def sign_in_everyone(self) -> int:
        """Fills and turns over the table of learnt secrets, which at the soak's pace would take half an hour."""
        requests = 3 * MOST_LEARNT // _TOKENS_A_REPLY
        with httpx.Client(**self._options) as client:
            for _ in range(requests):
                client.get("/token", headers={"x-accounts": str(_TOKENS_A_REPLY)}).raise_for_status()
        return requests

    def _ended(self, client: httpx.Client, name: str) -> int:
        client.headers["x-playhead-run"] = name
        token = client.post("/token", data={"grant_type": "client_credentials"}).json()["access_token"]
        client.headers["authorization"] = f"Bearer {token}"
        steps = 1 + _converse(client, name)
        run = self._sidecar.end(name)
        assert run["stored"] and run["steps"] >= steps, run
        return steps

    def _left_idle(self, client: httpx.Client, name: str) -> int:
        client.headers["x-playhead-run"] = name
        for path in ("/cut", "/reset"):
            with suppress(httpx.TransportError):
                client.get(path)
        with client.stream("POST", CHAT, json=Script(name, gap=0.2).request()) as abandoned:
            next(abandoned.iter_raw())
        return 3

    def _traced(self, client: httpx.Client, name: str) -> int:
        client.headers["traceparent"] = f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"
        return _converse(client, name)

    def _in_a_block(self, client: httpx.Client, name: str) -> int:
        with playhead.run(name, customer=name):
            playhead.snapshot("plan", _search(name))
            return 2 + _converse(client, name)

    def _ambient(self, client: httpx.Client, name: str) -> int:
        client.get("/health").raise_for_status()
        return 1 + _converse(client, name)


def _converse(client: httpx.Client, name: str) -> int:
    script = Script(name, events=20)
    reply = client.post(CHAT, json=script.request())
    assert reply.content == b"".join(script.reply()), (reply.http_version, reply.status_code, reply.text)
    client.post(f"/orders/{name}", json={"reference": secrets.token_hex(16)}).raise_for_status()
    return 2
