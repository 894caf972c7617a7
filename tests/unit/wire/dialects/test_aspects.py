import json
from copy import deepcopy

import pytest

from playhead_proxy.wire.aspects import ASPECTS, set_aside
from tests.unit.wire.dialects.exchanges import encoded
from tests.unit.wire.dialects.samples import SAMPLES

EDITS = {
    "system": [("Be brief.", "Be kind.")],
    "tool-descriptions": [("The forecast", "The sky"), ("Where", "A town")],
    "model": [('"m"', '"n"'), ("/m/", "/n/"), ("/m:", "/n:")],
}


def tree(sample, edits=()):
    text = encoded({"path": sample.url.partition("?")[0], "body": sample.body}).decode()
    for old, new in edits:
        text = text.replace(old, new)
    return json.loads(text)


@pytest.mark.parametrize("aspect", ASPECTS)
@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_an_aspect_hides_its_own_change_and_no_other(sample, aspect):
    before, after = tree(sample), tree(sample, EDITS[aspect])
    others = [other for other in ASPECTS if other != aspect]
    assert set_aside(before, others) == set_aside(after, others)
    assert before != after
    was, now = set_aside(before, [aspect]), set_aside(after, [aspect])
    assert before == after
    assert was.keys() == now.keys()
    assert all(was[path] != now[path] for path in was)


@pytest.mark.parametrize(
    "edit", [("Oslo?", "Rome?"), ("weather", "news"), ("Oslo", "Rome"), ("string", "number"), ("99", "9")]
)
@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_all_aspects_together_hide_nothing_else(sample, edit):
    before, after = tree(sample), tree(sample, [edit])
    assert set_aside(before, ASPECTS).keys() == set_aside(after, ASPECTS).keys()
    assert before != after


def test_only_the_system_messages_that_lead_are_set_aside():
    leading = [{"role": "system", "content": "a"}, {"role": "developer", "content": "b"}]
    rest = [{"role": "user", "content": "c"}, {"role": "system", "content": "d"}]
    given = {"body": {"messages": leading + rest}}
    assert set_aside(given, ["system"]) == {("body", "messages"): leading}
    assert given == {"body": {"messages": rest}}


def test_a_parameter_a_default_or_an_output_schema_keeps_its_description():
    parameter = {"type": "object", "default": {"description": "kept"}, "enum": [{"description": "kept"}]}
    schema = {"properties": {"description": parameter}, "$defs": {"description": {"anyOf": [{"type": "null"}]}}}
    expected = {"body": {"tools": [{"name": "f", "parameters": schema}], "response_format": {"description": "kept"}}}
    given = deepcopy(expected)
    described = given["body"]["tools"][0]["parameters"]
    described["properties"]["description"]["description"] = "one"
    described["$defs"]["description"]["anyOf"][0]["description"] = "two"
    assert sorted(set_aside(given, ["tool-descriptions"]).values()) == ["one", "two"]
    assert given == expected


def test_the_method_stays_in_a_path_that_loses_its_model():
    given = {"path": "/model/arn:aws:profile%2Fx/converse-stream", "body": "not JSON"}
    assert set_aside(given, ASPECTS) == {("path",): "arn:aws:profile%2Fx"}
    assert given == {"path": "/model/{model}/converse-stream", "body": "not JSON"}
