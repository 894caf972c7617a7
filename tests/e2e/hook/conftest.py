import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from playhead_proxy.server.address import Address
from playhead_proxy.session.agent_env import AgentEnv, prepared
from tests.harness.script import source_of


class Hooked:
    """Runs programs on a stage, as the launcher would, but with no proxy behind it."""

    def __init__(self, stage: AgentEnv, folder: Path, proxy_port: int) -> None:
        self.stage, self.folder = stage, folder
        self.env = stage.environment(*[Address("127.0.0.1", proxy_port)] * 2)

    def run(self, *command: str, **env: str) -> list[str]:
        result = subprocess.run(command, env=self.env | env, cwd=self.folder, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    def python(self, agent, *arguments: object, using: str = sys.executable, **env: str) -> list[str]:
        (self.folder / "agent.py").write_text(source_of(agent, *arguments))
        return self.run(using, "agent.py", **env)

    def node(self, source: str, *arguments: object, **env: str) -> list[str]:
        if not shutil.which("node"):
            pytest.skip("needs Node")
        (self.folder / "agent.mjs").write_text(source)
        return self.run("node", "agent.mjs", *map(str, arguments), **env)

    def journal(self, kind: str) -> list[str]:
        lines = [line.split("\t") for line in self.stage.journal.path.read_text().splitlines()]
        return [fields[1] for fields in lines if fields[0] == kind]


@pytest.fixture
def make_hooked(tmp_path, closed_port):
    with ExitStack() as stack:
        yield lambda: Hooked(stack.enter_context(prepared(None)), tmp_path, closed_port)


@pytest.fixture
def hooked(make_hooked):
    return make_hooked()


@pytest.fixture
def interpreter(request):
    """The Python of the version that the test is parametrized with, from PATH or pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in [*pyenv.glob(f"versions/{request.param}.*/bin/python"), shutil.which(f"python{request.param}")]:
        if path and subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return str(path)
    return pytest.skip(f"needs Python {request.param}")
