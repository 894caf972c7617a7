// Every step as a row with a bar, children below their parents.

import { fill, h, renderer } from "./dom.js";
import { count, duration, tokens } from "./format.js";
import { currentRoute, toRun } from "./routes.js";
import { virtualList } from "./virtual.js";
import { emptyState, kindBadge, searchBox } from "./widgets.js";

const DEEPEST_INDENT = 8;

/** `onmove(index)` is called when the keyboard reaches a step. */
export function waterfall(state, signal, onmove) {
  let ordered = [];
  let depths = new Map();
  let chosen;

  const list = virtualList({
    name: "steps",
    label: "Steps",
    rowHeight: 52,
    itemAt: (position) => ordered[position],
    render: (row) => stepRow(row, depths.get(row.index), state.run.id),
    onmove: (position) => onmove(ordered[position].index),
    signal,
  });
  const filter = searchBox("Filter steps", {
    oninput: () => {
      list.element.scrollTop = 0;
      arrange();
    },
    onenter: () => list.move(list.selected() < 0 ? 1 : 0),
  });
  const errors = h("button.errors", { type: "button", title: "Go to the next error", onclick: nextError });
  const scale = h("span.scale");
  const notice = h(".notice-area");
  const showNotice = renderer(notice, (words) => words && emptyState(words[0], h("p", words[1])));
  const figures = [h("span.figure.tokens", "Tokens"), h("span.figure", "Time")];
  const element = h(
    "section.waterfall",
    h(".tools", filter.element, errors),
    h(".columns", { "aria-hidden": "true" }, h("span.figure", "#"), h("span", "Step"), figures, scale),
    notice,
    list.element,
  );

  function arrange() {
    const words = filter.input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const passes = (row) => {
      const text = `${row.kind} ${row.title} ${row.summary} ${row.status} ${row.is_error ? "error" : ""}`.toLowerCase();
      return words.every((word) => text.includes(word));
    };
    [ordered, depths] = asTree(state.rows);
    if (words.length) ordered = ordered.filter(passes);
    list.resize(ordered.length);
    list.select(positionOf(chosen), { reveal: false });
    showNotice(ordered.length ? null : whyEmpty(state));
  }

  const positionOf = (index) => ordered.findIndex((row) => row.index === index);

  function nextError() {
    const later = ordered.findIndex((row, position) => row.is_error && position > list.selected());
    const next = later < 0 ? ordered.findIndex((row) => row.is_error) : later;
    if (next >= 0) list.move(next - list.selected());
  }

  return {
    element,
    keys: { j: () => list.move(1), k: () => list.move(-1), e: nextError, "/": () => filter.input.focus() },
    select(index) {
      chosen = index;
      list.select(positionOf(index));
    },
    changed() {
      const isRecording = state.run.status === "recording";
      const follows = isRecording && ordered.length > 0 && list.isAtEnd();
      const origin = state.rows[0]?.at ?? 0;
      const ends = (row) => row.at + (row.duration ?? 0);
      const last = state.rows.reduce((latest, row) => Math.max(latest, ends(row)), origin);
      const isWaiting = isRecording && state.rows.some((row) => row.duration === null);
      const now = (Date.now() - Date.parse(state.run.started)) / 1000;
      const span = Math.max(Math.max(last, isWaiting ? now : last) - origin, 1e-6);
      element.style.setProperty("--span", span);
      element.style.setProperty("--origin", origin);
      fill(scale, h("span", "0"), h("span", state.rows.length ? duration(span) : ""));
      const failed = state.rows.filter((row) => row.is_error).length;
      fill(errors, count(failed, "error")).hidden = !failed;
      arrange();
      if (follows) list.element.scrollTop = list.element.scrollHeight;
    },
  };
}

/** The rows depth first, and the depth of each index. A parent that starts after its child is taken for none. */
function asTree(rows) {
  const children = new Map();
  for (const row of rows) {
    const parent = row.parent !== null && row.parent < row.index ? row.parent : 0;
    if (!children.has(parent)) children.set(parent, []);
    children.get(parent).push(row);
  }
  const ordered = [];
  const depths = new Map();
  const waiting = [];
  const enter = (index, depth) => children.get(index)?.reverse().forEach((row) => waiting.push([row, depth]));
  enter(0, 0);
  while (waiting.length) {
    const [row, depth] = waiting.pop();
    ordered.push(row);
    depths.set(row.index, depth);
    enter(row.index, depth + 1);
  }
  return [ordered, depths];
}

function stepRow(row, depth, run) {
  const isOpen = row.duration === null;
  // Whether the step opens raw is decided when it is clicked: rows outlive a change of view.
  const point = (event) => (event.currentTarget.href = toRun(run, { step: row.index, raw: currentRoute().raw }));
  const place = { "--at": row.at, "--length": row.duration ?? 1e9 };
  return h(
    `a.row${row.is_error ? ".is-error" : ""}`,
    { href: toRun(run, { step: row.index }), "data-kind": row.kind, onclick: point },
    h("span.figure.faint", row.index),
    h(
      `.what${depth ? ".nested" : ""}`,
      { style: { "--depth": Math.min(depth, DEEPEST_INDENT) } },
      h(".line", kindBadge(row.kind), h("strong.cut", row.title), row.is_error && h("span.verdict", row.status)),
      h(".line.small", h("span.cut", row.summary)),
    ),
    h("span.figure.tokens", tokens(row.usage)),
    h("span.figure", isOpen ? "…" : duration(row.duration)),
    h("span.track", h(`span.span${isOpen ? ".open" : ""}`, { style: place })),
  );
}

function whyEmpty({ run, rows }) {
  if (rows.length) return ["No step matches", "The filter reads each step's kind, title, summary and status."];
  if (run.status === "recording") return ["Waiting for the first step", "Steps appear here as the agent makes them."];
  return ["This run has no steps", "If the agent did make calls, playhead doctor shows where they went."];
}
