// Two runs side by side: the first real difference, the pins that changed, then every step.

import { get, report } from "./api.js";
import { add, fill, h } from "./dom.js";
import { count, moment, number } from "./format.js";
import { go, toDiff, toRun, toRuns } from "./routes.js";
import { emptyState, loading, setPlace, statusBadge } from "./widgets.js";

const VERDICTS = { changed: "changed", "only-left": "only on the left", "only-right": "only on the right" };

export function diffPage({ left, right }, signal) {
  const column = h(".column.wide", loading("Comparing…"));
  const entries = h(".entries");
  const more = h("button.more", { type: "button", onclick: () => load().catch(report) }, "Show more");
  let offset = 0;

  async function load() {
    more.disabled = true;
    const diff = await get("diff", { left, right, offset }, signal).finally(() => (more.disabled = false));
    if (offset === 0) fill(column, overview(diff), diff.entries.length > 0 && part("Step by step", entries, more));
    add(entries, diff.entries.map((entry) => (entry.status === "same" ? sameSteps(entry) : pairOf(entry, diff))));
    offset = diff.next;
    more.hidden = offset === null;
  }

  function move(by) {
    const pairs = [...column.querySelectorAll(".pair")];
    const next = pairs[pairs.indexOf(document.activeElement.closest(".pair")) + by];
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest" });
    if (by > 0 && !next && !more.hidden) more.click();
  }

  function open() {
    const link = [...(document.activeElement.closest(".pair")?.querySelectorAll("a") ?? [])].at(-1);
    if (link) go(link.hash);
  }

  setPlace("Diff");
  load().catch((error) => {
    report(error);
    fill(column, emptyState("These runs cannot be compared", h("a", { href: toRuns() }, "All runs")));
  });
  return { element: h(".scroll.diff", column), keys: { j: () => move(1), k: () => move(-1), Enter: open } };
}

const part = (title, ...content) => h("section.part", h("h2", title), content);

function overview(diff) {
  const { left, right, first, pins, tally } = diff;
  const words = Object.entries({ same: "the same", ...VERDICTS }).filter(([status]) => tally[status]);
  return [
    h(
      "header",
      h("h1", first ? `The runs first differ at step ${first.left ?? first.right}` : "The runs agree"),
      h("p.faint", words.map(([status, text]) => `${number(tally[status])} ${text}`).join(" · ")),
      h("a.button", { href: toDiff(right.id, left.id) }, "Swap sides"),
    ),
    h(".sides", runCard(left, "left"), runCard(right, "right")),
    first && part("First difference", pairOf(first, diff)),
    part("Changed pins", pins.length ? h(".card.changed-pins", pins.map(pinOf)) : h("p.faint", "None.")),
  ];
}

function runCard(run, side) {
  return h(
    `a.run-card.${side}`,
    { href: toRun(run.id) },
    h(".line", h("strong.cut", run.name), statusBadge(run), run.source && h("span.chip", "replay")),
    h(".small.faint", h("code", run.id), ` · ${moment(run.started)} · ${count(run.steps, "step")}`),
  );
}

function pinOf(pin) {
  const whole = (changed) => ({ before: "", changed, after: "" });
  return sideBySide(h("code", pin.name), whole(pin.old), whole(pin.new));
}

function sideBySide(caption, left, right) {
  const cell = (tag, { before, changed, after }) => h("pre", before, changed && h(tag, changed), after);
  return h(".change", h(".caption", caption), h(".sides", cell("del", left), cell("ins", right)));
}

function pairOf(pair, diff) {
  const link = (side) => {
    const step = pair[side];
    return step ? h("a", { href: toRun(diff[side].id, { step }) }, `${side}: step ${step}`) : null;
  };
  const changeOf = ({ side, path, is_minor, left, right }) =>
    sideBySide([side, h("code", path), is_minor && h("span.chip", "only an id")], left, right);
  return h(
    "article.card.pair",
    { tabindex: -1, "data-status": pair.status },
    h("header", h("strong.cut", pair.name), h("span.chip", VERDICTS[pair.status]), link("left"), link("right")),
    pair.changes.map(changeOf),
  );
}

const sameSteps = (entry) =>
  h("p.same", entry.count === 1 ? [entry.name, " is the same"] : `${count(entry.count, "step")} are the same`);
