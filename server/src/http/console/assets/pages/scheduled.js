// Messages that the broker will send later.

import { call, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, counted, duration, time } from "../lib/format.js";
import { ask } from "../ui/dialog.js";
import { pagedList } from "../ui/list.js";
import { button, buttons, code, destinationLink, heading, idEnd, muted } from "../ui/parts.js";

/** @import { Job } from "../lib/types.js" */
/** @import { Shape } from "../ui/table.js" */

/** @type {Shape<Job>} */
const JOBS = {
  key: ({ id }) => id,
  empty: "No message is scheduled.",
  columns: [
    { label: "Destination", cell: (it) => destinationLink(it.destination) },
    { label: "Due", cell: (it) => time(it.due) },
    { label: "In", cell: ({ due }) => (due > Date.now() ? duration(due - Date.now()) : "now") },
    { label: "Repeats", cell: repeats },
    { label: "Message ID", cell: (it) => idEnd(it.message_id) },
    { label: "Size", number: true, cell: (it) => bytes(it.size) },
    { cell: (it) => buttons(button("Delete", () => remove(it), "danger")) },
  ],
};

export function scheduled() {
  const list = pagedList({ route: "scheduled", title: h("h2", {}, "Next first") }, JOBS);
  const top = heading("Scheduled messages", "Sent with a delay, a period or a cron entry, and not yet due.");
  return { title: "Scheduled messages", parts: [top, list.element], load: list.load };
}

/** @param {Job} job */
function repeats({ cron, period, repeat }) {
  if (cron) return code(cron);
  if (repeat === 0) return muted("no");
  return `${repeat < 0 ? "always" : counted(repeat, "more time")}, every ${duration(period)}`;
}

/** @param {Job} job */
function remove({ id, destination, due }) {
  ask({
    title: "Delete this scheduled message?",
    text: `It is due for ${destination} at ${time(due)}. Neither it nor its repeats will be sent.`,
    verb: "Delete",
    destroys: true,
    async run() {
      await call("DELETE", path`scheduled/${id}`);
      return "Deleted the scheduled message.";
    },
  });
}
