// One run: its heading, and the tabs below it. It follows the run for as long as that is recording.

import { get, poll } from "./api.js";
import { conversationTab } from "./conversation.js";
import { fill, h, renderer } from "./dom.js";
import { lengthOf, moment, number, tokens } from "./format.js";
import { pinsTab, warningOf } from "./pins.js";
import { currentRoute, go, slide, toDiff, toRun, toRuns } from "./routes.js";
import { timelineTab } from "./timeline.js";
import { copy, emptyState, facts, labelChips, loading, setPlace, statusBadge, tabs } from "./widgets.js";

// A tab is a function of the state and the page's signal. It returns `{element, keys, show(route), changed()}`.
const TABS = { timeline: timelineTab, conversation: conversationTab, pins: pinsTab };

export function runPage({ run: reference }, signal) {
  const state = { run: null, rows: [], revision: null };
  const element = h(".run-page", loading("Reading the run…"));
  const heading = h(".heading");
  const body = h(".tab-body");
  const bar = tabs("Views of the run", { timeline: "Timeline", conversation: "Conversation", pins: "Pins and notes" });
  const built = {};
  const totals = h(".totals");
  const showHeading = renderer(heading, (run) => headingOf(run, copyCommand));
  const showTotals = renderer(totals, facts);
  let route, tab;

  function copyCommand() {
    if (state.run) copy(state.run.replay, ["Copied ", h("code", state.run.replay)]);
  }

  async function refresh() {
    const answer = await get("run", { run: reference, since: state.revision }, signal).catch((error) => {
      if (!state.run) fill(element, emptyState("This run cannot be shown", h("a", { href: toRuns() }, "All runs")));
      throw error;
    });
    if (answer.run.id !== reference) {
      // `last` or a name will come to mean another run, and a link should not.
      slide(toRun(answer.run.id, currentRoute()));
      return false;
    }
    if (!state.run) fill(element, h("header", heading, h(".bar", bar.element, totals)), body);
    for (const row of answer.rows) state.rows[row.index - 1] = row;
    state.rows.length = answer.run.steps;
    Object.assign(state, { run: answer.run, revision: answer.revision });
    const { id, name, status, exit_code, source, labels, notes } = state.run;
    setPlace(name);
    showHeading({ id, name, status, exit_code, source, labels, warnings: notes.map(warningOf).filter(Boolean) });
    showTotals(totalsOf(state));
    if (tab) tab.changed();
    else update(route);
    return status === "recording";
  }

  function update(next) {
    route = next;
    if (!state.run) return;
    bar.point(route.tab, (name) => toRun(reference, { ...route, tab: name }));
    const chosen = (built[route.tab] ??= TABS[route.tab](state, signal));
    if (chosen !== tab) {
      fill(body, (tab = chosen).element);
      tab.changed();
    }
    tab.show(route);
  }

  const switchTo = (name) => () => go(toRun(reference, { ...route, tab: name }));
  const keys = {
    1: switchTo("timeline"),
    2: switchTo("conversation"),
    3: switchTo("pins"),
    c: copyCommand,
    d: () => go(state.run?.source ? toDiff(state.run.source, reference) : toRuns({ compare: reference })),
  };

  setPlace(reference);
  poll(refresh, signal);
  return {
    element,
    update,
    get keys() {
      return { ...keys, ...tab?.keys };
    },
  };
}

function headingOf(run, copyCommand) {
  const more = run.warnings.length - 1;
  const details = h("a", { href: toRun(run.id, { tab: "pins" }) }, more ? `${more} more` : "Details");
  return [
    h(".identity", h("h1", run.name), statusBadge(run), h("code.faint", run.id), labelChips(run.labels)),
    h(
      ".actions",
      run.source && h("a.button", { href: toDiff(run.source, run.id) }, "Diff with its recording"),
      h("a.button", { href: toRuns({ compare: run.id }) }, "Compare…"),
      h("button.primary", { type: "button", onclick: copyCommand }, "Copy replay command"),
    ),
    run.warnings.length > 0 && h("p.warning", run.warnings[0], " ", details),
  ];
}

function totalsOf({ run, rows }) {
  const sum = (name) => rows.reduce((total, row) => total + (row.usage?.[name] ?? 0), 0);
  const usage = { input_tokens: sum("input_tokens"), output_tokens: sum("output_tokens") };
  return [
    ["Started", moment(run.started)],
    ["Length", lengthOf(run)],
    ["Steps", number(rows.length)],
    ["Tokens", usage.input_tokens + usage.output_tokens > 0 && tokens(usage)],
  ];
}
