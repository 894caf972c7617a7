"""`--boundary`, as the start-up hook applies it."""

import pytest

TOOLS = '''
"""A docstring."""
from __future__ import annotations
import functools, sys

REGISTRY = {}

class Tool:
    def __init__(self, function):
        REGISTRY[function.__name__] = self.run = function

@Tool
def refund(amount):
    return amount

if True:
    def place_order(size):
        print("body ran")
        return size

TOOLS = [place_order]

class Base:
    def inherited(self): ...

class Broker(Base):
    @classmethod
    def quote(cls, symbol):
        return 1

print(TOOLS[0](3), REGISTRY["refund"](4), Broker.quote("X"), Broker().inherited())
'''
NAMES = ["place_order", "refund", "Broker.quote", "Broker.inherited"]


@pytest.fixture
def journal(tmp_path):
    def read():
        lines = [line.split("\t") for line in (tmp_path / "journal").read_text().splitlines()]
        return sorted(line for line in lines if line[0].endswith("boundary"))

    return read


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("agent", ["agent.py"]),
        ("__main__", ["./agent.py"]),
        ("agent", ["-m", "agent"]),
        ("__main__", ["-m", "agent"]),
        ("agent", ["-c", "import agent"]),
    ],
)
def test_functions_are_boundaries_before_their_module_first_uses_them(python, sidecar, journal, module, command):
    specs = [f"{module}:{name}=memory" for name in NAMES]
    assert python(TOOLS, command=command, boundaries=specs).stdout == "body ran\n3 4 1 None\n"
    assert [(step["name"], step["kind"]) for step in sidecar.steps] == [(name, "memory") for name in NAMES]
    assert journal() == sorted(["boundary", spec] for spec in specs)
    with sidecar.replaying():
        assert python(TOOLS, command=command, boundaries=specs, PLAYHEAD_MODE="replay").stdout == "3 4 1 None\n"


def test_a_script_sees_itself_as_it_would_without_the_hook(python):
    source = """
        import inspect, sys
        def tool(): ...
        print(sorted(globals()), __name__, __file__, __spec__, __package__, type(__loader__), sys.argv, sys.path[0])
        print(inspect.getsourcelines(tool), sys.modules["__main__"].tool is tool)
        raise KeyError("k")
    """
    plain, hooked = (python(source, command=["agent.py", "-x"], code=1, boundaries=b) for b in (None, ["agent:tool"]))
    assert hooked.stdout == plain.stdout
    assert hooked.stderr.splitlines()[-3:] == plain.stderr.splitlines()[-3:]


def test_a_rewritten_module_leaves_no_bytecode_for_other_runs(python, tmp_path):
    python(TOOLS, command=["-c", "import agent"], boundaries=["agent:refund"])
    assert list(tmp_path.rglob("*.pyc")) == []


def test_a_function_that_is_a_boundary_already_makes_one_step_as_declared(python, sidecar):
    source = """
        import functools, playhead
        @playhead.boundary(name="declared")
        @functools.cache
        def tool(): ...
        tool()
        tool.cache_clear()
    """
    python(source, boundaries=["agent:tool", "__main__:tool"])
    assert [step["name"] for step in sidecar.steps] == ["declared"]


def test_imported_names_and_the_standard_library_can_be_boundaries(python, sidecar):
    source = """
        from math import gcd
        import shlex
        print(gcd(4, 6), shlex.quote("a b"))
    """
    assert python(source, boundaries=["agent:gcd", "shlex:quote"]).stdout == "2 'a b'\n"
    assert [step["name"] for step in sidecar.steps] == ["gcd", "quote"]


def test_a_spawned_child_has_the_scripts_boundaries_too(python, sidecar):
    source = """
        import multiprocessing
        def tool(number): ...
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(tool, [1])
    """
    python(source, boundaries=["__main__:tool"])
    assert [step["arguments"] for step in sidecar.steps] == [{"number": 1}]


@pytest.mark.parametrize("command", [["agent.py"], ["-c", "import agent"]])
def test_a_name_that_the_module_lacks_is_reported_and_stops_a_replay(python, journal, command):
    result = python("", command=command, boundaries=["agent:gone"], PLAYHEAD_MODE="replay", code=125)
    assert journal() == [["no-boundary", "agent:gone", "agent has no gone"]]
    assert "add --no-boundary agent:gone" in result.stderr


def test_a_replay_stops_before_a_body_that_cannot_be_made_a_boundary(python):
    source = """
        class Order:
            def __init__(self):
                print("body ran")
        Order()
    """
    assert python(source, boundaries=["agent:Order"]).stdout == "body ran\n"
    result = python(source, boundaries=["agent:Order"], code=125, PLAYHEAD_MODE="replay")
    assert result.stdout == "" and "not a class" in result.stderr
