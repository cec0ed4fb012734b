// The list of topics, and one topic with its subscribers.

import * as destination from "../actions/destination.js";
import * as subscription from "../actions/subscription.js";
import { get, path } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { href } from "../lib/route.js";
import { pagedList } from "../ui/list.js";
import { amount, badge, button, figures, heading, link, slot } from "../ui/parts.js";
import { LISTS, subscriberShape } from "./subscribers.js";

/** @import { Topic } from "../lib/types.js" */
/** @import { Shape } from "../ui/table.js" */

/** @type {Shape<Topic>} */
const TOPICS = {
  key: ({ name }) => name,
  empty: "No topics yet. One appears when a client first uses it.",
  columns: [
    {
      label: "Name",
      cell: ({ name, temporary }) => [link(name, href("topics", { name })), temporary && badge("temporary", "plain")],
    },
    { label: "Consumers", number: true, cell: (it) => amount(it.consumers) },
    { label: "Durable subscribers", number: true, cell: (it) => amount(it.durable_subscriptions) },
    { label: "In", number: true, cell: (it) => amount(it.enqueued) },
  ],
};

/** @param {URLSearchParams} query */
export function topics(query) {
  const name = query.get("name");
  if (name) return topic(name);
  const title = h("h2", {}, "All topics");
  const list = pagedList({ route: "topics", title, filter: { parameter: "search", hint: "Search by name" } }, TOPICS);
  const create = button("New topic", () => destination.create("topic"), "primary");
  const top = heading("Topics", "Each message goes to every subscriber. In counts since the broker started.", create);
  return { title: "Topics", parts: [top, list.element], load: list.load };
}

/** @param {string} name */
function topic(name) {
  const top = heading(
    name,
    link("All topics", href("topics")),
    button("Send", () => destination.send("topic", name), "primary"),
    button("New durable subscriber", () => subscription.create(name)),
    button("Delete topic", () => destination.remove("topic", name), "danger"),
  );
  const summary = slot();
  const lists = LISTS.map(({ state, label }) => {
    const title = h("h2", {}, label, " ", h("small", {}, "subscribers that mention this name"));
    return pagedList(
      { route: "subscriptions", query: { state, search: name }, title },
      { ...subscriberShape(state), empty: "None." },
    );
  });

  async function load() {
    /** @type {Topic} */
    const { consumers, durable_subscriptions, enqueued } = await get(path`topics/${name}`);
    const totals = figures(
      { label: "Consumers", value: count(consumers) },
      { label: "Durable subscribers", value: count(durable_subscriptions) },
      { label: "In", value: count(enqueued) },
    );
    show(summary, totals);
    await Promise.all(lists.map((list) => list.load()));
  }
  return { title: name, parts: [top, summary, ...lists.map((list) => list.element)], load };
}
