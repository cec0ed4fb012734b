// What an operator does to a queue or a topic alike.

import { call, path } from "../lib/api.js";
import { href } from "../lib/route.js";
import { ask } from "../ui/dialog.js";

/** @typedef {"queue" | "topic"} Kind */

/** @param {Kind} kind */
export function create(kind) {
  ask({
    title: `New ${kind}`,
    fields: [{ name: "name", label: "Name", required: true, hint: "Dots separate its parts, as in orders.eu." }],
    verb: "Create",
    async run({ name }) {
      await call("PUT", path`${kind}s/${name}`);
      location.hash = href(`${kind}s`, { name });
      return `The ${kind} “${name}” is ready.`;
    },
  });
}

/**
 * @param {Kind} kind
 * @param {string} name
 */
export function remove(kind, name) {
  const lost = kind === "queue" ? "Every message in it" : "Every message that waits for its subscribers";
  ask({
    title: `Delete the ${kind} “${name}”?`,
    text: `${lost} is deleted with it. This cannot be undone.`,
    verb: "Delete",
    destroys: true,
    async run() {
      await call("DELETE", path`${kind}s/${name}`);
      location.hash = href(`${kind}s`);
      return `Deleted the ${kind} “${name}”.`;
    },
  });
}

/**
 * @param {Kind} kind
 * @param {string} name
 */
export function send(kind, name) {
  ask({
    title: `Send to “${name}”`,
    fields: [
      { name: "text", label: "Text", type: "lines" },
      { name: "properties", label: "Properties", hint: 'A JSON object, such as {"region": "eu", "amount": 12}.' },
      { name: "correlation", label: "Correlation ID" },
      { name: "priority", label: "Priority", type: "number", value: "4", max: 9, required: true },
      { name: "seconds", label: "Time to live in seconds", type: "number", hint: "Empty or 0 never expires." },
      { name: "persistent", label: "Persistent", type: "checkbox", value: "on" },
    ],
    verb: "Send",
    async run({ text, properties, correlation, priority, seconds, persistent }) {
      const body = {
        text,
        properties: parseProperties(properties),
        correlation_id: correlation || undefined,
        priority: Number(priority),
        time_to_live: Number(seconds) * 1000 || undefined,
        persistent: persistent === "on",
      };
      await call("POST", path`${kind}s/${name}/messages`, { body, type: "application/vnd.cairnmq.message+json" });
      return `Sent a message to “${name}”.`;
    },
  });
}

/** @param {string} text */
function parseProperties(text) {
  try {
    return JSON.parse(text.trim() || "{}", (_name, value) => {
      if (Number.isInteger(value) && !Number.isSafeInteger(value))
        throw new Error("a number is too long; put it in quotes");
      return value;
    });
  } catch (cause) {
    throw new Error(`The properties cannot be read: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}
