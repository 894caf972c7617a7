// Shows the page that the address names, and hands it the keyboard.
//
// A page is a function of its route and a signal that aborts when it is left. It returns `{element, keys, update}`.

import { latestOnly, report } from "./api.js";
import { diffPage } from "./diff.js";
import { fill } from "./dom.js";
import { currentRoute, go, toRuns } from "./routes.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";

const PAGES = { runs: runsPage, run: runPage, diff: diffPage };
const help = document.getElementById("keys");
const nextSignal = latestOnly(new AbortController().signal);
let identity, page;
let lastList = toRuns();

const KEYS = {
  "?": () => help.showModal(),
  t: () => document.getElementById("theme").click(),
  u: () => go(lastList),
  "/": () => go(lastList),
};

function show() {
  const route = currentRoute();
  if (route.page === "runs") lastList = toRuns({ query: route.query });
  if (route.identity !== identity) {
    identity = route.identity;
    report();
    page = PAGES[route.page](route, nextSignal());
    fill(document.querySelector("main"), page.element);
  }
  page.update?.(route);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || help.open) return;
  if (event.target.matches("input")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.key === "Enter" && event.target.matches("a, button, summary")) return;
  const action = page.keys[event.key] ?? KEYS[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

document.getElementById("help").addEventListener("click", KEYS["?"]);
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
show();
