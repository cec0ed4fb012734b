// Who is connected.

import { h } from "../lib/dom.js";
import { since, time } from "../lib/format.js";
import { pagedList } from "../ui/list.js";
import { amount, badge, heading, name } from "../ui/parts.js";

/** @import { Connection } from "../lib/types.js" */
/** @import { Shape } from "../ui/table.js" */

const PROTOCOLS = new Map(Object.entries({ openwire: "OpenWire", mqtt: "MQTT", stomp: "STOMP", http: "HTTP" }));

/** @type {Shape<Connection>} */
const CONNECTIONS = {
  key: ({ id }) => id,
  empty: "No client is connected.",
  columns: [
    { label: "Client ID", cell: (it) => name(it.client_id) },
    { label: "Protocol", cell: (it) => badge(PROTOCOLS.get(it.protocol) ?? it.protocol, "plain") },
    { label: "User", cell: (it) => name(it.user) },
    { label: "Address", cell: (it) => name(it.address) },
    { label: "Consumers", number: true, cell: (it) => amount(it.consumers) },
    { label: "Producers", number: true, cell: (it) => amount(it.producers) },
    { label: "Transactions", number: true, cell: (it) => amount(it.transactions) },
    {
      label: "Connected for",
      number: true,
      cell: (it) => h("span", { title: time(it.connected_at) }, since(it.connected_at)),
    },
  ],
};

export function connections() {
  const filter = /** @type {const} */ ({ parameter: "search", hint: "Search client ID, user or address" });
  const list = pagedList({ route: "connections", title: h("h2", {}, "Oldest first"), filter }, CONNECTIONS);
  return {
    title: "Connections",
    parts: [heading("Connections", "The clients of every protocol."), list.element],
    load: list.load,
  };
}
