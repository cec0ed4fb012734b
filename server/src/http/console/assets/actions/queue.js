// What an operator does to the messages of a queue: to one, to those that a selector picks, or to all.

import { call, path } from "../lib/api.js";
import { count, counted } from "../lib/format.js";
import { act, ask } from "../ui/dialog.js";

/** @import { Entry, Outcome, Queue } from "../lib/types.js" */
/** @import { Field } from "../ui/dialog.js" */

/** @type {Field} */
const TARGET = { name: "to", label: "To the queue", required: true };

/** @param {Queue} queue */
export function togglePause({ name, paused }) {
  act(async () => {
    await call("POST", path`queues/${name}/${paused ? "resume" : "pause"}`);
    return paused ? `Resumed “${name}”.` : `Paused “${name}”.`;
  });
}

/**
 * @param {string} queue
 * @param {string} selector
 */
export function purge(queue, selector) {
  ask({
    title: `Purge “${queue}”?`,
    text: "Its waiting messages are deleted. This cannot be undone.",
    fields: [selectorField(selector)],
    verb: "Purge",
    destroys: true,
    run: async ({ selector }) =>
      told("Deleted", await call("POST", path`queues/${queue}/purge`, { query: { selector } })),
  });
}

/**
 * @param {string} queue
 * @param {string} selector
 */
export function moveAll(queue, selector) {
  ask({
    title: `Move the messages of “${queue}”`,
    fields: [TARGET, selectorField(selector)],
    verb: "Move",
    run: async ({ to, selector }) =>
      told("Moved", await call("POST", path`queues/${queue}/move`, { query: { selector }, body: { to } })),
  });
}

/**
 * @param {string} queue
 * @param {string} selector
 */
export function retryAll(queue, selector) {
  ask({
    title: `Retry the dead letters in “${queue}”?`,
    text: "Each goes back to where it came from.",
    fields: [selectorField(selector)],
    verb: "Retry",
    run: async ({ selector }) =>
      told("Retried", await call("POST", path`queues/${queue}/retry`, { query: { selector } })),
  });
}

/**
 * @param {string} queue
 * @param {Entry} entry
 */
export function removeOne(queue, { id, message }) {
  ask({
    title: "Delete this message?",
    text: `“${message.id}” is deleted from “${queue}”. This cannot be undone.`,
    verb: "Delete",
    destroys: true,
    run: async () => told("Deleted", await call("DELETE", path`queues/${queue}/messages/${id}`)),
  });
}

/**
 * @param {string} queue
 * @param {Entry} entry
 */
export function moveOne(queue, { id, message }) {
  ask({
    title: "Move this message",
    text: `“${message.id}” leaves “${queue}”.`,
    fields: [TARGET],
    verb: "Move",
    run: async ({ to }) =>
      told("Moved", await call("POST", path`queues/${queue}/messages/${id}/move`, { body: { to } })),
  });
}

/**
 * @param {string} queue
 * @param {Entry} entry
 */
export function retryOne(queue, { id, message, origin }) {
  ask({
    title: "Retry this message?",
    text: `“${message.id}” goes back to ${origin}.`,
    verb: "Retry",
    run: async () => told("Retried", await call("POST", path`queues/${queue}/messages/${id}/retry`)),
  });
}

/**
 * @param {string} value
 * @returns {Field}
 */
function selectorField(value) {
  return { name: "selector", label: "Only those that match the selector", value, hint: "Empty means every message." };
}

/**
 * @param {string} verb
 * @param {Outcome} outcome
 */
function told(verb, outcome) {
  const held = outcome.held > 0 ? ` Left ${count(outcome.held)} that consumers or transactions hold.` : "";
  const skipped = outcome.skipped > 0 ? ` Left ${count(outcome.skipped)} with nowhere to go.` : "";
  return `${verb} ${counted(outcome.count, "message")}.${held}${skipped}`;
}
