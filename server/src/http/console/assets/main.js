// Shows the page that the address names.

import { find } from "./lib/dom.js";
import { follow } from "./lib/poll.js";
import { here, href } from "./lib/route.js";
import { connections } from "./pages/connections.js";
import { overview } from "./pages/overview.js";
import { queues } from "./pages/queues.js";
import { scheduled } from "./pages/scheduled.js";
import { storage } from "./pages/storage.js";
import { subscribers } from "./pages/subscribers.js";
import { topics } from "./pages/topics.js";
import { transactions } from "./pages/transactions.js";

/** @import { Page } from "./lib/route.js" */

/** @type {Map<string, (query: URLSearchParams) => Page>} */
const SECTIONS = new Map(
  Object.entries({ queues, topics, subscribers, storage, connections, scheduled, transactions }),
);

function navigate() {
  const { section, query } = here();
  const page = (SECTIONS.get(section) ?? overview)(query);
  const current = href(SECTIONS.has(section) ? section : "");
  for (const link of find("aside nav").children)
    link.ariaCurrent = link.getAttribute("href") === current ? "page" : null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  document.title = `${page.title} · CairnMQ`;
  find("#page").replaceChildren(...page.parts);
  follow(page.load);
}

addEventListener("hashchange", () => {
  navigate();
  scrollTo(0, 0);
  find("main").focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  const search = /** @type {HTMLElement | null} */ (document.querySelector("input[type=search]"));
  if (event.key !== "/" || !search || document.activeElement?.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});

find("#skip").onclick = () => find("main").focus();
navigate();
