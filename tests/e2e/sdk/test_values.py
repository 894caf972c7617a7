"""What only a new interpreter shows of values: the main module's classes, hash seeds and imports."""

import json
import os
import subprocess
import sys

import pytest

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


def test_a_sets_order_does_not_depend_on_the_hash_seed():
    code = "from playhead._values import encode; print(encode({*'abcdefgh', frozenset('xyz'), None}))"
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(printed) == 1


def test_importing_the_codec_loads_no_heavy_module():
    code = "import sys; old = set(sys.modules); import playhead._values; print(*set(sys.modules) - old)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"decimal", "dataclasses", "uuid", "pathlib", "inspect", "datetime", "fractions"} & set(imported)
