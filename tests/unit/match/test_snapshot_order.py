from playhead_proxy.match.rules import Rules
from playhead_proxy.model import Call, Kind, Step


def is_ordered(kind, **arguments):
    return Rules().orders(Step(id="1", kind=kind, name="plan", started=0.0, input=Call(arguments), mutates=True))


def test_a_snapshot_keeps_its_order_unless_its_position_is_part_of_its_input():
    assert is_ordered(Kind.STATE, value=1)
    assert not is_ordered(Kind.STATE, value=1, position=3)


def test_a_tool_with_a_parameter_called_position_keeps_its_order():
    assert is_ordered(Kind.TOOL, position=3)
