// The pins and notes tab: how to replay the run, what it lacks, and what it depended on.

import { batched, json } from "./code.js";
import { h, renderer } from "./dom.js";
import { count } from "./format.js";
import { toRun } from "./routes.js";
import { folded, table } from "./widgets.js";

const LONGEST_OPEN_LIST = 6;

/** What the note says is missing from the run, if anything. */
export function warningOf({ kind, data }) {
  if (kind === "gap") return `The recording has a gap: ${data.cause}.`;
  if (kind === "unrecorded") return `Traffic to ${data.address} was not recorded: ${data.why}.`;
  return null;
}

export function pinsTab(state) {
  const column = h(".column");
  const render = renderer(column, pinsAndNotes);
  return {
    element: h(".scroll.pins", { tabindex: 0, role: "region", "aria-label": "Pins and notes" }, column),
    keys: {},
    show() {},
    changed() {
      const { replay, source, status, pins, notes } = state.run;
      render({ replay, source, status, pins, notes });
    },
  };
}

function pinsAndNotes({ replay, source, status, pins, notes }) {
  const warnings = notes.map(warningOf).filter(Boolean);
  if (status === "interrupted") warnings.push("The recorder stopped before the agent did. Later steps are missing.");
  const others = notes.filter((note) => !warningOf(note));
  const noteOf = (note) => h(".body", h(".caption", note.kind), json(JSON.stringify(note.data)));
  return [
    h(
      "section.part",
      h("h3", "Replay"),
      h("pre.command", replay),
      h("p.faint", "The command comes from the recording. Read it before you run it, if the run is someone else's."),
      source && h("p", "This run is a replay of ", h("a", { href: toRun(source) }, h("code", source)), "."),
    ),
    h(
      "section.part",
      h("h3", "Notes"),
      warnings.map((warning) => h("p.warning", warning)),
      !warnings.length && h("p.faint", "No gap and no unrecorded traffic was noticed."),
      others.length > 0 && folded(count(others.length, "other note"), () => batched(others, noteOf)),
    ),
    h("section.part", h("h3", "Pins"), pins.length ? table(pins.map(pinOf)) : h("p.faint", "This run has no pins.")),
  ];
}

function pinOf([name, values]) {
  const lines = () => values.map((value) => h("div", value));
  return [name, values.length > LONGEST_OPEN_LIST ? folded(count(values.length, "item"), lines) : lines()];
}
