import json
import os
import signal
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil
import pytest

from tests.external.deploy.tools import BUILDAH, output
from tests.harness.playhead import Playhead
from tests.harness.process import Process, Result, eventually

USER = 10001
_SERVING = "/opt/playhead/bin/python3 /opt/playhead/bin/playhead serve"


class Container:
    """The image as it is configured (entry point, user, variables), with a pod's volumes."""

    def __init__(self, playhead: Playhead, name: str, folder: Path) -> None:
        self._playhead, self._name = playhead, name
        self.config = json.loads(output(*BUILDAH, "inspect", name))["Docker"]["config"]
        self.trust, self.run = volumes = [folder / "trust", folder / "run"]
        for volume in volumes:
            volume.mkdir()
            volume.chmod(0o777)
        (self.run / "origins.pem").write_bytes(Path(playhead.env["SSL_CERT_FILE"]).read_bytes())

    def command(self, *words: str) -> list[str]:
        # buildah itself provides the volume that the image declares.
        places = {self.trust: "/var/lib/playhead-trust", self.run: "/etc/playhead-run"}
        options = [f"--volume={volume}:{place}" for volume, place in places.items()]
        options += ["--isolation=chroot", "--cap-drop=all", "--env=SSL_CERT_FILE=/etc/playhead-run/origins.pem"]
        return [*BUILDAH, "run", *options, self._name, "--", *words]

    def execute(self, *words: str) -> Result:
        return self._playhead.spawn(self.command(*words)).finish()

    def serve(self, *arguments: str) -> Process:
        """Starts the entry point, and waits for the image's own health check to pass."""
        self._buildah = self._playhead.spawn(self.command(*self.config["Entrypoint"], *arguments))
        self._buildah.expect("127.0.0.1:8081")
        eventually(lambda: self.execute(*self.config["Healthcheck"]["Test"][1:]).code == 0)
        return self._buildah

    def stop(self) -> Result:
        [sidecar] = [each for each in psutil.Process().children(recursive=True) if _is_sidecar(each)]
        sidecar.send_signal(signal.SIGTERM)
        return self._buildah.wait()


def _is_sidecar(process: psutil.Process) -> bool:
    """buildah's own helper has the same user and arguments, but another program in front."""
    try:
        return process.uids().real == USER and " ".join(process.cmdline()).startswith(_SERVING)
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="session")
def read_only() -> Iterator[str]:
    """The name of a container whose root its user cannot write to, so that tests can share it."""
    if os.geteuid() or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("these tests set firewall rules: run them with `make test-deploy`, as root")
    name = output(*BUILDAH, "from", "--pull-never", "playhead").strip()
    root = Path(output(*BUILDAH, "mount", name).strip())
    # buildah cannot run on a root that is mounted read-only. Without these, the user can write nowhere on it.
    for folder in ("tmp", "var/tmp", "run/lock"):
        (root / folder).chmod(0o555)
    yield name
    output(*BUILDAH, "rm", name)


@pytest.fixture
def container(playhead: Playhead, read_only: str, tmp_path: Path) -> Iterator[Container]:
    yield Container(playhead, read_only, tmp_path)
    for process in psutil.Process().children(recursive=True):
        if _is_sidecar(process):
            process.kill()
