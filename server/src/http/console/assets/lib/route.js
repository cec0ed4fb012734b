// The address of a page, such as `#/queues?name=orders`. Names are in the query, where any character is safe.

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {Node[]} parts Its elements, which stay for as long as it is visible.
 * @property {() => Promise<unknown>} load Fetches the broker's state and shows it in them.
 */

/**
 * @param {string} section
 * @param {Record<string, string>} query
 */
export function href(section, query = {}) {
  const search = String(new URLSearchParams(query));
  return `#/${section}${search && `?${search}`}`;
}

export function here() {
  const [section, ...search] = location.hash.slice(2).split("?");
  return { section, query: new URLSearchParams(search.join("?")) };
}

/**
 * Notes a value in the address, so that a reload or the Back button finds it again.
 * @param {string} name
 * @param {string} value
 */
export function remember(name, value) {
  const { section, query } = here();
  if (value) query.set(name, value);
  else query.delete(name);
  history.replaceState(null, "", href(section, Object.fromEntries(query)));
}
