// Builds and updates elements. A string only ever becomes a text node, so nothing from the broker is read as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | boolean | undefined | (() => void)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes the children of `parent` look like `children`, touching only what differs, so that focus and selected text stay.
 * Siblings that come and go need a `data-key`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = keyed(nodes(children));
  const present = keyed([...parent.childNodes]);
  for (const [key, node] of present) if (!wanted.has(key)) parent.removeChild(node);
  let place = 0;
  for (const [key, fresh] of wanted) {
    const node = present.get(key) ?? fresh;
    if (node !== fresh) update(node, fresh);
    const there = parent.childNodes[place++] ?? null;
    if (there !== node) parent.insertBefore(node, there);
  }
}

/** @param {string} selector Of an element that index.html has. */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value !== undefined) set(element, name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {string} value
 */
function set(element, name, value) {
  // The Content-Security-Policy forbids the attribute, and allows the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
}

/** @param {Node[]} siblings */
function keyed(siblings) {
  /** @type {Map<string, Node>} */
  const map = new Map();
  siblings.forEach((node, place) => {
    const key = node instanceof HTMLElement ? node.dataset.key : undefined;
    map.set(key === undefined || map.has(`=${key}`) ? `${place} ${node.nodeName}` : `=${key}`, node);
  });
  return map;
}

/**
 * @param {Node} node
 * @param {Node} fresh
 */
function update(node, fresh) {
  if (node instanceof Text) {
    if (node.data !== fresh.textContent) node.textContent = fresh.textContent;
    return;
  }
  const [old, model] = /** @type {(HTMLElement | SVGElement)[]} */ ([node, fresh]);
  for (const name of old.getAttributeNames()) if (!model.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of model.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
  old.onclick = model.onclick;
  show(old, ...model.childNodes);
}
