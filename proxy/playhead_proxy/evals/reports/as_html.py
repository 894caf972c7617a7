"""One HTML file that needs nothing else, with plots in SVG whose colours come from page.css.

Only `tag` makes markup, so a string is always text. The page has no script, and its policy would let none run.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files
from itertools import groupby

from playhead_proxy.evals.results import Result
from playhead_proxy.evals.summary import (
    Comparison,
    SeriesSummary,
    Summary,
    Trajectory,
    p_value,
    percent,
    points,
    span,
    spending,
    threshold,
)
from playhead_proxy.text import clip, count, printable

type Content = str | Iterable[Content] | None

_QUARTERS = (0, 0.25, 0.5, 0.75, 1)
_LINE_HEIGHT = 13
_MOST_K = 10
_MOST_COLUMNS = 8
_MOST_BRANCHES = 40
_COLOURS = 5
_MOST_LISTED = 8
_MOST_STEPS = 12
_MOST_TRIALS = 200
_LONGEST_TEXT = 600


class Markup(str):
    """This string has been escaped already."""


def tag(selector: str, *children: Content, **attributes: str | float) -> Markup:
    """`selector` is a name and its classes, as in `td.number`. `aria_label` stands for `aria-label`."""
    name, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    spelled = "".join(
        f' {key.replace("_", "-")}="{_source(value if isinstance(value, str) else f"{round(value, 2):g}")}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{spelled}>{_source(children)}</{name}>")


def _each(selector: str, contents: Iterable[Content]) -> list[Markup]:
    return [tag(selector, each) for each in contents]


def _source(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return escape(printable(content))
    return "".join(map(_source, content or ()))


def page(summary: Summary) -> bytes:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    title = tag("title", f"{summary.evaluation.suite}: {'ok' if summary.ok else 'not ok'}")
    variants = dict.fromkeys(each.series.variant for each in summary.tallies)
    colours = {name: f"c{(at - 1) % _COLOURS + 1 if at else 0}" for at, name in enumerate(variants)}
    cases = (
        tag("section", tag("h2", name), (_series(summary, each, colours[each.series.variant]) for each in tallies))
        for name, tallies in groupby(summary.tallies, lambda each: each.series.case)
    )
    body = tag("body", _heading(summary), _rates(summary, colours), _variants(summary), _judge(summary), cases)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{title}<style>{style}</style></head>\n{body}</html>\n"
    ).encode()


def _heading(summary: Summary) -> Markup:
    evaluation = summary.evaluation
    facts = [
        datetime.fromtimestamp(evaluation.started, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        f"{count(sum(each.trials for each in summary.tallies), 'trial')} in {evaluation.seconds:,.1f} s",
        spending(evaluation.spent),
        evaluation.id,
    ]
    notices = {"failed": summary.reasons, "left": summary.notes}
    lists = (tag(f"ul.notice.{style}", _each("li", notes)) for style, notes in notices.items() if notes)
    return tag("header", tag("h1", evaluation.suite, _badge(ok=summary.ok)), tag("p.faint", " · ".join(facts)), lists)


def _rates(summary: Summary, colours: dict[str, str]) -> Content:
    k, sizes = summary.evaluation.k, Counter(each.series.case for each in summary.tallies)

    def rows() -> Iterator[Markup]:
        for at, tally in enumerate(summary.tallies):
            series, comparison = tally.series, summary.comparison(tally)
            is_first = not at or summary.tallies[at - 1].series.case != series.case
            yield tag(
                "tr" if is_first else "tr.more",
                tag("td.name", series.case, rowspan=sizes[series.case]) if is_first else None,
                tag("td", _variant(series.variant, colours[series.variant])),
                tag("td.plot", _rate_plot(tally, colours[series.variant])),
                _each("td.number", tally.figures(k)),
                _each("td", (_status(summary, tally), _verdict(comparison) if comparison else None)),
            )

    numbers = ("Passed", "Rate", "Interval", f"pass@{k}", f"pass^{k}", "Left", "Errors")
    heads = _each("th", ("Case", "Variant", _rate_axis())) + _each("th.number", numbers)
    heads += _each("th", ("", "Against baseline" if summary.comparisons else ""))
    legend = (
        "The dot is the pass rate, the bar its 95% Wilson interval, the tick the threshold. Trials that left the "
        f"recording or met an error are in no rate. pass@{k} is the chance that at least one of {k} tries passes, "
        f"pass^{k} that all do."
    )
    title = tag("h2", "Pass rates")
    return tag("section", title, _table(heads, rows()), tag("p.faint", legend)) if summary.tallies else None


def _variants(summary: Summary) -> Content:
    cells = {each.variant: (str(len(each.cases)), points(each.difference), _verdict(each)) for each in summary.overall}
    rows = (tag("tr", tag("td.name", variant), _each("td", own)) for variant, own in cells.items())
    heads = _each("th", ("Variant", "Cases", "Pass rate", "Against baseline"))
    title = tag("h2", "Variants, over all cases")
    return tag("section", title, _table(heads, rows), tag("p.faint", summary.method)) if summary.overall else None


def _judge(summary: Summary) -> Content:
    rows = []
    for rubric in summary.rubrics:
        wrong = {"False passes": rubric.false_passes, "False fails": rubric.false_fails, "No verdict": rubric.errors}
        named = (tag("div.faint", f"{kind}: {', '.join(names)}") for kind, names in wrong.items() if names)
        findings = tag("td.text", _each("div", rubric.findings), named)
        rows.append(tag("tr", tag("td.name", clip(rubric.name, 200)), findings))
    heads = [tag("th", "Rubric"), tag("th", summary.evaluation.judge_model)]
    return tag("section", tag("h2", "The judge"), _table(heads, rows)) if rows else None


def _series(summary: Summary, tally: SeriesSummary, colour: str) -> Markup:
    facts = f"{tally.passed} of {tally.graded} passed · {spending(tally.spent)}"
    reasons = (
        _row([tag(f"span.badge.{result}", f"{trials} {result}")], clip(text, _LONGEST_TEXT), f"playhead show {run}")
        for result, text, trials, run in tally.reasons[:_MOST_LISTED]
    )
    trials = []
    for trial in tally.series.trials[:_MOST_TRIALS]:
        why = _each("div", (clip(reason, _LONGEST_TEXT) for reason in trial.reasons))
        trials.append(_row([str(trial.number), tag(f"span.badge.{trial.result}", trial.result)], why, trial.run))
    listed = count(tally.trials, "trial") + (f" (the first {_MOST_TRIALS})" if tally.trials > _MOST_TRIALS else "")
    distinct = count(len(tally.trajectories), "trajectory", "trajectories")
    distinct += f", forking at step {tally.forks_at}" if tally.forks_at is not None else ""
    distinct += f" (the {_MOST_LISTED} commonest)" if len(tally.trajectories) > _MOST_LISTED else ""
    first, commonest = tally.series.first_step, tally.trajectories[:_MOST_LISTED]
    paths = (_row([_outcomes(each.results)], _steps(each, first), each.trials[0].run) for each in commonest)
    fork = tag("div", "Every trial took the same steps.", _steps(commonest[0], first)) if len(commonest) == 1 else None
    return tag(
        "article",
        tag("h3", _variant(tally.series.variant, colour), _status(summary, tally), tag("span.faint", facts)),
        tag("div.plots", _curves_plot(tally, colour), fork or _forks_plot(tally)),
        _table([], reasons) if tally.reasons else None,
        tag("details", tag("summary", distinct), _table([], paths)) if len(tally.trajectories) > 1 else None,
        tag("details", tag("summary", listed), _table([], trials)),
    )


def _row(labels: Iterable[Content], text: Content, run: str) -> Markup:
    return tag("tr", _each("td.tight", labels), tag("td.text", text), tag("td.tight", tag("code", run)))


def _steps(trajectory: Trajectory, first_step: int) -> Markup:
    """Lists the steps from just before the fork."""
    skipped = max(0, (trajectory.forks_at or 0) - first_step - 1)
    steps = [clip(step, _LONGEST_TEXT) for step in trajectory.steps[skipped:]]
    if trajectory.forks_at == first_step + len(trajectory.steps):
        steps.append("(ends here)")
    if len(steps) > _MOST_STEPS:
        steps[_MOST_STEPS - 1 :] = [f"({len(steps) - _MOST_STEPS + 1} more steps)"]
    start = first_step + skipped
    items = (tag("li.fork" if at == trajectory.forks_at else "li", step) for at, step in enumerate(steps, start))
    return tag("ol", items, start=start)


def _variant(name: str, colour: str) -> Markup:
    return tag("span", tag(f"span.dot.{colour}"), name)


def _status(summary: Summary, tally: SeriesSummary) -> Markup | None:
    ok = not summary.problems(tally)
    return _badge(ok=ok) if tally.gates or not ok else None


def _badge(*, ok: bool) -> Markup:
    return tag("span.badge.passed", "ok") if ok else tag("span.badge.failed", "not ok")


def _verdict(comparison: Comparison) -> Content:
    note = tag("div.faint", "too few trials") if comparison.too_small else None
    badge = tag(f"span.badge.{comparison.verdict}", comparison.verdict, title=comparison.finding)
    return badge, tag("span.faint", f" {p_value(comparison.p)}"), note


def _table(heads: Sequence[Markup], rows: Iterable[Markup]) -> Markup:
    return tag("div.table", tag("table", tag("thead", tag("tr", heads)) if heads else None, tag("tbody", rows)))


def _rate_axis() -> Markup:
    labels = (tag("text", percent(at), x=_across(at), y=12, text_anchor="middle") for at in (0, 0.5, 1))
    return tag("svg.rate", labels, height=16, aria_hidden="true")


def _rate_plot(tally: SeriesSummary, colour: str) -> Markup:
    """Draws the rate as a dot on its interval, with a tick at the threshold."""
    low, high = map(_across, tally.interval)
    marks = [tag("line.grid", x1=_across(at), x2=_across(at), y1=0, y2=28) for at in _QUARTERS]
    about = f"{percent(tally.rate)}, 95% interval {span(tally.interval)}"
    if tally.rate is not None:
        marks.append(tag("line.interval", x1=low, x2=high, y1=14, y2=14))
    if tally.gates:
        at = _across(tally.series.min_pass_rate)
        marks.append(tag("line.threshold", x1=at, x2=at, y1=2, y2=26))
        about += f", threshold {threshold(tally.series.min_pass_rate)}"
    if tally.rate is not None:
        marks.append(tag("circle", cx=_across(tally.rate), cy=14, r=5))
    return tag(f"svg.rate.{colour}", tag("title", about), marks, height=28, role="img")


def _across(share: float) -> str:
    return f"{8 + 84 * share:.2f}%"


def _curves_plot(tally: SeriesSummary, colour: str) -> Markup | None:
    """pass@k rises and pass^k falls; the gap between them is how much of the behaviour is luck."""
    ks = range(1, min(tally.graded, _MOST_K) + 1)
    if len(ks) < 2:
        return None
    xs = [38 + 208 * (k - 1) / (len(ks) - 1) for k in ks]

    def up(share: float | None) -> float:
        return 138 - 112 * (share or 0)

    marks = [tag("line.grid", x1=xs[0], x2=xs[-1], y1=up(at), y2=up(at)) for at in _QUARTERS]
    marks += [tag("text", percent(at), x=32, y=up(at) + 3, text_anchor="end") for at in (0, 0.5, 1)]
    marks += [tag("text", "k=1" if k == 1 else str(k), x=xs[k - 1], y=155, text_anchor="middle") for k in ks]
    for name, style, estimate, x in (("pass@", "any", tally.pass_at, 38), ("pass^", "all", tally.pass_all, 126)):
        line = [(xs[k - 1], up(estimate(k))) for k in ks]
        marks += [
            tag(f"polyline.{style}", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in line)),
            tag(f"polyline.{style}", points=f"{x},8 {x + 22},8"),
            tag("text", f"{name}k", x=x + 28, y=11),
        ]
        for k, (cx, cy) in zip(ks, line, strict=True):
            marks.append(tag("circle", tag("title", f"{name}{k} {percent(estimate(k))}"), cx=cx, cy=cy, r=2.5))
    return tag(f"svg.curves.{colour}", marks, viewBox="0 0 256 160", role="img", aria_label="pass@k and pass^k by k")


def _forks_plot(tally: SeriesSummary) -> Markup | None:
    """Draws a column for each step, split where trials differ. A block's height is its share of the trials."""
    if tally.forks_at is None:
        return None
    first = tally.series.first_step
    start = max(0, tally.forks_at - first - 1)
    shown = tally.trajectories[:_MOST_BRANCHES]
    columns = range(start, min(start + _MOST_COLUMNS, max(len(each.steps) for each in shown)))
    width, unit = 660 / len(columns), 140 / sum(len(each.trials) for each in tally.trajectories)

    def blocks(group: Sequence[Trajectory], at: int, y: float) -> Iterator[Markup]:
        branches: dict[tuple[str, ...], list[Trajectory]] = {}
        for each in group:
            branches.setdefault(each.steps[at : at + 1], []).append(each)
        for step, branch in branches.items():
            results = sum((each.results for each in branch), Counter[Result]())
            height = unit * results.total()
            if step and at in columns:
                yield _block(step[0], results, (at - start) * width, y, width - 3, height)
                yield from blocks(branch, at + 1, y)
            y += height

    heads = (tag("text", f"step {first + at}", x=(at - start) * width + 1, y=11) for at in columns)
    about = f"The trials fork at step {tally.forks_at}"
    return tag("svg.forks", heads, blocks(shown, start, 20), viewBox="0 0 660 160", role="img", aria_label=about)


def _block(step: str, results: Counter[Result], x: float, y: float, width: float, height: float) -> Markup:
    style = next(iter(results)) if len(results) == 1 else "mixed"
    across, down = int((width - 12) / 6.2), min(int(height // _LINE_HEIGHT), 4)
    label = clip(printable(f"{results.total()}× {step[:500]}"), across * down) if down else ""
    rows = [label[at : at + across] for at in range(0, len(label), across)]
    top = y + (height - _LINE_HEIGHT * len(rows)) / 2 + 9
    return tag(
        f"g.{style}",
        tag("title", f"{_outcomes(results)}: {clip(step, 300)}"),
        tag("rect", x=x, y=y, width=width, height=max(height - 2, height / 2), rx=3),
        (tag("text", row, x=x + 6, y=top + _LINE_HEIGHT * at) for at, row in enumerate(rows)),
    )


def _outcomes(results: Counter[Result]) -> str:
    return ", ".join(f"{number} {result}" for result, number in results.most_common())
