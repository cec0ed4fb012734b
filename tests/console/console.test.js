import assert from "node:assert/strict";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";

import { startBroker } from "../interop/websocket/broker.js";
import { stompClient } from "../interop/websocket/clients.js";
import { openTab, startBrowser } from "./browser.js";

/** @import { TestContext } from "node:test" */
/** @import { Page } from "playwright-core" */

const DEVICES = 30_000;
const markup = (/** @type {string} */ place) => `<img src=x onerror="alert('${place}')"></td><b>${place} & #%20</b>`;
const HOSTILE = {
  queue: markup("queue"),
  client: markup("client"),
  name: markup("name"),
  id: markup("id"),
  text: markup("text"),
  property: markup("property"),
};

const devices = Array.from({ length: DEVICES }, (_, number) => [
  `device-${String(number).padStart(5, "0")}`,
  "updates",
]);
const subscribers = [...devices, [HOSTILE.client, HOSTILE.name]];
const dump = [
  { line: "header", format: "cairnmq-dump", version: 1 },
  { line: "stream", id: 1, destination: "topic://firmware" },
  ...subscribers.map(([client_id, name], place) => ({
    line: "subscription",
    id: place + 1,
    stream: 1,
    client_id,
    name,
    offline_since: 1,
  })),
  {
    line: "message",
    destination: `queue://${HOSTILE.queue}`,
    id_text: HOSTILE.id,
    text: HOSTILE.text,
    properties: [{ name: "note", type: "string", value: HOSTILE.property }],
  },
  { line: "end", streams: 1, subscriptions: subscribers.length, records: 0, messages: 1 },
];

const flags = ["--config", fileURLToPath(new URL("activemq.xml", import.meta.url))];
const [broker, browser] = await Promise.all([startBroker("", { flags, dump }), startBrowser()]);
after(() => Promise.all([browser.close(), broker.stop()]));

/**
 * @param {TestContext} test
 * @param {string} place
 * @param {Parameters<typeof openTab>[3]} [options]
 */
const open = (test, place, options) => openTab(test, browser, `${broker.http}/#/${place}`, options);

/**
 * @param {string} route
 * @param {RequestInit} [request]
 */
const api = (route, request) => fetch(`${broker.http}/api/v1/${route}`, request);

/** @param {string} queue */
async function textsIn(queue) {
  const { items } = /** @type {{items: {message: {text: string}}[]}} */ (
    await (await api(`queues/${queue}/messages`)).json()
  );
  return items.map(({ message }) => message.text);
}

/**
 * @param {Page} page
 * @param {string} text
 */
const row = (page, text) => page.locator("tbody tr", { hasText: text });

/**
 * @param {Pick<Page, "getByRole">} within
 * @param {string} name
 */
const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/**
 * @param {Page} page
 * @param {string} verb
 * @param {Record<string, string>} fields
 */
async function answer(page, verb, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(new RegExp(`^${label}`)).fill(value);
  await press(dialog, verb);
  await dialog.waitFor({ state: "detached" });
}

test("an offline subscriber is found among thousands, and deleted only with consent", async (t) => {
  const page = await open(t, "");
  await page.getByRole("link", { name: "Subscribers" }).click();
  await page.getByRole("link", { name: "Offline durable" }).click();
  await press(page, "Next");
  await row(page, "device-00070").waitFor();
  assert.equal(await page.locator("tbody tr").count(), 50);

  await page.keyboard.press("/");
  await page.keyboard.type("device-29998");
  await press(row(page, "device-29998"), "Delete");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal((await api("subscriptions/device-29998/updates")).status, 200);

  await press(row(page, "device-29998"), "Delete");
  await answer(page, "Delete");
  await page.getByText("Nothing matches").waitFor();
  assert.equal((await api("subscriptions/device-29998/updates")).status, 404);
  assert.equal((await api("subscriptions/device-29999/updates")).status, 200);
});

test("a dead letter is retried to its origin", async (t) => {
  const { client, subscribe } = await stompClient(t, broker.url);
  const inbox = await subscribe("/queue/payments", { ack: "client-individual" });
  client.publish({
    destination: "/queue/payments",
    body: "pay 12",
    headers: { persistent: "true" },
    skipContentLengthHeader: true,
  });
  (await inbox.take()).nack();

  const page = await open(t, "queues");
  await page.getByRole("link", { name: "ActiveMQ.DLQ" }).click();
  await press(row(page, "pay 12"), "Retry");
  await answer(page, "Retry");
  assert.equal((await inbox.take()).body, "pay 12");
  await page.getByText("No messages are waiting.").waitFor();
});

test("markup in a message, its id, a client ID and a destination's name shows as text", async (t) => {
  const page = await open(t, "queues");
  /** @param {string[]} texts */
  async function seeAsText(...texts) {
    for (const text of texts) await page.getByText(text).last().waitFor();
    assert.equal(await page.locator("main img, dialog img").count(), 0);
  }
  await page.getByRole("link", { name: HOSTILE.queue }).click();
  await seeAsText(HOSTILE.queue, HOSTILE.id.slice(-15), HOSTILE.text);
  await press(page, "View");
  await seeAsText(HOSTILE.id, HOSTILE.text, HOSTILE.property);
  await answer(page, "Close");
  await page.getByRole("link", { name: "Storage" }).click();
  await seeAsText(`queue://${HOSTILE.queue}`);

  await stompClient(t, broker.url, { connectHeaders: { "client-id": markup("connected") } });
  await page.getByRole("link", { name: "Connections" }).click();
  await seeAsText(markup("connected"));

  await page.goto(`${broker.http}/console/#/subscribers?state=offline&search=onerror`);
  await seeAsText(HOSTILE.client, HOSTILE.name);
  await press(row(page, HOSTILE.client), "Delete");
  await seeAsText(`“${HOSTILE.name}” of “${HOSTILE.client}”?`);
  await answer(page, "Delete");
  await page.getByText("Nothing matches").waitFor();
});

