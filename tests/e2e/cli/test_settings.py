import subprocess
import sys

import pytest

LOADS_MSGSPEC = """
import sys
from pathlib import Path
from playhead_proxy.config import settings
settings.find(Path.cwd())
print("msgspec" in sys.modules)
"""


@pytest.mark.parametrize("has_file", [False, True])
def test_the_validator_is_imported_only_when_there_is_a_file(tmp_path, has_file):
    (tmp_path / ".git").mkdir()
    if has_file:
        (tmp_path / "playhead.toml").write_text("exact = true")
    assert subprocess.check_output([sys.executable, "-c", LOADS_MSGSPEC], cwd=tmp_path, text=True) == f"{has_file}\n"
