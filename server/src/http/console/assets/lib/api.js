// Calls the broker's HTTP API.

const PATIENCE_MS = 15_000;

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * A path with each value as one segment.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * @param {string} route
 * @param {Query} query
 */
export function get(route, query = {}) {
  return call("GET", route, { query, signal: AbortSignal.timeout(PATIENCE_MS) });
}

/**
 * Resolves to the answer's JSON, or fails with words for the operator and the HTTP status as the cause.
 * @param {string} method
 * @param {string} route
 * @param {{query?: Query, body?: object, type?: string, signal?: AbortSignal}} options
 * @returns {Promise<any>}
 */
export async function call(method, route, { query = {}, body, type = "application/json", signal } = {}) {
  // A browser resolves such a segment, even when it is escaped, and the request would reach something else.
  if (route.split("/").some((part) => ["", ".", ".."].includes(part))) {
    throw new Error("A browser cannot address a name that is empty, “.” or “..”.");
  }
  const url = new URL(`../api/v1/${route}`, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) {
    if ((value ?? "") !== "") url.searchParams.set(name, String(value));
  }
  const headers = { accept: "application/json", ...(body && { "content-type": type }) };
  let response, text;
  try {
    response = await fetch(url, { method, headers, body: body && JSON.stringify(body), signal, cache: "no-store" });
    text = await response.text();
  } catch (cause) {
    const doubt = method === "GET" ? "" : " It may have carried out the request, so check before you repeat it.";
    throw new Error(`The broker does not answer.${doubt}`, { cause });
  }
  if (!response.ok) throw new Error(complaint(response, text), { cause: response.status });
  return text ? JSON.parse(text, keepLongs) : null;
}

/**
 * A 64-bit property would lose its last digits as a number.
 * @param {string} _name
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepLongs(_name, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}

/**
 * @param {Response} response
 * @param {string} text
 */
function complaint({ status, headers }, text) {
  if (status === 401) return "You are not logged in. Reload the page to log in.";
  const isOurs = headers.get("content-type")?.startsWith("application/json");
  const message = String((isOurs && JSON.parse(text).message) || `the answer was HTTP ${status}`);
  const sentence = /[.!?]$/.test(message) ? message : `${message}.`;
  return status === 403 ? `Not allowed: ${sentence}` : sentence[0].toUpperCase() + sentence.slice(1);
}
