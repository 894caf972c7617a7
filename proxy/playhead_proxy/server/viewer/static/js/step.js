// The pane that shows one step, decoded or raw.

import { get, latestOnly } from "./api.js";
import { fill, h } from "./dom.js";
import { rawExchange } from "./exchange.js";
import { count, duration, tokens } from "./format.js";
import { decodedStep } from "./meaning.js";
import { toRun } from "./routes.js";
import { emptyState, facts, kindBadge, tabs } from "./widgets.js";

export function stepPane(state, signal) {
  const nextSignal = latestOnly(signal);
  const title = h("h2");
  const bar = tabs("Views of the step", { decoded: "Decoded", raw: "Raw" });
  const header = h("header", title, bar.element);
  const body = h(".scroll", { tabindex: 0, role: "region", "aria-label": "The step's content" });
  const element = h("section.step", { "aria-label": "Step" }, header, body);
  let shown = {};

  async function show(index, raw) {
    const row = state.rows[index - 1];
    element.hidden = !index;
    if (shown.index === index && shown.raw === raw && shown.row === row) return;
    shown = { index, raw, row };
    const current = nextSignal();
    header.hidden = !row;
    if (!row) {
      fill(body, emptyState(`There is no step ${index}`, h("p", `This run has ${count(state.rows.length, "step")}.`)));
      return;
    }
    fill(title, h("span.faint", index), kindBadge(row.kind), h("span.cut", { title: row.title }, row.title));
    bar.point(raw ? "raw" : "decoded", (name) => toRun(state.run.id, { step: index, raw: name === "raw" }));
    body.setAttribute("aria-busy", "true");
    const where = { run: state.run.id, step: index };
    let content;
    try {
      const step = await get(raw ? "exchange" : "step", where, current);
      const ask = (name, parameters) => get(name, { ...where, ...parameters }, current);
      content = raw ? rawExchange(step, ask) : decodedStep(step, toRun(where.run, { step: index, raw: true }));
      content = [factsOf(row, step.model?.answer), failureOf(step.failure), content];
    } catch (error) {
      if (current.aborted) return;
      content = h("p.failure", error.message);
    }
    fill(body, content).scrollTop = 0;
    body.removeAttribute("aria-busy");
  }

  return { element, show, focus: () => body.focus() };
}

const failureOf = (failure) => failure && h("p.failure", h("strong", failure.kind), " ", failure.message);

function factsOf(row, answer) {
  return facts([
    ["Status", row.status],
    ["At", duration(row.at)],
    ["Took", row.duration !== null && duration(row.duration)],
    ["Tokens", tokens(row.usage)],
    ["Finished", answer?.finish_reason],
    ["Fingerprint", answer?.fingerprint],
  ]);
}
