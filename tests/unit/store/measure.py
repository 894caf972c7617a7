"""Prints sizes and times for long conversations: `python -m tests.unit.store.measure`."""

import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from playhead_proxy.model import Step
from playhead_proxy.store import Store
from tests.unit.store.samples import RUN, conversation, record, size_on_disk

WORKLOADS = {
    "2,000 steps in 40 conversations, with a timestamp in one 10 kB prompt": conversation(
        2000, threads=40, system=10_000, clock=True
    ),
    "the same, each trimmed to its last 21 messages": conversation(
        2000, threads=40, system=10_000, clock=True, window=21
    ),
}


def measure(title: str, steps: Iterable[Step], path: Path) -> None:
    sizes, costs = [], []

    def watched() -> Iterator[Step]:
        for step in steps:
            sizes.append(len(step.input.body))
            before = time.process_time()
            yield step
            costs.append(time.process_time() - before)

    record(path, watched())
    with Store.open(path) as store:
        reads = []
        for _ in range(9):
            stored = store.load(RUN.id).steps
            before = time.process_time()
            stored[-1]
            reads.append(time.process_time() - before)
        before = time.process_time()
        for _ in store.load(RUN.id).steps:
            pass
        everything = time.process_time() - before
    times = [statistics.median(costs[-25:]), statistics.median(reads), everything]
    figures = [f"{sum(sizes) / 1e6:.1f} MB", f"{size_on_disk(path) / 1e6:.2f} MB"]
    print("|", " | ".join([title, *figures, *(f"{seconds * 1e3:.1f} ms" for seconds in times)]), "|")


if __name__ == "__main__":
    print("| workload | request bodies | on disk | write a late step | read the last step | read all steps |")
    print("| --- | --- | --- | --- | --- | --- |")
    for title, steps in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            measure(title, steps, Path(folder))
