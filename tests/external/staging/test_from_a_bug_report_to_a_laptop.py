"""A tester reports a wrong refund for order 88231. The pods are gone, and the bucket was down when it happened."""

import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.external.staging.seaweedfs import BUCKET, SeaweedFS
from tests.harness.playhead import Playhead, Sidecar
from tests.harness.process import PATIENCE, Process, eventually
from tests.harness.provider import OPENAI_KEY

URL = f"s3://{BUCKET}/staging"
CONVERSATIONS = 40
REPORTED = 31
SERVER = [sys.executable, "-m", "uvicorn", "support_agent:app", "--host", "127.0.0.1", "--port"]


@dataclass(frozen=True)
class Pod:
    disk: Path
    sidecar: Sidecar
    agent: Process
    url: str


def start_pod(playhead: Playhead, disk: Path, bucket: SeaweedFS) -> Pod:
    disk.mkdir()
    own = {"PLAYHEAD_STORE": str(disk / "store"), "HOME": str(disk)}
    sidecar = playhead.serve("--push", URL, env=own | bucket.env)
    (certificate := disk / "playhead.pem").write_text(playhead.cli("ca", env=own).stdout)
    wiring = {"HTTPS_PROXY": sidecar.proxy, "PLAYHEAD_URL": sidecar.control, "SSL_CERT_FILE": str(certificate)}
    agent = playhead.spawn([*SERVER, "0"], env=wiring)
    return Pod(disk, sidecar, agent, agent.expect(r"running on (http://\S+)")[1])


def talk(pods: list[Pod], message: str) -> list[dict]:
    """One turn of every conversation, all at once."""
    with httpx.Client(trust_env=False, timeout=PATIENCE) as client, ThreadPoolExecutor(CONVERSATIONS) as pool:

        def turn(number: int) -> dict:
            history = [f"I am customer {number}.", message.format(order=88200 + number)]
            url = f"{pods[number % len(pods)].url}/chat"
            return client.post(url, json={"history": history}).raise_for_status().json()

        return list(pool.map(turn, range(CONVERSATIONS)))


@pytest.mark.timeout(400)
def test_a_run_outlives_an_outage_and_its_pod_and_is_reproduced_in_three_commands(playhead, provider, tmp_path):
    shutil.copy(Path(__file__).with_name("support_agent.py"), playhead.cwd)
    bucket = SeaweedFS(playhead, tmp_path / "seaweedfs")
    bucket.start()
    pods = [start_pod(playhead, tmp_path / f"pod-{number}", bucket) for number in range(3)]

    replies = talk(pods, "My parcel is late.")
    eventually(lambda: bucket.count("staging/v1/summaries/") >= CONVERSATIONS // 2)
    bucket.kill()
    replies += (during_outage := talk(pods, "Please refund order {order}."))
    for pod in pods:
        pod.sidecar.process.expect(f"cannot write to {URL}")
    bucket.start()
    replies += talk(pods, "Thank you.")
    for pod in pods:
        stopped = pod.sidecar.stop()
        assert stopped.code == 0, stopped
        pod.agent.end()
        shutil.rmtree(pod.disk)

    def ls(*words: str) -> list[dict]:
        return json.loads(playhead.cli("ls", "--remote", URL, "--json", *words, env=bucket.env).stdout)

    assert playhead.runs() == []
    everything = ls("--label", "env=staging")
    assert [(run["status"], run["steps"]) for run in everything] == [("complete", 4)] * len(replies)
    assert len(ls("--grep", "receipt")) == len(replies)  # which downloads and checks every one

    (found,) = ls("--since", "1h", "--grep", f"order {88200 + REPORTED}")
    pulled = playhead.cli("pull", found["id"], "--remote", URL, env=bucket.env)
    assert f"playhead replay {found['id']} --inbound" in pulled.stderr
    assert OPENAI_KEY.encode() not in playhead.everything_stored()
    bucket.kill()

    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
    options = ["--inbound", f"http://127.0.0.1:{port}", "--report", "report.json"]
    replayed = playhead.replay([*SERVER, str(port)], run=found["id"], options=options)
    assert "replying {reply} {receipt}".format(**during_outage[REPORTED]) in replayed.lines
    assert "refunding for real" not in replayed.stdout
    report = json.loads((playhead.cwd / "report.json").read_text())
    assert (report["diverged"], report["unplayed"]) == (False, [])
