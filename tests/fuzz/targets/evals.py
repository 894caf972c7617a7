"""The suite file, a judge's reply, and the prompt that blame divides."""

import json
from contextlib import suppress
from random import Random
from types import ModuleType
from unittest import mock

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals import checks, suite
from playhead_proxy.evals.blame import passages, spans
from playhead_proxy.evals.blame.spans import BodySpan
from playhead_proxy.evals.judge import verdict
from playhead_proxy.evals.judge.prompt import Material
from tests.fuzz.target import as_text, saved, target

_SUITES = [
    """repeat = 30
alpha = 0.1
[[case]]
name = "a"
run = "incident.playhead"
step = 1
checks = ["tool_calls[0].arguments.qty < `100`", "judge:polite"]
min_pass_rate = 0.9
[judge]
model = "m"
endpoint = "https://llm.test/v1"
api_key_env = "KEY"
temperature = 0.5
[[judge.rubric]]
name = "polite"
text = "Is it?"
examples = "suite.toml"
""".replace('examples = "suite.toml"\n', ending)
    for ending in ("", 'examples = "suite.toml"\n', 'example = [{ context = "a", output = "b", verdict = "pass" }]\n')
] + [
    """[[case]]
name = "b"
run = "last"
command = "python 'agent.py'"
cwd = "."
live = ["kind:llm"]
until = "search#2"
inbound = "http://127.0.0.1:8000"
files = ["*.py"]
stub = { place_order = "suite.toml" }
checks = ["length(steps) > `1`"]
""".replace('stub = { place_order = "suite.toml" }\n', stub)
    + """[baseline]
system_file = "suite.toml"
[[variant]]
name = "v"
stop = ["x"]
seed = 1
body = { effort = "low" }
unset = ["top_k"]
"""
    for stub in ("", 'stub = { place_order = "suite.toml" }\n')
]


@target(_SUITES, rounds=200)
def eval_suites(data):
    # A check may name any module, and a fuzzer must not import whatever it happens to spell.
    nothing = mock.patch.object(checks, "_imported", lambda name, folder: ModuleType("empty"))
    with nothing, saved(data, "suite.toml") as file, suppress(PlayheadError):
        assert suite.load(file).variants


@target(
    [
        '{"reason": "It is\\u0020so.", "verdict": "pass"}',
        '<think>fail?</think>\n```json\n{"explanation": ["a"], "verdict": "fail"}\n```',
        "It cites the passage.\n**Final verdict:** pass.",
        "PASS",
    ]
)
def judge_verdicts(data):
    reply = as_text(data)
    vote = verdict.read_vote(reply, Material("a question", "an answer"))
    assert vote.passed is not None or vote.reason
    # A judge that only repeats what it was shown has passed nothing.
    assert verdict.read_vote(reply, Material("", reply)).passed is not True


@target(
    [
        "Context:\n[1] Fees are low.\n[2] Fees are high. [3] Or not.\n\n## Question:\nWhich? 😀",
        '<documents>\n<doc id="1">One.</doc>\n<doc id="2">Two é.</doc>\n</documents>\n<query>Why?</query>',
        "Found [Document(text='a b'), Document(text='c d')] and\n- one\n- two\n```json\n",
        json.dumps({"hits": [{"text": "One.\n\nTwo."}, {"text": json.dumps(["a b", {"c": "d\n\ne"}])}], "n": 2}),
    ]
)
def blame_passages(data):
    """Whatever is taken out of a prompt, the request is still JSON and says nothing new."""
    body = json.dumps(text := as_text(data), ensure_ascii=len(data) % 2 == 0)
    if not (node := passages.data(BodySpan.whole(body))):
        return
    pieces = list(node.pieces())
    assert json.loads(spans.rendered(node, body, ()).join((body[: node.start], body[node.end :]))) == text
    for removed in (pieces, Random(data).sample(pieces, len(pieces) // 2)):
        left = body[: node.start] + spans.rendered(node, body, removed) + body[node.end :]
        assert isinstance(json.loads(left), str)