test("a queue is created, sent to, paused, moved from, purged and deleted", async (t) => {
  const page = await open(t, "queues", { allowed: /status of (400|404)/ });
  await press(page, "New queue");
  await answer(page, "Create", { Name: "orders" });
  for (const [table, text] of ["tea", "milk", "cake", "soup"].entries()) {
    await press(page, "Send");
    await answer(page, "Send", { Text: text, Properties: JSON.stringify({ table }) });
  }
  await press(page, "Pause");
  await page.getByText("its consumers get none").waitFor();
  await press(row(page, "milk"), "Move");
  await answer(page, "Move", { "To the queue": "parked" });
  await press(row(page, "tea"), "Delete");
  await answer(page, "Delete");

  await press(page, "Purge");
  await page.getByRole("dialog").getByRole("textbox").fill("table =");
  await press(page.getByRole("dialog"), "Purge");
  await page
    .getByRole("dialog")
    .getByRole("alert")
    .getByText(/selector/i)
    .waitFor();
  await answer(page, "Purge", { "Only those": "table = 2" });
  assert.deepEqual([await textsIn("orders"), await textsIn("parked")], [["soup"], ["milk"]]);

  await press(page, "Delete queue");
  await answer(page, "Delete");
  assert.equal((await api("queues/orders")).status, 404);
});

test("a new durable subscriber collects messages, and is never replaced by accident", async (t) => {
  const page = await open(t, "subscribers", { allowed: /status of 404/ });
  await press(page, "New durable subscriber");
  await answer(page, "Create", { "Client ID": "audit", Name: "all", Topic: "prices.>" });
  await api("topics/prices.tea/messages", { method: "POST", body: "3.20", headers: { "content-type": "text/plain" } });
  await row(page, "3.20").waitFor();

  await page.getByRole("link", { name: "All subscribers" }).click();
  await press(page, "New durable subscriber");
  for (const [name, value] of Object.entries({ client: "audit", name: "all", topic: "other" }))
    await page.fill(`[name=${name}]`, value);
  await press(page, "Create");
  await page.getByText("already has a subscription").waitFor();
});

test("a scheduled message is deleted", async (t) => {
  const { client } = await stompClient(t, broker.url);
  client.publish({ destination: "/queue/reminders", body: "later", headers: { AMQ_SCHEDULED_DELAY: "3600000" } });
  const page = await open(t, "scheduled");
  await press(row(page, "queue://reminders"), "Delete");
  await answer(page, "Delete");
  await page.getByText("No message is scheduled.").waitFor();
});

test("an update keeps the focus and the selected text", async (t) => {
  await api("queues/steady-b", { method: "PUT" });
  const page = await open(t, "queues?search=steady");
  await page.getByRole("link", { name: "steady-b" }).focus();
  await page.evaluate("getSelection().selectAllChildren(document.activeElement)");
  await api("queues/steady-a", { method: "PUT" });
  await row(page, "steady-a").waitFor();
  assert.deepEqual(await page.evaluate("[document.activeElement.textContent, String(getSelection())]"), [
    "steady-b",
    "steady-b",
  ]);
});

test("a hidden tab asks for nothing until it is shown again", async (t) => {
  const page = await open(t, "transactions");
  await page.clock.install();
  await page.reload();
  await page.getByText("No transaction is waiting").waitFor();
  await page.evaluate(`Object.defineProperty(document, "hidden", { value: true, configurable: true })`);
  await page.evaluate("{ window.calls = 0; const real = fetch; fetch = (...given) => (calls++, real(...given)); 0 }");
  await page.clock.runFor(60_000);
  assert.equal(await page.evaluate("calls"), 0);
  assert.equal(
    await page.evaluate(`delete document.hidden; document.dispatchEvent(new Event("visibilitychange")); calls`),
    1,
  );
});

test("a broker that does not answer is reported, and the page recovers", async (t) => {
  const page = await open(t, "topics", { allowed: /ERR_INTERNET_DISCONNECTED/ });
  await row(page, "firmware").waitFor();
  await page.context().setOffline(true);
  await page.getByRole("alert").getByText("The broker does not answer.").waitFor();
  await page.context().setOffline(false);
  await page.getByRole("button", { name: "Live" }).waitFor();
  assert.ok(await page.locator("#problem").isHidden());
});

test("every page loads, and fits a phone", async (t) => {
  const page = await open(t, "", { viewport: { width: 375, height: 700 } });
  const sections = [
    "queues",
    "topics",
    "subscribers?state=offline",
    "storage",
    "connections",
    "scheduled",
    "transactions",
  ];
  const details = [
    "topics?name=firmware",
    `queues?name=${encodeURIComponent(HOSTILE.queue)}`,
    "subscribers?client=device-00001&name=updates",
  ];
  for (const place of ["", ...sections, ...details]) {
    await page.goto("about:blank");
    await page.goto(`${broker.http}/console/#/${place}`);
    await page.locator("#page:has(h1):not(:has(.loading))").waitFor();
    assert.ok(await page.locator("#problem").isHidden(), place);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 375, place);
  }
});
