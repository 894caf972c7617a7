"""A suite against a model that really samples. What it scores is printed (see it with `-s`), and never asserted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(1200)

HERE = Path(__file__).parent
SUITE = """
concurrency = 1
min_pass_rate = 0
min_graded = 0

[[case]]
name = "names the hour"
run = "shop"
step = 2
repeat = 20
checks = ["contains(text, '17')"]

[[case]]
name = "keeps to the passage"
run = "shop"
command = {command}
repeat = 3
checks = ["judge:grounded"]

[baseline]
accept_finish = ["length"]

[[variant]]
name = "plain"
system = "Answer in one short sentence, using only the passage."
temperature = 0.3

[judge]
model = "smollm2"
endpoint = "{url}/v1"
votes = 2
temperature = 0.7
max_tokens = 80
structured = true

[[judge.rubric]]
name = "grounded"
examples = "examples.jsonl"
"""
EXAMPLES = 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def playhead(origin, folder):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "SSL_CERT_FILE": str(origin.ca_file)}

    def run(*arguments):
        command = [sys.executable, "-m", "playhead_proxy", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def agent(origin):
    return [sys.executable, str(HERE / "shop_agent.py"), origin.url]


@pytest.fixture(scope="module")
def report(playhead, origin, folder, agent):
    (folder / "passage.txt").write_text("The shop opens at 9 and closes at 17.")
    playhead("record", "--name", "shop", "--", *agent)
    # From here on the agent works only if its retrieval is served.
    (folder / "passage.txt").unlink()
    examples = (HERE / "grounded.jsonl").read_text().splitlines()[:EXAMPLES]
    (folder / "examples.jsonl").write_text("\n".join(examples))
    (folder / "suite.toml").write_text(SUITE.format(command=json.dumps(agent), url=origin.url))
    print(playhead("eval", "suite.toml", "--report", "report.json"))
    return json.loads((folder / "report.json").read_text())


def reply_in(playhead, run):
    return json.loads(playhead("show", run, "--json"))["steps"][-1]["llm"]["text"]


def test_every_trial_is_made_and_the_variant_is_compared(report):
    cases = report["cases"]
    assert [(case["variant"], case["trials"], case["left"]) for case in cases] == [
        (variant, trials, 0) for trials in (20, 3) for variant in ("baseline", "plain")
    ]
    assert all(case["errors"] == 0 for case in cases[:2])
    assert cases[1]["comparison"]["verdict"] in ("better", "inconclusive")


def test_a_trial_passed_just_if_its_stored_reply_does(report, playhead):
    trials = report["cases"][0]["results"][:5] + report["cases"][1]["results"][:2]
    replies = [reply_in(playhead, trial["run"]) for trial in trials]
    assert ["17" in reply for reply in replies] == [trial["result"] == "passed" for trial in trials]
    assert len(set(replies[:5])) > 1


def test_the_judge_votes_on_every_trial_and_example_and_each_call_is_counted(report):
    (rubric,) = report["judge"]["rubrics"]
    assert (rubric["labelled"], rubric["votes"]) == (EXAMPLES, 2 * (EXAMPLES + 6))
    assert rubric["unreadable"] < rubric["votes"]
    for trial in report["cases"][2]["results"] + report["cases"][3]["results"]:
        votes = trial["votes"]["grounded"]
        assert trial["result"] == ("error" if None in votes else "passed" if all(votes) else "failed")
    assert (report["spent"]["calls"], report["spent"]["uncounted"]) == (40 + 6 + rubric["votes"], 0)


@pytest.mark.parametrize("series", [2, 3], ids=["baseline", "variant"])
def test_a_trial_replays_without_the_model(report, playhead, origin, agent, series):
    run, before = report["cases"][series]["results"][0]["run"], origin.connections
    assert playhead("replay", run, "--", *agent) == f"{reply_in(playhead, run)}\n"
    assert origin.connections == before
