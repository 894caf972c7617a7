// The addresses of the viewer's pages. All that a link can name is in the fragment.

const TABS = ["timeline", "conversation", "pins"];

function address(parts, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}${given && `?${given}`}`;
}

export const toRuns = ({ query, compare } = {}) => address([], { q: query, compare });

export const toRun = (run, { tab = "timeline", step, raw } = {}) =>
  address(["runs", run, tab, step, step && raw && tab === "timeline" && "raw"]);

export const toDiff = (left, right) => address(["diff", left, right]);

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** Routes with the same `identity` are states of one page, which is updated and not built anew. */
export function currentRoute() {
  const [path, search] = location.hash.slice(2).split(/\?(.*)/);
  const [page, run, second, step, raw] = path.split("/").map(decoded);
  if (page === "runs" && run) {
    const tab = TABS.includes(second) ? second : TABS[0];
    const index = /^[1-9]\d{0,8}$/.test(step) ? Number(step) : null;
    return { page: "run", identity: toRun(run), run, tab, step: index, raw: raw === "raw" };
  }
  if (page === "diff" && run && second) return { page, identity: toDiff(run, second), left: run, right: second };
  const query = new URLSearchParams(search);
  const compare = query.get("compare");
  return { page: "runs", identity: toRuns({ compare }), query: query.get("q") ?? "", compare };
}

export function go(href) {
  location.hash = href;
}

/** Moves without adding to the history, so that Back does not retrace every key press. */
export function slide(href) {
  history.replaceState(null, "", href);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
