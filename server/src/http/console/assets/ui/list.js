// A card with one page of a list that the broker pages and searches, so its cost does not follow the list's length.

import { get } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { refresh, slowDown } from "../lib/poll.js";
import { here, remember } from "../lib/route.js";
import { buttons, muted } from "./parts.js";
import { table } from "./table.js";

/** @import { Query } from "../lib/api.js" */
/** @import { Shape } from "./table.js" */

const PAGE_SIZE = 50;
const MOST_CALLS = 200;
const TYPING_PAUSE_MS = 300;

/**
 * @typedef {object} Source
 * @property {string} route
 * @property {Query} [query]
 * @property {Node} title
 * @property {Filter} [filter]
 * @property {(answer: any) => void} [onAnswer] For a route that tells more than its items.
 */

/** @typedef {{parameter: "search" | "selector", hint: string}} Filter The search field, and what it sets. */

/**
 * @template T
 * @param {Source} source
 * @param {Shape<T>} shape
 */
export function pagedList({ route, query, title, filter, onAnswer }, shape) {
  const body = h("div", {}, h("p", { class: "loading" }, "Loading…"));
  const footer = h("footer", { hidden: true });
  let search = (filter && here().query.get(filter.parameter)) ?? "";
  /** @type {string[]} The cursor of each page after the first, up to the one that is shown. */
  let trail = [];
  let latest = 0;

  /** @param {string[]} cursors */
  function turnTo(cursors) {
    trail = cursors;
    refresh();
  }

  /** @param {Filter} filter */
  function searchField({ parameter, hint }) {
    const field = h("input", {
      type: "search",
      placeholder: hint,
      "aria-label": hint,
      value: search,
      spellcheck: "false",
    });
    const apply = () => {
      if (!field.isConnected || search === field.value.trim()) return;
      search = field.value.trim();
      remember(parameter, search);
      turnTo([]);
    };
    let timer = 0;
    field.onchange = apply;
    field.oninput = () => {
      clearTimeout(timer);
      // Half a selector is an error, so a selector waits for Enter.
      if (parameter === "search" || field.value === "") timer = setTimeout(apply, TYPING_PAUSE_MS);
    };
    return field;
  }

  /**
   * Not `disabled` at an end of the list, which would drop the focus.
   * @param {string} label
   * @param {string[] | false} cursors
   */
  function turner(label, cursors) {
    return h(
      "button",
      { type: "button", "aria-disabled": String(!cursors), onclick: () => cursors && turnTo(cursors) },
      label,
    );
  }

  async function load() {
    const mine = ++latest;
    const wanted = { ...query, ...(filter && { [filter.parameter]: search }) };
    /** @type {T[]} */
    const items = [];
    let next = trail.at(-1) ?? null;
    let calls = 0;
    // The broker bounds the work of one call, so a search may need several to fill a page.
    do {
      const answer = await get(route, { ...wanted, limit: PAGE_SIZE - items.length, after: next });
      if (mine !== latest || !body.isConnected) return;
      onAnswer?.(answer);
      items.push(...answer.items);
      next = answer.next;
    } while (++calls < MOST_CALLS && next !== null && items.length < PAGE_SIZE);
    slowDown(calls);

    let empty = search ? `Nothing matches “${search}”.` : shape.empty;
    if (next !== null) empty = "Nothing in this part of the list. Next looks further.";
    else if (trail.length > 0) empty = "The list ends before this page.";
    show(body, table({ ...shape, empty }, items));
    footer.hidden = next === null && trail.length === 0;
    const later = trail.length > 0;
    const turners = [turner("First", later && []), turner("Previous", later && trail.slice(0, -1))];
    show(
      footer,
      muted(`Page ${trail.length + 1}`),
      buttons(...turners, turner("Next", next !== null && [...trail, next])),
    );
  }

  const header = h("header", {}, title, filter && searchField(filter));
  return { element: h("section", { class: "card" }, header, body, footer), load, search: () => search };
}
