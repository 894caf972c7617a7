// Builds elements. Every string becomes a text node, so nothing that was recorded can become markup.

// Controls are invisible, and the bidirectional ones reorder the text around them.
const HIDDEN = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const spelledOut = (character) => {
  const code = character.charCodeAt(0);
  return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
};

const isAbsent = (value) => value === null || value === undefined || value === false;

/** `h("a.button", {href, onclick}, "Open")`. The attributes may be left out; absent children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else element.setAttribute(name, value === true ? "" : value);
  }
  return add(element, children);
}

export function add(element, ...children) {
  for (const child of children.flat(Infinity)) {
    if (isAbsent(child) || child === "") continue;
    element.append(child instanceof Node ? child : String(child).replace(HIDDEN, spelledOut));
  }
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren();
  return add(element, children);
}

/** A function that refills `element` only when its data has changed, so that polling keeps focus and selection. */
export function renderer(element, render) {
  let shown;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== shown) fill(element, render(data));
    shown = text;
  };
}
