// A list box of any length that holds only the rows in view.

import { h } from "./dom.js";

const SPARE_ROWS = 8;

/** `itemAt(position)` is a row's data, and `render(item)` its element, built again only when the data is another. */
export function virtualList({ name, label, rowHeight, itemAt, render, onmove, onview, signal }) {
  const sheet = h(".sheet", { role: "presentation", style: { "--row": `${rowHeight}px` } });
  const element = h(`.virtual.${name}`, { role: "listbox", tabindex: 0, "aria-label": label }, sheet);
  const shown = new Map();
  let length = 0;
  let selected = -1;

  function range() {
    const first = Math.max(0, Math.floor(element.scrollTop / rowHeight) - SPARE_ROWS);
    return [first, Math.min(length, first + Math.ceil(element.clientHeight / rowHeight) + 2 * SPARE_ROWS)];
  }

  function draw() {
    const [first, end] = range();
    for (const [position, { item, row }] of shown) {
      if (position >= first && position < end && item === itemAt(position)) continue;
      row.remove();
      shown.delete(position);
    }
    let previous = null;
    for (let position = first; position < end; position++) {
      if (!shown.has(position)) place(position, previous);
      previous = shown.get(position).row;
      previous.setAttribute("aria-selected", String(position === selected));
      previous.setAttribute("aria-setsize", length);
    }
    if (shown.has(selected)) element.setAttribute("aria-activedescendant", `${name}-${selected}`);
    else element.removeAttribute("aria-activedescendant");
    onview?.();
  }

  function place(position, previous) {
    const item = itemAt(position);
    const row = item ? render(item) : h(".row");
    Object.assign(row, { id: `${name}-${position}`, tabIndex: -1 });
    row.setAttribute("role", "option");
    row.setAttribute("aria-posinset", position + 1);
    row.style.top = `${position * rowHeight}px`;
    if (previous) previous.after(row);
    else sheet.prepend(row);
    shown.set(position, { item, row });
  }

  function select(position, { reveal = true } = {}) {
    selected = position;
    if (reveal && position >= 0) {
      const top = position * rowHeight;
      const lowest = top + rowHeight - element.clientHeight;
      const nearest = Math.min(top, Math.max(lowest, element.scrollTop));
      element.scrollTop = Math.abs(nearest - element.scrollTop) > 2 * rowHeight ? (top + lowest) / 2 : nearest;
    }
    draw();
  }

  function move(by) {
    element.focus({ preventScroll: true });
    if (!length) return;
    select(Math.max(0, Math.min(length - 1, selected + by)));
    onmove?.(selected);
  }

  element.addEventListener("keydown", (event) => {
    const page = Math.floor(element.clientHeight / rowHeight);
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: length, Home: -length }[event.key];
    if (!by) return;
    event.preventDefault();
    move(by);
  });
  element.addEventListener("click", () => element.focus({ preventScroll: true }));
  element.addEventListener("scroll", draw, { passive: true });
  const sizes = new ResizeObserver(() => {
    // The column headings stand outside the list, and must leave the same room for its scroll bar.
    element.parentElement?.style.setProperty("--scrollbar", `${element.offsetWidth - element.clientWidth}px`);
    draw();
  });
  sizes.observe(element);
  signal.addEventListener("abort", () => sizes.disconnect());

  return {
    element,
    range,
    select,
    move,
    selected: () => selected,
    isAtEnd: () => element.scrollTop + element.clientHeight >= length * rowHeight - 1,
    resize(rows) {
      length = rows;
      sheet.style.height = `${rows * rowHeight}px`;
      draw();
    },
  };
}
