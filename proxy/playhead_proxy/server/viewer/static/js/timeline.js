// The timeline tab: the waterfall, and beside it the chosen step.

import { h } from "./dom.js";
import { go, slide, toRun } from "./routes.js";
import { stepPane } from "./step.js";
import { waterfall } from "./waterfall.js";

export function timelineTab(state, signal) {
  let route = {};
  const addressOf = (step) => toRun(state.run.id, { step, raw: route.raw });
  const steps = waterfall(state, signal, (step) => slide(addressOf(step)));
  const pane = stepPane(state, signal);
  const firstOfInterest = () => (state.rows.find((row) => row.kind === "llm") ?? state.rows[0])?.index;
  let chosen;

  function show(next) {
    route = next;
    chosen = route.step ?? chosen ?? firstOfInterest();
    steps.select(chosen);
    pane.show(chosen, route.raw);
  }

  return {
    element: h(".timeline", steps.element, pane.element),
    show(next) {
      chosen = null;
      show(next);
    },
    changed() {
      steps.changed();
      if (chosen) pane.show(chosen, route.raw);
      else if (route.page) show(route);
    },
    keys: {
      ...steps.keys,
      Enter: pane.focus,
      r: () => chosen && go(toRun(state.run.id, { step: chosen, raw: !route.raw })),
    },
  };
}
