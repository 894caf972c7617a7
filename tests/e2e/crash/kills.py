"""Kills a sidecar under load, again and again on one store, and checks the store after each kill.

Its arguments are the origin's URL, the store, the number of kills and a seed.
"""

import itertools
import json
import random
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from playhead_proxy.model import Response, Status
from playhead_proxy.store import Store, verify
from tests.e2e.crash.forking import preload, printed, sidecar
from tests.harness.process import PATIENCE

CLIENTS = 6


def kill_repeatedly(url: str, store: Path, kills: int, seed: int) -> int:
    """Returns how many steps were acknowledged, which is to say that a client read their replies to the end."""
    trust = ssl.create_default_context(cadata=printed("ca", "--store", str(store)))
    chance = random.Random(seed)
    acknowledged: dict[str, bytes] = {}
    for kill in range(kills):
        load = _Load(url, trust, f"kill-{kill}", chance.randrange(1, 40))
        with ThreadPoolExecutor(CLIENTS) as pool, sidecar("--store", str(store)) as proxy:
            clients = [pool.submit(load.send, proxy, number) for number in range(CLIENTS)]
            was_busy = load.is_enough.wait(PATIENCE)
        for client in clients:
            client.result()
        assert was_busy
        acknowledged |= load.replies

        verdict = verify(store)
        assert verdict.is_sound, verdict
        assert _missing(store, acknowledged if kill == kills - 1 else load.replies) == []
    assert json.loads(printed("verify", "--json", "--store", str(store)))["steps"] >= len(acknowledged)
    return len(acknowledged)


class _Load:
    def __init__(self, url: str, trust: ssl.SSLContext, name: str, enough: int) -> None:
        self.replies: dict[str, bytes] = {}
        self.is_enough = threading.Event()
        self._url, self._trust, self._name, self._enough = url, trust, name, enough

    def send(self, proxy: str, client: int) -> None:
        """Half the clients name their run, and half of the replies are streams. Goes on until the sidecar is gone."""
        headers = {"X-Playhead-Run": f"{self._name}-{client}"} if client % 2 else {}
        with suppress(httpx.TransportError), httpx.Client(proxy=proxy, verify=self._trust, trust_env=False) as http:
            for number in itertools.count():
                mark = f"{self._name}-{client}-{number}"
                url = self._url + ("/stream" if number % 2 else "/whole")
                reply = http.post(
                    url, json={"mark": mark, "text": "word " * 200 * number}, headers=headers, timeout=None
                )
                self.replies[mark] = reply.raise_for_status().content
                if len(self.replies) >= self._enough:
                    self.is_enough.set()


def _missing(path: Path, replies: dict[str, bytes]) -> list[str]:
    left = dict(replies)
    with Store.open(path) as store:
        runs = list(store.runs())
        assert [run.id for run in runs if run.status is Status.RECORDING] == []
        for step in itertools.chain.from_iterable(store.load(run.id).steps for run in runs):
            if step.outcome and not step.outcome.failure and isinstance(step.outcome.result, Response):
                mark = json.loads(step.input.body)["mark"]
                if left.get(mark) == step.outcome.result.body:
                    del left[mark]
            if not left:
                break
    return list(left)


if __name__ == "__main__":
    preload()
    print(kill_repeatedly(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])))
