// Asks the server, once or again and again.

const POLL_MILLISECONDS = 1000;
const FORBIDDEN = 403;
const linkedToken = new URLSearchParams(location.search).get("token");

// Unlike a cookie, this storage belongs to one port. A browser that blocks it throws on any use of it.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** Tries the token in the address, then the last one that worked in any tab: a link may lack one, or have an old one. */
async function fetchWithToken(url, signal) {
  const remembered = withStorage((storage) => storage.getItem("token"));
  let response;
  for (const token of new Set([linkedToken ?? remembered, remembered])) {
    response = await fetch(url, { signal, headers: { Authorization: `Bearer ${encodeURIComponent(token ?? "")}` } });
    if (response.status === FORBIDDEN) continue;
    if (token !== remembered) withStorage((storage) => storage.setItem("token", token));
    break;
  }
  return response;
}

export async function get(name, parameters, signal) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null && value !== undefined);
  let response;
  try {
    response = await fetchWithToken(`api/${name}?${new URLSearchParams(given)}`, signal);
  } catch {
    signal.throwIfAborted();
    throw new Error("The viewer's server does not answer. Start it again with `playhead ui`.");
  }
  const body = await response.json().catch(() => null);
  signal.throwIfAborted();
  if (!response.ok || !body) throw new Error(body?.error ?? `The viewer's server answered ${response.status}.`);
  return body;
}

/** Shows what went wrong above the page; with no argument, takes it away. */
export function report(error) {
  if (error?.name === "AbortError") return;
  const banner = document.getElementById("trouble");
  const message = error?.message ?? "";
  if (banner.textContent !== message) banner.textContent = message;
  banner.hidden = !error;
}

/** Calls `ask` now, and every second while the tab is in view, until it returns false or `signal` aborts. */
export async function poll(ask, signal) {
  let hasFailed = false;
  while (!signal.aborted) {
    try {
      const goesOn = await ask();
      if (hasFailed) report();
      hasFailed = false;
      if (goesOn === false) return;
    } catch (error) {
      hasFailed = true;
      report(error);
    }
    do await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    while (document.hidden && !signal.aborted);
  }
}

/** A function that gives a new signal each time, and aborts the one before. All end with `parent`. */
export function latestOnly(parent) {
  let controller;
  parent.addEventListener("abort", () => controller?.abort());
  return () => {
    controller?.abort();
    controller = new AbortController();
    if (parent.aborted) controller.abort();
    return controller.signal;
  };
}
