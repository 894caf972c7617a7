"""`playhead export --pytest`."""

import ast
import sys


def test_the_written_test_survives_a_prompt_edit_and_notices_a_change_in_its_function(project):
    project.playhead.record([sys.executable, "agent.py"])
    project.write("decoy.py", "raise SystemExit('imported')\ndef place_order(): ...\n")
    export = "export", "last", "-o", "tests/big-order.playhead", "--pytest"
    assert "act#1, place_order#1" in project.playhead.cli(*export, "--step", "nope", code=2).stderr
    assert not (project.root / "tests").exists()
    project.playhead.cli(*export)

    project.edit("agent.py", "Sell $1000 of ACME.", "Quite another prompt.")
    assert "1 passed" in project.offline().stdout
    project.edit("agent.py", "10**9", "-1")
    assert "'blocked'" in project.offline(code=1).stdout

    project.write("tests/test_big_order.py", "# Mine.\n")
    assert "exists" in project.playhead.cli(*export, code=2).stderr
    assert (project.root / "tests/test_big_order.py").read_text() == "# Mine.\n"


def test_a_run_of_requests_alone_gets_a_test_that_holds_its_command_as_data(project):
    project.write("plain.py", "import os, urllib.request\nurllib.request.urlopen(os.environ['BROKER'] + '/orders')\n")
    word = "\"]\nraise SystemExit('''{0}\\"
    project.playhead.record([sys.executable, "plain.py", word])
    project.playhead.cli("export", "last", "-o", "tests/plain.playhead", "--pytest")

    tree = ast.parse((project.root / "tests/test_plain.py").read_text())
    assert word in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert "1 passed" in project.offline().stdout
