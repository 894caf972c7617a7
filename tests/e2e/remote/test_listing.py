"""A bucket with a hundred runs. This starts no process, but takes too long for `make check`."""

import json
import random

from playhead_proxy.remote import objects as parcel
from tests.unit.remote.runs import DAY, HOUR, NOON, at, conversation, objects


def test_a_search_reads_only_its_days_and_the_run_that_matches(cli, bucket, folder, reads):
    chance = random.Random(1)
    for number in range(100):
        # Enough other numbers to hold nearly every three digits.
        prompts = [f"Refund order {88200 + number}.", " ".join(str(chance.randrange(10**8)) for _ in range(200))]
        parcel.send(bucket, conversation(f"run-{number}", *prompts, started=NOON + number // 10 * DAY + number))
    window = ["--since", at(NOON + 3 * DAY - HOUR), "--until", at(NOON + 3 * DAY + HOUR)]

    found = json.loads(cli("ls", "--remote", bucket.url, "--json", "--grep", "order 88231", *window).stdout)
    assert [run["id"] for run in found] == ["run-31"]
    kinds = [key.split("/")[1] if key.startswith("v1") else "list" for key, _ in reads]
    assert {kind: kinds.count(kind) for kind in kinds} == {"list": 2, "text": 10, "summaries": 1, "runs": 1}
    assert sum(size for _, size in reads) < sum(map(len, objects(folder).values())) / 15

    reads.clear()
    cli("ls", "--remote", bucket.url, "--limit", "3")
    assert len(reads) <= 18
    assert all("summaries" in key for key, _ in reads)
