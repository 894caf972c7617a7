// The list of runs. With `compare` in its route, it is where the second run of a diff is chosen.

import { latestOnly, poll } from "./api.js";
import { fill, h, renderer } from "./dom.js";
import { count, lengthOf, moment, number } from "./format.js";
import { Results } from "./results.js";
import { go, slide, toDiff, toRun, toRuns } from "./routes.js";
import { virtualList } from "./virtual.js";
import { emptyState, labelChips, searchBox, setPlace, statusBadge } from "./widgets.js";

/** Where each list was left, so that Back returns to the same row. */
const leftAt = new Map();

export function runsPage({ compare }, signal) {
  const nextSignal = latestOnly(signal);
  const addressOf = (run) => (compare ? toDiff(compare, run.id) : toRun(run.id, { step: run.found?.index }));
  const tally = h("p.faint", { role: "status" });
  const notice = h(".notice-area");
  const showNotice = renderer(notice, noticeFor);
  let results, returnTo;

  const list = virtualList({
    name: "run-list",
    label: "Runs",
    rowHeight: 56,
    itemAt: (position) => results?.at(position),
    render: (run) => runRow(run, addressOf(run), results.query),
    onview: () => results && results.named !== null && results.need(list.range()),
    signal,
  });
  const search = searchBox("Search names, ids, labels and everything said in a run", {
    oninput: (query) => slide(toRuns({ query, compare })),
    onenter: () => list.move(list.selected() < 0 ? 1 : 0),
  });
  const columns = ["Run", "Status", "Steps", "Length", "Started"].map((name) => h("span", name));
  const board = h(".board", { hidden: true }, h(".columns", { "aria-hidden": "true" }, columns), list.element);

  function changed() {
    if (results.named === null) return;
    const { query, total, store, length, isSearching } = results;
    board.hidden = length === 0;
    list.resize(length);
    if (tally.textContent !== tallyOf(results)) fill(tally, tallyOf(results));
    showNotice(length ? null : { query, total, store, isSearching });
    if (returnTo) {
      list.element.scrollTop = returnTo.top;
      list.select(returnTo.selected, { reveal: false });
      returnTo = null;
    }
  }

  function update({ query }) {
    if (search.input.value !== query) search.input.value = query;
    if (results?.query === query.trim()) return;
    returnTo = (!results && leftAt.get(query.trim())) || { top: 0, selected: -1 };
    const current = (results = new Results(query.trim(), nextSignal(), changed));
    poll(() => current.refresh(list.range()), current.signal);
  }

  const withSelected = (act) => () => {
    const run = list.selected() >= 0 && results.at(list.selected());
    if (run) act(run);
  };

  signal.addEventListener("abort", () => {
    if (!compare) leftAt.set(results.query, { top: list.element.scrollTop, selected: list.selected() });
  });
  setPlace(compare ? "Compare" : undefined);
  const title = compare ? ["Compare ", h("a", { href: toRun(compare) }, h("code", compare)), " with…"] : "Runs";
  return {
    element: h(".runs-page", h("header", h("h1", title), tally, search.element), board, notice),
    update,
    keys: {
      j: () => list.move(1),
      k: () => list.move(-1),
      "/": () => search.input.focus(),
      Enter: withSelected((run) => go(addressOf(run))),
      d: withSelected((run) => go(toRuns({ compare: run.id }))),
    },
  };
}

function runRow(run, href, query) {
  const second = run.found
    ? [h("span.faint", `step ${run.found.index}`), h("span.cut", marked(run.found.excerpt, query))]
    : [h("code.faint", run.id), labelChips(run.labels)];
  return h(
    "a.row",
    { href },
    h(".what", h(".line", h("strong.cut", run.name), run.source && h("span.chip", "replay")), h(".line.small", second)),
    h("span", statusBadge(run)),
    h("span.figure", number(run.steps)),
    h("span.figure", lengthOf(run)),
    h("time.figure", { datetime: run.started }, moment(run.started)),
  );
}

function marked(text, query) {
  const at = text.toLowerCase().indexOf(query.toLowerCase());
  if (at < 0) return text;
  return [text.slice(0, at), h("mark", text.slice(at, at + query.length)), text.slice(at + query.length)];
}

function tallyOf({ query, total, length, isSearching, searched }) {
  if (!query) return total ? count(total, "run") : "";
  const progress = isSearching ? `, searching inside (${Math.floor((100 * searched) / (total || 1))}%)` : "";
  return `${number(length)} of ${count(total, "run")}${progress}`;
}

function noticeFor(state) {
  if (!state) return null;
  if (state.total === 0) {
    return emptyState(
      "No runs yet",
      h("p", "Record one into ", h("code", state.store), " and it appears here as it happens."),
      h("pre.command", "playhead record -- python agent.py"),
      h("p", "No agent at hand? ", h("code", "playhead demo"), " records one that makes a costly mistake."),
    );
  }
  if (state.isSearching) return emptyState("Searching inside the runs…");
  const advice = "From three characters on, the search also reads prompts, answers, tool calls and bodies.";
  return emptyState(`No run matches “${state.query}”`, h("p", advice));
}
