// XA branches that have voted, and wait for their transaction manager.

import { call, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, time } from "../lib/format.js";
import { ask } from "../ui/dialog.js";
import { pagedList } from "../ui/list.js";
import { amount, button, buttons, code, heading } from "../ui/parts.js";

/** @import { Branch } from "../lib/types.js" */
/** @import { Shape } from "../ui/table.js" */

const OUTCOMES = {
  commit: {
    verb: "Commit",
    done: "Committed",
    effect: "Its sends are delivered, and what it acknowledged is deleted.",
  },
  rollback: {
    verb: "Roll back",
    done: "Rolled back",
    effect: "Its sends are deleted, and what it acknowledged returns.",
  },
};

/** @type {Shape<Branch>} */
const BRANCHES = {
  key: ({ xid }) => xid,
  empty: "No transaction is waiting for its manager.",
  columns: [
    { label: "XID", cell: (it) => code(it.xid, "long") },
    { label: "Prepared", cell: (it) => time(it.prepared_at) },
    { label: "Waiting for", number: true, cell: (it) => duration(it.age) },
    { label: "Sends", number: true, cell: (it) => amount(it.sends) },
    { label: "Acks", number: true, cell: (it) => amount(it.acknowledgements) },
    {
      cell: ({ xid }) =>
        buttons(
          button("Commit", () => settle(xid, "commit")),
          button("Roll back", () => settle(xid, "rollback"), "danger"),
        ),
    },
  ],
};

export function transactions() {
  const list = pagedList({ route: "transactions", title: h("h2", {}, "XA branches") }, BRANCHES);
  const top = heading("Prepared transactions", "Settle one here only if its transaction manager never will.");
  return { title: "Prepared transactions", parts: [top, list.element], load: list.load };
}

/**
 * @param {string} xid
 * @param {keyof OUTCOMES} outcome
 */
function settle(xid, outcome) {
  const { verb, done, effect } = OUTCOMES[outcome];
  ask({
    title: `${verb} ${xid}?`,
    text: `${effect} This cannot be undone, so do what the other resources of the transaction did.`,
    verb,
    destroys: true,
    async run() {
      await call("POST", path`transactions/${xid}/${outcome}`);
      return `${done} the transaction.`;
    },
  });
}
