"""Runs redirected.py in a network namespace of its own, so that its rules touch nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ENV = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "PLAYHEAD_TEST_NAMESPACE": "1"}
UNSHARE = ["unshare", "--map-root-user", "--net"]
PROBE = "table ip probe { chain out { type nat hook output priority -100; tcp dport 1 redirect to :2; }; }"


@pytest.mark.timeout(300)
def test_transparent_mode_in_a_network_namespace(tmp_path):
    if missing := [tool for tool in ("unshare", "ip", "nft") if not shutil.which(tool, path=ENV["PATH"])]:
        pytest.skip(f"transparent mode needs Linux with {' and '.join(missing)}")
    probe = subprocess.run([*UNSHARE, "nft", PROBE], env=ENV, capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"no REDIRECT rule can be set in a network namespace here: {probe.stderr.strip()}")

    tests = Path(__file__).with_name("redirected.py")
    pytest_there = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/t", tests]
    command = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *pytest_there]
    result = subprocess.run(command, env=ENV, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
