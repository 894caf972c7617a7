// The conversation tab: the run read from top to bottom, each prompt cut down to what is new in it.

import { get, latestOnly, report } from "./api.js";
import { fill, h } from "./dom.js";
import { duration, tokens } from "./format.js";
import { passageOf } from "./meaning.js";
import { go, slide, toRun } from "./routes.js";
import { emptyState, kindBadge, loading } from "./widgets.js";

const PAGE = 40;

export function conversationTab(state, pageSignal) {
  const nextSignal = latestOnly(pageSignal);
  const passages = h(".passages");
  const earlier = h("button.more", { type: "button", hidden: true, onclick: loadEarlier }, "Show earlier steps");
  const foot = h(".foot");
  const label = { tabindex: 0, role: "region", "aria-label": "Conversation" };
  const element = h(".scroll.conversation", label, h(".column", earlier, passages, foot));
  /** By step index: the passage's element, and the waterfall's row as it was when the passage was fetched. */
  const shown = new Map();
  let signal, first, end, chosen, isLoading;

  async function fetchPassages(offset, limit) {
    const rows = state.rows.slice(offset, offset + limit);
    const { steps } = await get("conversation", { run: state.run.id, offset, limit }, signal);
    return steps.map((step) => {
      const passage = passageElement(step, state.run.id);
      shown.get(step.index)?.passage.replaceWith(passage);
      shown.set(step.index, { passage, row: rows[step.index - offset - 1] });
      return passage;
    });
  }

  async function loadLater() {
    if (isLoading || end >= state.rows.length) return;
    isLoading = true;
    fill(foot, loading("Reading…"));
    try {
      const fetched = await fetchPassages(end, PAGE);
      passages.append(...fetched);
      end += fetched.length;
      isLoading = false;
      drawFoot();
      if (fetched.length) watchFoot();
    } catch (error) {
      if (error.name === "AbortError") return;
      isLoading = false;
      fill(foot, h("p.failure", error.message));
    }
  }

  function loadEarlier() {
    const offset = Math.max(0, first - PAGE);
    const limit = first - offset;
    earlier.disabled = true;
    const prepend = (fetched) => {
      const fromBottom = element.scrollHeight - element.scrollTop;
      passages.prepend(...fetched);
      earlier.hidden = (first = offset) === 0;
      element.scrollTop = element.scrollHeight - fromBottom;
    };
    return fetchPassages(offset, limit).then(prepend, report).finally(() => (earlier.disabled = false));
  }

  function drawFoot() {
    const isRecording = state.run.status === "recording";
    if (state.rows.length || isRecording) fill(foot, isRecording && loading("Recording…"));
    else fill(foot, emptyState("Nothing was said", h("p", "This run has no steps.")));
  }

  const nearEnd = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && loadLater(), {
    root: element,
    rootMargin: "800px",
  });
  pageSignal.addEventListener("abort", () => nearEnd.disconnect());

  /** Observing anew reports where the foot is now, even if it has been in view all along. */
  function watchFoot() {
    nearEnd.disconnect();
    nearEnd.observe(foot);
  }

  async function show({ step }) {
    const wanted = (chosen = step && Math.min(step, state.rows.length));
    if (!signal || (wanted && !shown.has(wanted))) {
      if (signal && wanted === end + 1) await loadLater();
      else if (signal && wanted === first) await loadEarlier();
      else await startAt(Math.floor(((wanted || 1) - 1) / PAGE) * PAGE);
    }
    if (wanted !== chosen) return;
    passages.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const passage = shown.get(wanted)?.passage;
    passage?.setAttribute("aria-current", "step");
    passage?.scrollIntoView({ block: "start" });
  }

  async function startAt(offset) {
    signal = nextSignal();
    first = end = offset;
    isLoading = false;
    shown.clear();
    fill(passages);
    earlier.hidden = offset === 0;
    drawFoot();
    await loadLater();
  }

  function changed() {
    if (!signal) return;
    for (const [index, entry] of shown) {
      if (entry.row === state.rows[index - 1]) continue;
      entry.row = state.rows[index - 1];
      fetchPassages(index - 1, 1).catch(report);
    }
    if (!isLoading) drawFoot();
    watchFoot();
  }

  function moveTo(step) {
    element.focus({ preventScroll: true });
    if (step >= 1 && step <= state.rows.length) slide(toRun(state.run.id, { tab: "conversation", step }));
  }

  function nextError() {
    const errors = state.rows.filter((row) => row.is_error);
    moveTo((errors.find((row) => row.index > chosen) ?? errors[0])?.index);
  }

  const keys = {
    j: () => moveTo((chosen ?? 0) + 1),
    k: () => moveTo((chosen ?? 2) - 1),
    e: nextError,
    Enter: () => go(toRun(state.run.id, { step: chosen })),
  };
  return { element, keys, show, changed };
}

function passageElement(step, run) {
  const title = [h("span.faint", step.index), kindBadge(step.kind), h("strong.cut", step.title)];
  const notes = [
    step.thread > 1 && `thread ${step.thread}`,
    step.extends && `continues step ${step.extends}`,
    tokens(step.usage) && `${tokens(step.usage)} tokens`,
    step.duration !== null && duration(step.duration),
  ];
  return h(
    `article.passage${step.is_error ? ".is-error" : ""}`,
    { "data-kind": step.kind, style: { "--depth": Math.min(step.depth, 4) } },
    h(
      "header",
      h("a.line", { href: toRun(run, { step: step.index }) }, title),
      step.is_error && h("span.verdict", step.status),
      h("span.faint.small", notes.filter(Boolean).join(" · ")),
    ),
    passageOf(step),
    step.failure && h("p.failure", h("strong", step.failure.kind), " ", step.failure.message),
  );
}
