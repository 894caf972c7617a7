"""Real recorded traffic, in the folder that PLAYHEAD_CORPUS names, against its manifest and its own bytes."""

import csv
import os
import re
from pathlib import Path

import pytest

from playhead_proxy.formats.reading import read
from playhead_proxy.model import Kind
from playhead_proxy.wire.decoding import decode, kind_of
from playhead_proxy.wire.llm import McpCall, ModelCall

CORPUS = os.environ.get("PLAYHEAD_CORPUS")
NOT_MODEL_CALLS = {"other", "a2a-jsonrpc", "token-exchange", "mcp", "anthropic-other", "openai-other"}


def manifest():
    if not CORPUS:
        return [pytest.param({}, marks=pytest.mark.skip(reason="PLAYHEAD_CORPUS is not set"))]
    rows = csv.DictReader(Path(CORPUS, "MANIFEST.tsv").read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in rows if "grpc" not in row["wire_format"]]


@pytest.mark.parametrize("row", manifest())
def test_every_model_call_decodes_as_the_manifest_describes_it(row):
    steps = [(step, decode(step)) for step in read(Path(CORPUS, row["file"])).steps]
    calls = [(step, call) for step, call in steps if isinstance(call, ModelCall)]
    formats, tools = set(row["wire_format"].split(",")), row["tool_calls"].split(",")
    assert bool(calls) == bool(formats - NOT_MODEL_CALLS)
    if formats.isdisjoint(NOT_MODEL_CALLS):
        assert len(calls) == int(row["interactions"])
        assert any(call.answer.is_streamed for _, call in calls) == (row["streaming"] != "no")
    assert any(isinstance(call, McpCall) and call.tool and call.text for _, call in steps) == ("mcp" in formats)

    most_at_once = max((len(call.answer.tool_calls) for _, call in calls), default=0)
    assert (most_at_once > 0) == ("call" in tools)
    assert most_at_once > 1 or "parallel" not in tools  # The manifest does not mark every parallel call.
    assert any(turn.tool_results for _, call in calls for turn in call.prompt.messages) == ("multi-turn" in tools)
    for step, call in calls:
        check(step, call)


def check(step, call):
    response, answer = step.outcome.result, call.answer
    assert kind_of(step.input) is Kind.LLM
    assert call.prompt.model
    assert bool(call.prompt.messages) == bool(step.input.body)
    assert bool(answer.error) == (response.status >= 400)
    if not answer.error:
        assert answer.text or answer.tool_calls or answer.attachments
        assert answer.finish_reason or call.dialect == "embeddings"
    for asked in answer.tool_calls:
        assert asked.name in {tool.name for tool in call.prompt.tools}
        assert isinstance(asked.arguments, dict)
        assert asked.id.encode() in response.body
    if counted := re.findall(rb'"(?:prompt_tokens|promptTokenCount|prompt_eval_count)": ?(\d+)', response.body):
        assert answer.usage.input_tokens == int(counted[-1])
