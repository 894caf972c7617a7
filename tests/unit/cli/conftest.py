import gc
import sys
from types import SimpleNamespace

import pytest

from playhead_proxy.cli import main


@pytest.fixture
def playhead(tmp_path, monkeypatch, capsys):
    """The command inside this process, for what starts no agent. `cli` works like that of the harness."""
    cwd, store = tmp_path / "cwd", tmp_path / "store"
    (cwd / ".git").mkdir(parents=True)
    monkeypatch.chdir(cwd)
    monkeypatch.setenv("PLAYHEAD_STORE", str(store))

    def cli(*words, code=0, env=None):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["playhead", *words])
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            main()
        gc.unfreeze()
        stdout, stderr = capsys.readouterr()
        assert (ended.value.code or 0) == code, stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return SimpleNamespace(cli=cli, cwd=cwd, store=store)
