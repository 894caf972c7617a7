// Text and JSON of any size. JSON is laid out token by token, since parsing would round its big numbers.

import { add, h } from "./dom.js";
import { count, number } from "./format.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|[{}[\],:]|[^\s"{}[\],:]+/gs;
const FIRST_CHARACTERS = 3000;
const SHORT_JSON = 72;
const MOST_COLOURED = 100_000;
const DEEPEST_INDENT = 40;

/** Laying out any other text would change its spaces. Of a text that is not whole, only the start can be judged. */
export function isJson(text, { isWhole = true } = {}) {
  if (!isWhole) return /^\s*(\[\s*)*\{\s*"/.test(text.slice(0, 200));
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}

/** Also takes JSON that stops short. */
export function indented(text) {
  const tokens = text.match(TOKEN) ?? [];
  const isShort = text.length <= SHORT_JSON;
  let depth = 0;
  const line = () => (isShort ? " " : `\n${"  ".repeat(Math.max(0, Math.min(depth, DEEPEST_INDENT)))}`);
  const opens = (token) => token === "{" || token === "[";
  const closes = (token) => token === "}" || token === "]";
  const spaced = (token, at) => {
    if (opens(token) && !closes(tokens[at + 1])) return depth++, token + line();
    if (closes(token) && !opens(tokens[at - 1])) return depth--, line() + token;
    if (token === ",") return token + line();
    return token === ":" ? ": " : token;
  };
  return tokens.map(spaced).join("");
}

export function coloured(text) {
  if (text.length > MOST_COLOURED) return text;
  const parts = [];
  let done = 0;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if ("{}[],:".includes(token)) continue;
    const end = index + token.length;
    const kind = token[0] !== '"' ? "literal" : text[end] === ":" ? "key" : "string";
    parts.push(text.slice(done, index), h(`span.${kind}`, token));
    done = end;
  }
  return [parts, text.slice(done)];
}

/** The start of `text` in `element`, with a button that shows ever more of it. */
function growing(element, text, paint) {
  let length = FIRST_CHARACTERS;
  const button = h("button.more", { type: "button", onclick: () => ((length *= 8), draw()) });
  function draw() {
    element.replaceChildren();
    add(element, paint(text.slice(0, length)));
    button.textContent = `Show more (${count(text.length - length, "character")} left)`;
    button.hidden = text.length <= length;
  }
  draw();
  return text.length > length ? [element, button] : element;
}

export const prose = (text) => text && growing(h(".prose"), text, (part) => part);

export function json(text) {
  if (isJson(text)) return growing(h("pre.code"), indented(text), coloured);
  return text && growing(h("pre.code"), text, (part) => part);
}

export const jsonOrProse = (text) => (isJson(text) ? json(text) : prose(text));

/** The first `batch` items, with a button for the next. */
export function batched(items, render, batch = 100) {
  const element = h(".batch");
  const button = h("button.more", { type: "button", onclick: more });
  let shown = 0;
  function more() {
    add(element, items.slice(shown, (shown += batch)).map(render));
    button.textContent = `Show more (${number(items.length - shown)} left)`;
    button.hidden = shown >= items.length;
  }
  more();
  return [element, button];
}
