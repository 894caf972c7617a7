import json

import pytest

from playhead_proxy.insight.search import matches
from tests.unit.insight.runs import run_of, said
from tests.unit.match.pairs import streamed
from tests.unit.match.scene import call, chat, form

RUN = run_of(
    chat("Größe <M>", reply=streamed("Refund for order 88", "231 sent")),
    chat("Go", reply=said(None, ("c1", "mail", {"subject": 'the "café" bill'}))),
    call("https://api.test/find?q=blue%20whale"),
    form("note=two+words"),
    call(reply=json.dumps({"lines": "one\ntwo"}).encode()),
)


@pytest.mark.parametrize(
    ("text", "index"),
    [("GRÖßE <m>", 1), ("order 88231", 1), ('"café" bill', 2), ("blue whale", 3), ("two words", 4), ("one\ntwo", 5)],
)
def test_text_is_found_as_a_person_would_read_it(text, index):
    found = matches(RUN, text)
    assert (found.index, found.excerpt.changed.lower()) == (index, text.lower())


@pytest.mark.parametrize("text", ["order 88232", "88.31", "("])
def test_the_text_is_no_pattern(text):
    assert matches(RUN, text) is None
