import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import playhead
from playhead import _errors
from tests.unit.sdk.fake_sidecar import FakeSidecar

SDK = Path(playhead.__file__).parent


@pytest.fixture
def sidecar():
    _errors._warned.clear()
    fake = FakeSidecar()
    yield fake
    fake.stop()


@pytest.fixture
def dead_url():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def python(sidecar, tmp_path):
    """Writes agent.py and runs it, linked to the sidecar. With `boundaries`, under the start-up hook."""

    def run(source, *, command=("agent.py",), code=0, boundaries=None, **variables):
        (tmp_path / "agent.py").write_text(textwrap.dedent(source))
        path = [SDK.parent]
        env = {"PATH": os.environ["PATH"], "PLAYHEAD_URL": sidecar.url, "PLAYHEAD_MODE": "record", **variables}
        if boundaries:
            path.insert(0, SDK / "_hook" / "boot")
            (tmp_path / "journal").write_text("")
            env |= {"PLAYHEAD_JOURNAL": str(tmp_path / "journal"), "PLAYHEAD_BOUNDARIES": "\n".join(boundaries)}
        env["PYTHONPATH"] = os.pathsep.join(map(str, path))
        result = subprocess.run(
            [sys.executable, *command], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
        )
        assert result.returncode == code, result.stderr
        return result

    return run
