import base64
import hashlib
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from playhead_proxy.cli.evaluate import print_summary
from playhead_proxy.evals.reports.as_html import page
from playhead_proxy.evals.reports.as_json import document
from playhead_proxy.evals.reports.as_junit import junit
from playhead_proxy.evals.results import Labelled
from playhead_proxy.evals.statistics import wilson
from playhead_proxy.evals.summary import summarize
from tests.unit.evals.evaluations import passing, series, summary_of

ODD = "</title></svg>\"'><script>x</script>]]>&\x00\x1b[2J\ud800\uffff\u202e\n"
COMPARED = summary_of(series("PPP" + "F" * 15 + "LE"), passing(19, 20, variant="a clearer system prompt, second try"))
SUMMARIES = {
    "compared": COMPARED,
    "passing": summary_of(series("P")),
    "failing": summary_of(series("PF")),
    "ungraded": summary_of(series("EE"), series("LL", variant="new")),
    "unstarted": summary_of(series("", planned=2), series("", variant="new", planned=2), stopped="interrupted"),
    "empty": summary_of(),
    "worse overall": summary_of(*(s for case in "abcde" for s in (passing(9, 10, case), passing(6, 10, case, "new")))),
}


def odd_everywhere():
    def odd(given):
        trials = (
            replace(each, run=ODD, reasons=(ODD,), trajectory=(ODD, ODD + each.result), votes={ODD: (True, None)})
            for each in given.trials
        )
        return replace(given, trials=tuple(trials))

    labelled = (Labelled(ODD, ODD, False, (True,)),)
    both = odd(series("PF", ODD)), odd(series("PF", ODD, ODD))
    summary = summary_of(*both, judge_model=ODD, labelled=labelled, stopped=ODD, warnings=(ODD,))
    return summarize(replace(summary.evaluation, suite=ODD))


def test_the_report_has_an_entry_for_each_series():
    report = json.loads(json.dumps(document(COMPARED)))
    baseline, variant = report["cases"]
    counts = {"trials": 20, "passed": 3, "failed": 15, "left": 1, "errors": 1, "graded": 18, "pass_rate": 3 / 18}
    assert baseline.items() >= {"name": "dollars", "variant": "baseline", "comparison": None, **counts}.items()
    assert baseline["interval"] == list(wilson(3, 18))
    last = {"run": f"{20:016x}", "result": "error", "reasons": ["the provider answered 503"]}
    assert baseline["results"][-1].items() >= last.items()
    assert variant["comparison"].items() >= {"verdict": "better", "test": "Fisher's exact test", "alpha": 0.05}.items()
    assert (report["ok"], report["variants"][0]["verdict"]) == (True, "better")


@pytest.mark.parametrize("summary", SUMMARIES.values(), ids=SUMMARIES)
def test_every_output_agrees_on_whether_it_is_ok(summary, capsys):
    assert json.loads(json.dumps(document(summary), allow_nan=False))["ok"] == summary.ok
    suite = ElementTree.fromstring(junit(summary))[0]
    assert (suite.get("failures") == suite.get("errors") == "0") == summary.ok
    assert (b": ok</title>" in page(summary)) == summary.ok
    print_summary(summary)
    assert ("OK" if summary.ok else "NOT OK") in capsys.readouterr().out.splitlines()


def test_every_output_states_the_test_its_level_and_p(capsys):
    print_summary(COMPARED)
    for text in capsys.readouterr().out, junit(COMPARED).decode(), page(COMPARED).decode():
        assert re.search(r"Fisher.{1,6}s\sexact", text) and "level 0.05" in text and re.search(r"p \S+ 0.0001", text)


def test_the_table_fits_80_columns_and_names_a_run_to_look_at(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_summary(COMPARED)
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 80
    assert re.search(r"15× failed: tool_calls.*\n +playhead show 0+4\n", out)


def test_recorded_text_stays_text(capsys):
    summary = odd_everywhere()
    assert "<script>x</script>]]>&\\x00" in ElementTree.fromstring(junit(summary)).find(".//failure").text
    print_summary(summary)
    assert not re.search("[\x00\x1b\u202e]", capsys.readouterr().out)
    parser, tags = HTMLParser(), {}
    parser.handle_starttag = lambda name, attributes: tags.setdefault(name, set()).update(dict(attributes))
    parser.feed(page(summary).decode())
    assert "svg" in tags and "script" not in tags
    assert not {"src", "href", "style"} & set().union(*tags.values())


def test_the_pages_policy_admits_its_own_style_and_nothing_else():
    text = page(COMPARED).decode()
    style = re.search("<style>(.*)</style>", text, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}';" in text
