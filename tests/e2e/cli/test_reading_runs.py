"""`show`, `ls`, `diff`, `--tolerate` and `--thread`, on runs of an agent that uses the real openai SDK."""

import json
import subprocess
import sys

import httpx
import openai

from tests.harness.agents import post, send
from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED


def trader(url, requests, system="You trade.", description="Sells shares.", model="stand-in"):
    client = openai.OpenAI()
    tools = [{"type": "function", "function": {"name": "sell", "description": description, "parameters": {}}}]
    for request in requests:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
        decided = client.chat.completions.create(model=model, messages=messages, tools=tools).choices[0].message
        call = decided.tool_calls[0]
        result = httpx.post(f"{url}/orders", content=call.function.arguments).text
        messages += [decided.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]
        chunks = client.chat.completions.create(model=model, messages=messages, tools=tools, stream=True)
        print("".join(chunk.choices[0].delta.content or "" for chunk in chunks))


def test_a_run_reads_as_what_the_model_was_told_what_it_decided_and_what_the_tool_did(playhead, provider, origin):
    origin.on("/orders", whole({"filled": True}), whole({"error": "halted"}, status=503))
    first = playhead.record(trader, origin.url, ["Sell $1,000"], options=["--name", "good", "--label", "desk=a"])
    playhead.record(trader, origin.url, ["Sell $1,000"], options=["--name", "bad"])

    run = playhead.show("good")
    decision, order, summary = run["steps"]
    shares = order["input"]["body"]["shares"]
    assert [step["kind"] for step in run["steps"]] == ["llm", "http", "llm"]
    assert decision["llm"]["tool_calls"][0]["arguments"] == {"symbol": "ACME", "shares": shares}
    assert (decision["llm"]["provider"], decision["llm"]["usage"]) == (
        "openai",
        {"input_tokens": 11, "output_tokens": 4},
    )
    assert summary["llm"]["text"] == first.lines[0]
    assert run["pins"]["models"] == [
        {"provider": "openai", "asked": "stand-in", "served": "stand-in", "fingerprint": None}
    ]

    shown = playhead.cli("show", "good").stdout
    assert f'calls     sell(symbol="ACME", shares={shares})' in shown
    assert (shown.count("Sell $1,000"), shown.count("You trade."), shown.count("11 → 4 tokens")) == (1, 1, 2)
    assert "✗ 503" in playhead.cli("show", "bad").stdout
    assert "Sell $1,000" in playhead.cli("show", "good", "3").stdout

    compared = playhead.cli("diff", "good", "bad", code=1).stdout.splitlines()
    assert compared[0].startswith("First difference: step 1, POST")
    assert compared[1:3] == ["  output tool_calls[0].arguments.shares", f"    - {shares}"]
    assert json.loads(playhead.cli("diff", "good", "good", "--json").stdout)["differ"] is False

    def listed(*filters):
        return [run["name"] for run in json.loads(playhead.cli("ls", "--json", *filters).stdout)]

    assert listed("--grep", first.lines[0]) == listed("--label", "desk=a") == ["good"]
    assert (listed("--since", "1h"), listed("--until", "1h"), listed("-n", "1")) == (["bad", "good"], [], ["bad"])
    assert "is not a time" in playhead.cli("ls", "--since", "soon", code=2).stderr


def test_tolerate_forgives_only_what_it_names_and_thread_narrows_to_one_conversation(playhead, provider, origin):
    recorded = playhead.record(trader, origin.url, ["first", "second"])
    edits = ("You trade with care.", "Sells whole shares.", "newer")

    missed = playhead.replay(trader, origin.url, ["first"], *edits, options=["--tolerate", "system"], code=DIVERGED)
    options = ["--tolerate", "system,tool-descriptions,model", "--thread", "2"]
    replayed = playhead.replay(trader, origin.url, ["second"], *edits, options=options)
    playhead.replay(trader, origin.url, ["first"], options=options, code=DIVERGED)

    assert "--tolerate tool-descriptions,model would accept this" in missed.stderr
    assert replayed.lines == recorded.lines[1:]
    assert "body.model: rule, stand-in → newer" in replayed.stderr
    assert [
        step["index"] for step in json.loads(playhead.cli("show", "last", "--thread", "2", "--json").stdout)["steps"]
    ] == [4, 5, 6]


def test_recorded_text_cannot_emit_an_escape_and_colour_obeys_the_environment(playhead, origin):
    nasty = "\x1b]0;title\x07\x1b[31m\x9b2J\u202e"
    origin.on("/a", whole(nasty), whole("other" + nasty))
    for _ in range(2):
        playhead.record(
            send, post(f"{origin.url}/a", content=nasty), options=["--name", nasty, "--label", f"k={nasty}"]
        )
    newer, older = (run["id"] for run in playhead.runs())

    commands = [["ls", "--grep", "title"], ["ls"], ["show", "last"], ["show", "last", "1"], ["diff", older, newer]]
    for words in commands:
        text = playhead.cli(*words, code=int(words[0] == "diff")).stdout
        assert "\\x1b]0;title" in text
        assert text.replace("\n", "").isprintable()
    assert "\x1b[1m" in playhead.cli("ls", env={"FORCE_COLOR": "1"}).stdout
    assert "\x1b" not in playhead.cli("ls", env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout


def test_a_shell_completes_run_names_and_a_closed_pipe_is_no_error(playhead):
    playhead.record(["true"], options=["--name", "refund-flow"])
    completion = {"_PLAYHEAD_COMPLETE": "bash_complete", "COMP_WORDS": "playhead show ref", "COMP_CWORD": "2"}
    assert playhead.cli(env=completion).lines == ["plain,refund-flow"]

    command = f"{sys.executable} -m playhead_proxy show last --json | true"
    assert subprocess.run(command, shell=True, env=playhead.env, capture_output=True).stderr == b""
