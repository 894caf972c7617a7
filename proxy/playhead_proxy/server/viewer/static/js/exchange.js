// A step as it was on the wire: headers, bodies, chunks and WebSocket messages. Big parts come a window at a time.

import { report } from "./api.js";
import { coloured, indented, isJson } from "./code.js";
import { add, fill, h } from "./dom.js";
import { count, duration, number, size } from "./format.js";
import { folded, table } from "./widgets.js";

/** `ask(name, parameters)` fetches more of this step. */
export function rawExchange({ request, response }, ask) {
  return [
    h("section.part", h("h3", request.title), side(request, ask)),
    h("section.part", h("h3", response?.title ?? "Response"), response ? side(response, ask) : h("p.faint", "None.")),
  ];
}

function side({ line, headers, trailers, coding, body, pieces, close }, ask) {
  return [
    line && h("p.start-line", line),
    headers?.length > 0 && table(headers),
    body.size > 0 && bodyOf(body, ask, coding),
    trailers?.length > 0 && [h("h4", "Trailers"), table(trailers)],
    pieces?.count > 0 && piecesOf(pieces, ask),
    close && h("p.faint", `Closed by the ${close.from} with code ${close.code}`, close.reason && `: ${close.reason}`),
  ];
}

/** A button that runs `load`, and cannot be pressed again meanwhile. */
function moreButton(load) {
  let isBusy = false;
  async function onclick() {
    if (isBusy) return;
    isBusy = true;
    await load().catch(report);
    isBusy = false;
  }
  return h("button.more", { type: "button", onclick });
}

function bodyOf(first, ask, coding, caption = []) {
  let { text, next } = first;
  const canIndent = isJson(text, { isWhole: next === null });
  let isIndented = canIndent;
  const content = h(`pre.code${first.is_binary ? ".hex" : ""}`);
  const toggle = h("button.quiet", { type: "button", onclick: () => ((isIndented = !isIndented), draw()) });
  const more = moreButton(async () => {
    const window = await ask("body", { part: first.part, offset: next });
    text += window.text;
    next = window.next;
    draw();
  });

  function draw() {
    fill(content, isIndented ? coloured(indented(text)) : text);
    fill(toggle, isIndented ? "Show as sent" : "Indent");
    fill(more, `Show more (${size(first.size - next)} left)`).hidden = next === null;
  }

  draw();
  const about = [...caption, size(first.size), first.is_binary && "binary", coding && `was ${coding}`];
  return h(".body", h(".caption", about.filter(Boolean).join(" · "), canIndent && toggle), content, more);
}

function piecesOf({ noun, count: total }, ask) {
  const build = () => {
    const list = h(".pieces");
    const more = moreButton(async () => {
      const { pieces } = await ask("pieces", { offset: list.childElementCount });
      const captionOf = (piece) => [`+${duration(piece.at)}`, piece.from && `from the ${piece.from}`];
      add(list, pieces.map((piece) => bodyOf(piece.body, ask, "", captionOf(piece))));
      const left = total - list.childElementCount;
      fill(more, `Show more (${number(left)} left)`).hidden = left <= 0;
    });
    fill(more, "Show").click();
    return [list, more];
  };
  const details = folded(count(total, noun), build);
  // Chunks repeat the body. Messages and items are all that their step has.
  details.open = noun !== "chunk";
  return details;
}
