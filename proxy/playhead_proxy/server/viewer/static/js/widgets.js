// Small parts that several pages use.

import { fill, h } from "./dom.js";
import { toRuns } from "./routes.js";

export function setPlace(name) {
  document.title = `${name ?? "Runs"} · Playhead`;
  const here = h("span", { "aria-current": "page" }, name ?? "Runs");
  fill(document.getElementById("crumbs"), name !== undefined && h("a", { href: toRuns() }, "Runs"), here);
}

export function statusBadge(run) {
  if (run.status !== "complete") return h(`span.status.${run.status}`, run.status);
  return run.exit_code ? h("span.status.failed", `exit ${run.exit_code}`) : h("span.status.complete", "complete");
}

export const kindBadge = (kind) => h("span.kind", { "data-kind": kind }, kind);

export const labelChips = (labels) =>
  Object.entries(labels).map(([name, value]) => h("span.chip", h("span.faint", `${name}=`), value));

export const emptyState = (title, ...advice) => h(".empty", h("h2", title), advice);

export const loading = (what) => h("p.loading", { role: "status" }, what);

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h("dl.facts", known.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

export const table = (pairs) => h("dl.pairs", pairs.map(([name, value]) => [h("dt", name), h("dd", value)]));

/** A disclosure whose content is built when it is first opened. */
export function folded(summary, build) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h(".unfolded", build())), { once: true });
  return details;
}

/** Links that act as tabs. They are built once and pointed anew, so that the one with the focus keeps it. */
export function tabs(label, names) {
  const links = Object.entries(names).map(([name, text]) => [name, h("a", text)]);
  return {
    element: h("nav.tabs", { "aria-label": label }, links.map(([, link]) => link)),
    point(current, addressOf) {
      for (const [name, link] of links) {
        link.href = addressOf(name);
        link.setAttribute("aria-current", String(name === current));
      }
    },
  };
}

export function searchBox(label, { oninput, onenter }) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    onenter();
  };
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });
  input.addEventListener("input", () => oninput(input.value));
  input.addEventListener("keydown", onkeydown);
  return { input, element: h("label.search", input, h("kbd", { "aria-hidden": "true" }, "/")) };
}

let toastTimer;

export function toast(message) {
  const element = fill(document.getElementById("toast"), message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 4000);
}

export async function copy(text, confirmation) {
  try {
    await navigator.clipboard.writeText(text);
    toast(confirmation);
  } catch {
    toast("The browser refused the clipboard. The command is under Pins and notes.");
  }
}
