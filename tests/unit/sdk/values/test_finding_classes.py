import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from playhead._values import Undecodable, decode, encode

AGENT = """
import json, sys
from dataclasses import dataclass
from playhead._values import decode, encode

@dataclass(frozen=True, slots=True)
class Doc:
    text: str

def replay():
    print(decode(json.loads(sys.argv[1])) == Doc("a"))

if __name__ == "__main__":
    replay() if sys.argv[1:] else print(json.dumps(encode(Doc("a"))))
"""
RECORDED = '{"$type": "agent:Doc", "text": "a"}'


@pytest.fixture
def python(tmp_path):
    (tmp_path / "pkg").mkdir()
    for name in ("agent.py", "agent_fixed.py", "pkg/agent.py"):
        (tmp_path / name).write_text(AGENT)
    return lambda *arguments: subprocess.run([sys.executable, *arguments], cwd=tmp_path, text=True, capture_output=True)


def test_a_class_in_main_is_written_under_its_scripts_stem_or_module_name(python):
    assert python("agent.py").stdout.strip() == RECORDED
    assert json.loads(python("-m", "pkg.agent").stdout)["$type"] == "pkg.agent:Doc"


@pytest.mark.parametrize(
    "start",
    [
        ["agent.py"],
        ["agent_fixed.py"],
        ["-c", "import agent; agent.replay()"],
        ["-c", "import pkg.agent as a; a.replay()"],
    ],
)
def test_it_is_found_however_the_agent_is_started(python, start):
    assert python(*start, RECORDED).stdout == "True\n"


def test_two_classes_that_could_be_meant_are_both_named(python):
    complaint = python("-c", "import pkg.agent, agent_fixed; agent_fixed.replay()", RECORDED).stderr
    assert "ambiguous: agent_fixed:Doc, pkg.agent:Doc" in complaint


@pytest.mark.parametrize("slots", [False, True])
def test_a_class_in_a_function_is_found_on_each_call(slots):
    def call():
        @dataclass(frozen=True, slots=slots)
        class Local:
            number: int

        assert decode(encode(Local(1))) == Local(1)

    call()
    call()


def test_a_class_that_is_not_imported_is_named():
    with pytest.raises(Undecodable, match="shop:Basket: no such class is imported"):
        decode({"$type": "shop:Basket"})
