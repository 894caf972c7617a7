"""A real S3 server on loopback that can be killed and started again with its data."""

import json
import socket
from contextlib import ExitStack
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.harness.playhead import Playhead
from tests.harness.process import eventually

WEED = Path(__file__).parents[3] / "build/seaweedfs/bin/weed"
BUCKET = "recordings"

_KEY, _SECRET = "staging-key", "staging-secret"
_PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
_QUIET = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
_SMALL = ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=10MiB"]


class SeaweedFS:
    def __init__(self, playhead: Playhead, folder: Path) -> None:
        assert WEED.exists(), "SeaweedFS is missing: run these tests with `make test-staging`"
        folder.mkdir()
        user = {"name": "staging", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}], "actions": ["Admin"]}
        (users := folder / "users.json").write_text(json.dumps({"identities": [user]}))
        ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
        self._playhead = playhead
        self._command = [str(WEED), "server", f"-dir={folder}", "-s3", f"-s3.config={users}", *_QUIET, *_SMALL]
        self._command += [f"-{flag}={port}" for flag, port in ports.items()]
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        self.env = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
        }
        config = Config(retries={"total_max_attempts": 1}, read_timeout=5, proxies={}, defaults_mode="legacy")
        credentials = {"aws_access_key_id": _KEY, "aws_secret_access_key": _SECRET}
        self._client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, config=config, **credentials)

    def start(self) -> None:
        self._process = self._playhead.spawn(self._command)
        eventually(self._works, lambda: f"SeaweedFS did not start: {self._process.stderr[-2000:]}")

    def kill(self) -> None:
        self._process.end()

    def count(self, prefix: str) -> int:
        return self._client.list_objects_v2(Bucket=BUCKET, Prefix=prefix)["KeyCount"]

    def _works(self) -> bool:
        try:
            if not self._client.list_buckets()["Buckets"]:
                self._client.create_bucket(Bucket=BUCKET)
            self._client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
            return self._client.get_object(Bucket=BUCKET, Key="ready")["Body"].read() == b"yes"
        except (BotoCoreError, ClientError):
            return False


def _free_ports(how_many: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(how_many)]
