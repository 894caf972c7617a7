"""Prints what shipping and searching cost: python -m tests.unit.remote.measure"""

import random
import tempfile
import time
from pathlib import Path

from playhead_proxy.remote import catalog
from playhead_proxy.remote import objects as parcel
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.store import RunFilter
from tests.unit.formats.fixture_samples import conversations
from tests.unit.remote.runs import DAY, HOUR, NOON, conversation, objects


class Metered(Bucket):
    def __init__(self, url):
        super().__init__(url)
        self.sizes, self.listings = [], 0

    def get(self, key, most):
        self.sizes.append(len(data := super().get(key, most)))
        return data

    def keys(self, folder):
        self.listings += 1
        return super().keys(folder)

    def folders(self, folder):
        self.listings += 1
        return super().folders(folder)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def shipping(folder):
    parcel.send(Bucket((folder / "warm").as_uri()), conversation("warm"))
    for turns in (5, 50, 500):
        run = conversations(1, turns, clock=True, size=2000)
        started = time.process_time()
        parcel.send(Bucket((folder / str(turns)).as_uri()), run)
        used = time.process_time() - started
        stored = [f"{len(data) / 1e3:.1f} kB" for _, data in sorted(objects(folder / str(turns)).items())]
        row(turns, f"{sum(len(step.input.body) for step in run.steps) / 1e6:.2f} MB", *stored, f"{used:.2f}")


def searching(folder):
    chance, bucket = random.Random(1), Bucket(folder.as_uri())
    words = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(3000)]
    for number in range(1000):
        chat = [" ".join(chance.choices(words, k=100)) + f" {chance.randrange(10**8)}" for _ in range(5)]
        started = NOON + number * DAY / 100
        parcel.send(bucket, conversation(f"{number:04}", f"Refund order {88000 + number}.", *chat, started=started))
    print(f"1,000 runs, {sum(map(len, objects(folder).values())) / 1e3:,.0f} kB")
    moment = NOON + 231 * DAY / 100
    window = {"since": moment - HOUR, "until": moment + HOUR}
    for name, query in {
        "two hours": RunFilter(**window),
        "two hours, `--grep`": RunFilter(**window, grep="order 88231"),
        "all ten days, `--grep`": RunFilter(grep="order 88231"),
    }.items():
        metered = Metered(bucket.url)
        hits = list(catalog.search(metered, query, print))
        row(name, len(hits), metered.listings, len(metered.sizes), f"{sum(metered.sizes) / 1e3:,.0f} kB")


if __name__ == "__main__":
    for measure in (shipping, searching):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))
