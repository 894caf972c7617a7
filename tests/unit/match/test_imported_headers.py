"""Another recorder may have left headers out of its file. Those that it evidently kept count."""

import pytest

from playhead_proxy.engine.steps import http_step
from playhead_proxy.match.cursor import Cursor
from playhead_proxy.match.evidence import RunContext
from playhead_proxy.match.rules import Rules
from playhead_proxy.redact import Redactor
from tests.unit.match.scene import call

AGENT = {"User-Agent": "sdk/1"}


@pytest.mark.parametrize(
    ("in_file", "sent", "answer"),
    [
        ([AGENT], {"Accept": "*/*", "OpenAI-Project": "a"}, 0),
        ([{}], {"Range": "bytes=0-9"}, 0),
        ([{"Accept": "text/csv"}, {}], {"Accept": "*/*"}, 1),
        ([{}, {"X-Tenant": "a"}], {"X-Tenant": "a"}, 1),
        ([{}, {"X-Tenant": "a"}], {"X-Tenant": "b"}, None),
        ([AGENT], {"Range": "bytes=0-9"}, None),
    ],
)
def test_a_header_counts_if_the_recorder_would_have_kept_it(in_file, sent, answer):
    *steps, asked = (http_step(call(headers=each).request, 0, Redactor({})) for each in (*in_file, sent))

    match = Cursor(steps, RunContext(0), RunContext(0), Rules(), lacks_headers=True).find(asked)

    assert (match and match.candidate.position) == answer
