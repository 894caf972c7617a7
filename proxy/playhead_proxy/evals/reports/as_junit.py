"""JUnit XML. A test is a series and not a trial, so that CI shows red exactly when the evaluation is not ok."""

from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from playhead_proxy.evals.summary import SeriesSummary, Summary, percent, span, spending
from playhead_proxy.text import clip, printable

_MOST_REASONS = 20
# All that XML forbids and `printable` lets through.
_NONCHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


def junit(summary: Summary) -> bytes:
    evaluation = summary.evaluation
    root = Element("testsuites", name="playhead eval")
    started = datetime.fromtimestamp(evaluation.started, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    suite = _add(root, "testsuite", name=evaluation.suite, timestamp=started, skipped="0")

    def add_test(name: str, seconds: float, lines: list[str], problems: list[str], kind: str = "failure") -> None:
        test = _add(suite, "testcase", classname=evaluation.suite, name=name, time=f"{seconds:.3f}")
        if problems:
            _add(test, kind, *lines, message="; ".join(problems))
        _add(test, "system-out", *lines)

    for tally in summary.tallies:
        seconds = sum(trial.seconds for trial in tally.series.trials)
        kind = "error" if tally.shortfalls else "failure"
        add_test(tally.title, seconds, _account(summary, tally), summary.problems(tally), kind)
    for each in summary.across_cases:
        add_test(each.title, 0, [each.finding], [each.finding] if each.is_worse else [])
    if not summary.tallies:
        add_test("suite", 0, [], summary.reasons, "error")

    judging = [f"judge, {rubric.name}: {finding}" for rubric in summary.rubrics for finding in rubric.findings]
    _add(suite, "system-out", *summary.notes, *judging, summary.method, spending(evaluation.spent))
    for name, tag in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        root.attrib[name] = suite.attrib[name] = str(len(suite.findall(tag)))
    root.attrib["time"] = suite.attrib["time"] = f"{evaluation.seconds:.3f}"
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _account(summary: Summary, tally: SeriesSummary) -> list[str]:
    k, comparison = summary.evaluation.k, summary.comparison(tally)
    return [
        f"{tally.passed} passed, {tally.failed} failed, {tally.left} left the recording, {tally.errors} met an error",
        f"pass rate {percent(tally.rate)}, 95% interval {span(tally.interval)}, "
        f"pass@{k} {percent(tally.pass_at(k))}, pass^{k} {percent(tally.pass_all(k))}",
        comparison.finding if comparison else "",
        *(
            f"{reason.trials}× {reason.result}: {clip(reason.text, 1000)} (playhead show {reason.run})"
            for reason in tally.reasons[:_MOST_REASONS]
        ),
    ]


def _add(parent: Element, tag: str, *lines: str, **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: _allowed(value) for name, value in attributes.items()})
    element.text = "\n".join(_allowed(line) for line in lines if line)
    return element


def _allowed(text: str) -> str:
    return printable(text).translate(_NONCHARACTERS)
