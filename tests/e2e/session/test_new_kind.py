"""A new kind of step takes one line. The test adds that line to a copy of the SDK."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from tests.harness.playhead import DIVERGED


def asks_a_database(statement):
    import playhead

    @playhead.boundary(kind="query")
    def execute(statement):
        print("ran")
        return 7

    print(execute(statement))


def test_one_member_gives_a_kind_that_is_recorded_replayed_and_selected(playhead, tmp_path):
    copy = shutil.copytree(Path(find_spec("playhead").origin).parent, tmp_path / "changed/playhead")
    kinds = copy / "_kinds.py"
    kinds.write_text(kinds.read_text().replace('    TOOL = "tool"\n', '    TOOL = "tool"\n    QUERY = "query"\n'))
    playhead.env["PYTHONPATH"] = str(copy.parent)

    assert playhead.record(asks_a_database, "select 7").lines == ["ran", "7"]
    [step] = playhead.steps()
    assert step["kind"] == "query"
    assert playhead.replay(asks_a_database, "select 7").lines == ["7"]
    playhead.replay(asks_a_database, "select 8", code=DIVERGED)
    assert playhead.replay(asks_a_database, "select 7", options=["--live", "execute"]).lines == ["ran", "7"]
