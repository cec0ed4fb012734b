// The small pieces that pages are made of.

import { h } from "../lib/dom.js";
import { NONE, count } from "../lib/format.js";
import { href } from "../lib/route.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {"good" | "blue" | "warn" | "bad" | "plain"} Tone */
/** @typedef {{label: string, value: string, note?: string, tone?: Tone | false}} Figure */

const ID_CHARACTERS = 20;

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export function heading(title, subtitle, ...actions) {
  return h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, subtitle)), buttons(...actions));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export function card(title, aside, ...content) {
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title), aside), ...content);
}

/** Where a page shows what it loads. */
export const slot = () => h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));

/** @param {Figure[]} items */
export function figures(...items) {
  const figure = (/** @type {Figure} */ { label, value, note, tone }) =>
    h("div", { class: tone }, h("dt", {}, label), h("dd", {}, h("b", {}, value), note && h("small", {}, note)));
  return h("dl", { class: "card figures" }, ...items.map(figure));
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const rows = pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return h("dl", { class: "facts" }, ...rows);
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {"primary" | "danger"} [kind]
 */
export const button = (label, onclick, kind) =>
  h("button", { type: "button", class: kind, "data-key": label, onclick }, label);

/** @param {Child[]} children */
export const buttons = (...children) => h("div", { class: "buttons" }, ...children);

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone) => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {Tone} tone
 * @param {Child[]} children
 */
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, ...children);

/** @param {string} text */
export const muted = (text) => h("span", { class: "muted" }, text);

export const absent = () => h("span", { class: "muted absent" }, NONE);

/** @param {number} value A zero fades, so that the eye finds the rest. */
export const amount = (value) => (value ? count(value) : muted("0"));

/** @param {string} id Message ids differ in their ends. */
export const idEnd = (id) =>
  h("code", { title: id }, id.length > ID_CHARACTERS ? `…${id.slice(1 - ID_CHARACTERS)}` : id);

/** @param {string | null | undefined} text Of any length. */
export const name = (text) => (text ? h("span", { class: "clip", title: text }, text) : absent());

/**
 * @param {string | null | undefined} text
 * @param {"long" | ""} room
 */
export const code = (text, room = "") => (text ? h("code", { class: `clip ${room}`, title: text }, text) : absent());

/**
 * @param {string} text
 * @param {string} href
 */
export const link = (text, href) => h("a", { class: "clip", title: text, href }, text);

/**
 * @param {number} share From 0 to 1.
 * @param {Tone} tone
 */
export function bar(share, tone = "good") {
  const width = share > 0 ? `max(2px, ${Math.min(share, 1) * 100}%)` : "0";
  return h("span", { class: `bar ${tone}` }, h("i", { style: `width: ${width}` }));
}

/** @param {string} uri Such as `queue://orders`. */
export function destinationLink(uri) {
  const [, kind, plain] = /^(queue|topic):\/\/([^*>,]+)$/.exec(uri) ?? [];
  return kind ? link(uri, href(`${kind}s`, { name: plain })) : name(uri);
}
