import json
import os
import re
import socket
import textwrap
import tomllib
from contextlib import suppress
from datetime import date, datetime

import httpx
import openai

from tests.harness.origin import whole
from tests.harness.playhead import DIVERGED

MODEL = "/v1/chat/completions"


def examine(playhead, agent, *arguments, code):
    return playhead.cli("doctor", "--", *playhead.command(agent, *arguments), code=code)


def offered(result):
    """The rules in the findings, as a file."""
    assert "[[" not in result.stderr
    return "".join(map(textwrap.dedent, re.findall(r"add to playhead\.toml:\n((?:    .*\n)+)", result.stdout)))


def test_a_sound_agent_is_cleared_after_a_warning_that_the_first_run_is_live(playhead, origin):
    def agent(url):
        os.write(2, b"agent started\n")
        httpx.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": [datetime.now().isoformat()]})

    origin.on(MODEL, whole("{}"))
    result = examine(playhead, agent, origin.url, code=0)

    assert result.stderr.index("the first run is live") < result.stderr.index("agent started")
    assert result.stderr.count("agent started") == 2
    assert "This agent replays faithfully." in result.stdout
    assert len(origin.requests) == 1


def test_each_obstacle_is_listed_with_its_remedy(playhead, origin, plain_origin):
    def agent(url, database):
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", database)).close()
        httpx.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": [], "worker": os.getpid()})
        httpx.get(f"{url}/prices", params={"day": date.today()})

    origin.on(MODEL, whole("{}"))
    result = examine(playhead, agent, origin.url, plain_origin.port, code=1)

    assert "2 obstacles" in result.stdout
    assert f"replay with --allow {plain_origin.address}" in result.stdout
    assert 'path = "body.worker"' in result.stdout
    assert "in query.day. From tomorrow it will miss.\n  Remedy: replay with --clock recorded" in result.stdout


def test_an_agent_that_made_no_call_is_not_cleared(playhead):
    assert "Nothing was recorded." in examine(playhead, ["true"], code=1).stdout


def test_an_agent_that_called_no_model_is_not_cleared(playhead, origin):
    result = examine(playhead, ["curl", "-s", f"{origin.url}/prices"], code=1)

    assert f"No model call was recorded. The run has only 1 other step: GET {origin.address}/prices." in result.stdout
    assert "faithfully" not in result.stdout + result.stderr


def test_an_agent_whose_model_never_answered_is_not_cleared(playhead, origin):
    origin.on(MODEL, whole("{}", status=401))
    agent = ["curl", "-s", "--json", '{"model": "m", "messages": []}', origin.url + MODEL]

    assert "Every model call failed" in examine(playhead, agent, code=1).stdout


def noisy(url):
    from pathlib import Path

    amount = Path("amount").read_text()
    messages = [{"role": "user", "content": f"Job {os.getpid()} sells {amount} shares."}]
    httpx.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": messages}).raise_for_status()
    httpx.post(f"{url}/orders", json={"ref": f"sell-{amount}-{os.getpid()}"}).raise_for_status()
    Path("amount").write_text("900" if Path("drifts").exists() else amount)


def test_the_offered_rules_cure_the_noise_and_hide_no_change_beside_it(playhead, origin):
    origin.on(MODEL, whole("{}"))
    (playhead.cwd / "amount").write_text("100")
    rules = offered(examine(playhead, noisy, origin.url, code=1))
    (playhead.cwd / "playhead.toml").write_text(rules)
    again = ["replay", "doctor", "--", *playhead.command(noisy, origin.url)]

    assert [(rule["step"].split("/")[-1], rule["pattern"]) for rule in tomllib.loads(rules)["volatile"]] == [
        ("completions", r"Job (\d+) sells"),
        ("orders", r"^sell-100-(\d+)$"),
    ]
    playhead.cli(*again, code=0)
    (playhead.cwd / "amount").write_text("900")
    playhead.cli(*again, code=DIVERGED)


def test_what_differs_only_from_the_recording_is_shown_as_a_real_change_with_no_rule(playhead, origin):
    origin.on(MODEL, whole("{}"))
    (playhead.cwd / "amount").write_text("100")
    (playhead.cwd / "drifts").touch()

    result = examine(playhead, noisy, origin.url, code=1)

    assert re.search(r"now: .*sells 900 shares.*\n(.*\n)*  Remedy: this is a real change", result.stdout)
    assert [rule["pattern"] for rule in tomllib.loads(offered(result))["volatile"]] == [
        r"Job (\d+) sells",
        r"^sell-900-(\d+)$",
    ]


def test_a_counter_in_a_writable_file_is_no_noise(playhead, origin):
    def agent(url):
        from pathlib import Path

        amount = int(Path("amount").read_text())
        Path("amount").write_text(str(amount + 100))
        httpx.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": [], "amount": amount})

    origin.on(MODEL, whole("{}"))
    (playhead.cwd / "amount").write_text("100")

    result = playhead.cli("doctor", "--write", "amount", "--", *playhead.command(agent, origin.url), code=1)

    assert "this is a real change" in result.stdout and not offered(result)


def sell(symbol, shares):
    return f"sold {shares} {symbol}"


def trader():
    tools = [{"type": "function", "function": {"name": "sell", "parameters": {}}}]
    reply = openai.OpenAI().chat.completions.create(
        model="m", messages=[{"role": "user", "content": "Go"}], tools=tools
    )
    print(sell(**json.loads(reply.choices[0].message.tool_calls[0].function.arguments)))


def test_a_tool_that_left_no_step_is_named_with_the_line_that_cures_it(playhead, provider):
    examined = examine(playhead, trader, code=0)
    cured = playhead.record(trader, options=["--boundary", "trader:sell"])

    assert "This agent replays faithfully, with 1 warning." in examined.stdout
    for said in (examined.stderr, examined.stdout):
        assert "asked for sell, and no step of that name was recorded, so it will run for real in replay" in said
        assert "record with --boundary trader:sell" in said
    assert "for real" not in cured.stderr
