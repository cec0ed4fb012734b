// A table of items. Its rows have keys, so an update keeps each row's elements with its item.

import { h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} [label] None for a column of buttons.
 * @property {boolean} [number]
 * @property {(item: T) => Child | Child[]} cell
 */

/**
 * @template T
 * @typedef {{columns: Column<T>[], key: (item: T) => string, empty: string}} Shape
 */

/**
 * @template T
 * @param {Shape<T>} shape
 * @param {T[]} items
 */
export function table({ columns, key, empty }, items) {
  if (items.length === 0) return h("p", { class: "empty" }, empty);
  const titles = columns.map(({ label, number }) =>
    h("th", { scope: "col", class: number && "number" }, label ?? h("span", { class: "unseen" }, "Actions")),
  );
  const rows = items.map((item) => {
    const cells = columns.map(({ label, number, cell }) => {
      const content = cell(item);
      const whole = Array.isArray(content) ? h("div", { class: "cell" }, ...content) : content;
      return h("td", { class: number && "number", "data-label": label }, whole);
    });
    return h("tr", { "data-key": key(item) }, ...cells);
  });
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...rows)));
}
