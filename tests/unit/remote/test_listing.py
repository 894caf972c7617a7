import json
import random
from dataclasses import replace

import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Status
from playhead_proxy.remote import bloom
from playhead_proxy.remote import objects as parcel
from tests.unit.remote.runs import DAY, HOUR, NOON, at, conversation, exchange, keep

RUNS = [
    conversation("a1", "Refund order 88231.", labels={"customer": "acme"}),
    conversation("a2", "Refund order 88232.", started=NOON + 0.25, labels={"customer": "globex"}),
    conversation("0z", 'Écris "café" à Zoë', started=NOON + 0.5, name="french"),
    conversation("midnight", "88231 is my order", started=NOON - 13 * HOUR, lasted=2 * HOUR),
    conversation("week", "A long one.", started=NOON - 7 * DAY, lasted=8 * DAY),
    conversation("../odd id", started=NOON + 2 * DAY, status=Status.INTERRUPTED, ended=None),
    replace(conversation("streamed", started=NOON + DAY), steps=[exchange(0, "Which?", "ord", "er 88", "231")]),
]
QUESTIONS = [
    ([], 7),
    (["--limit", "3"], 3),
    (["--since", at(NOON - 11.5 * HOUR)], 7),
    (["--since", at(NOON + 10.1)], 5),
    (["--until", at(NOON + 0.1)], 3),
    (["--since", at(NOON - 3 * DAY), "--until", at(NOON - 2 * DAY)], 1),
    (["--label", "customer"], 2),
    (["--label", "customer=acme", "--grep", "refund"], 1),
    (["--grep", "ORDER 88231"], 2),
    (["--grep", "order 88231", "--limit", "1"], 1),
    (["--grep", '"CAFÉ" à'], 1),
    (["--grep", "customer=glo"], 1),
    (["--grep", "88"], 4),
    (["--grep", "nowhere"], 0),
]


def test_a_remote_gives_the_answers_that_the_store_does(cli, bucket, tmp_path):
    keep(tmp_path / ".playhead", *RUNS)
    cli("push", "--remote", bucket.url)
    for words, expected in QUESTIONS:
        local = cli("ls", "--json", *words).stdout
        assert len(json.loads(local)) == expected, words
        assert cli("ls", "--json", "--remote", bucket.url, *words).stdout == local, words
    assert cli("ls", "--remote", bucket.url, "--grep", "88231").stdout == cli("ls", "--grep", "88231").stdout


@pytest.mark.parametrize("size", [300 << 10, 5 << 20])
def test_a_run_full_of_noise_has_a_small_bloom_filter_that_still_finds(size):
    recording = conversation("one", random.Random(1).randbytes(size // 2).hex(), "order 88231")
    made = bloom.build(recording)
    assert len(made) < 8000
    assert bloom.may_hold(made, "order 88231")


def test_a_damaged_summary_is_reported_and_a_damaged_bloom_filter_hides_nothing(cli, bucket, folder):
    for each in RUNS[:2]:
        parcel.send(bucket, each)
    (summary,), (text,) = folder.glob("v1/summaries/*/*_a2_*"), folder.glob("v1/text/*/a1_*")
    summary.write_bytes(summary.read_bytes().replace(b"globex", b"globez"))
    text.write_bytes(text.read_bytes()[:5] + bytes(40))
    (summary.parent / "notes.txt").write_text("not ours")

    result = cli("ls", "--remote", bucket.url, "--json", "--grep", "refund")
    assert ([run["id"] for run in json.loads(result.stdout)], result.return_value) == (["a1"], 1)
    assert f"{summary.name} is damaged" in result.stderr


def test_a_folder_that_does_not_exist_is_an_error_and_not_an_empty_list(cli, bucket, folder):
    with pytest.raises(PlayheadError, match="there is no such folder"):
        cli("ls", "--remote", bucket.url)
    assert not folder.exists()


def test_a_remote_in_the_settings_is_listed_only_when_asked_for(cli, bucket, tmp_path):
    parcel.send(bucket, RUNS[0])
    (tmp_path / "playhead.toml").write_text(f'remote = "{bucket.url}"')
    assert json.loads(cli("ls", "--json").stdout) == []
    assert len(json.loads(cli("ls", "--remote", "--json").stdout)) == 1
