"""A value that turns out to be a credential is taken out of the steps that were stored before that was known."""

import json
import secrets

import httpx
import lmdb
import pytest

from playhead_proxy.remote import objects
from playhead_proxy.remote.bucket import Bucket
from playhead_proxy.store import Store, table
from tests.harness.agents import post, send
from tests.harness.origin import whole
from tests.harness.process import eventually
from tests.unit.redact.samples import noise

TOKEN = noise(32)


def everything(playhead):
    """With the records that no step refers to any more, which reading the runs would not show."""
    shown = playhead.everything_stored()
    with lmdb.open(str(playhead.store), readonly=True, lock=False) as environment, environment.begin() as records:
        return shown + b"".join(ascii(table.unseal(key, record)).encode() for key, record in records.cursor())


def register_then_use(url, token):
    filler = [f"note {number}" for number in range(300)]
    return [
        post(f"{url}/register", json={"device": token, "notes": filler}),
        *(post(f"{url}/chat", json={"turn": turn, "notes": filler}) for turn in range(10)),
        {"url": f"{url}/me", "headers": {"Authorization": f"Bearer {token}"}},
    ]


def test_a_token_that_went_out_in_a_body_first_is_in_no_step_and_the_run_replays(playhead, origin):
    origin.on("/register", whole({"registered": True, "echo": f"hello {TOKEN}"}))
    requests = register_then_use(origin.url, TOKEN)
    recorded = playhead.record(send, *requests, options=["--label", f"device={TOKEN}"])
    assert b"note 299" in everything(playhead) and TOKEN.encode() not in everything(playhead)
    playhead.cli("verify")
    assert playhead.replay(send, *requests).lines[1:] == recorded.lines[1:]
    playhead.replay(send, *register_then_use(origin.url, noise(32, "other")), code=123)


def test_a_token_that_the_agent_makes_up_in_each_run_is_not_stored_and_replays(playhead, origin):
    def agent(url):
        token = secrets.token_urlsafe(24)
        print(httpx.post(f"{url}/register", json={"device": token}).text)
        print(httpx.get(f"{url}/me", headers={"Authorization": f"Bearer {token}"}).text)

    playhead.roundtrip(agent, origin.url)
    assert json.loads(origin.requests[0].body)["device"].encode() not in everything(playhead)


def test_a_generated_token_with_a_prefix_leaves_no_part_in_the_notes_and_replays(playhead, origin):
    def agent(url):
        token = f"tok_{secrets.token_hex(16)}"
        print(httpx.post(f"{url}/register", json={"device": token}).status_code)
        print(httpx.get(f"{url}/me", headers={"Authorization": f"Bearer {token}"}).status_code)

    playhead.roundtrip(agent, origin.url)
    assert json.loads(origin.requests[0].body)["device"][4:].encode() not in everything(playhead)


def test_a_sidecar_takes_it_out_of_a_run_that_has_ended_and_of_the_copy_that_it_shipped(playhead, origin):
    bucket = playhead.cwd / "bucket"

    def shipped():
        editions = objects.editions_in(Bucket(bucket.as_uri()), objects.RUNS) if bucket.exists() else ()
        runs = [objects.fetch_run(Bucket(bucket.as_uri()), edition) for edition in editions]
        return [TOKEN in repr(list(each.steps)) for each in runs if each.run.name == "one"]

    sidecar = playhead.serve("--push", bucket.as_uri())
    first, *_, last = register_then_use(origin.url, TOKEN)
    playhead.direct(send, first | {"headers": {"X-Playhead-Run": "one"}}, env=playhead.client_env(sidecar))
    httpx.post(f"{sidecar.control}/v1/runs/one/end").raise_for_status()
    assert eventually(shipped) == [True]
    playhead.direct(send, last, env=playhead.client_env(sidecar))
    sidecar.stop()
    assert (TOKEN.encode() in everything(playhead), shipped()) == (False, [False])
    with Store.open(playhead.store) as store:
        assert sorted(run.step_count for run in store.runs()) == [1, 1]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda file: file.mkdir(), "it is not a regular file"),
        (lambda file: file.symlink_to("gone"), "No such file"),
        (lambda file: file.write_text(f"API_KEY={TOKEN}\n", "utf-16"), "it is not in UTF-8"),
        (lambda file: file.write_text(f"A=1\n\nAPI_KEY='{TOKEN}\n"), "line 3"),
    ],
)
def test_an_env_file_that_cannot_be_read_is_named(playhead, make, cause):
    make(playhead.cwd / ".env")
    said = playhead.record(["true"]).stderr
    assert said.count(".env") == 1 and cause in said and TOKEN not in said
