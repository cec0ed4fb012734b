import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { after, test } from "node:test";

import { WebSocket } from "ws";

import { startBroker } from "./broker.js";
import { Inbox, mqttClient, stompClient } from "./clients.js";

const TEXT = "新片上映 café";
// Longer than a WebSocket fragment, with NULs, and not UTF-8.
const BINARY = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 251));

const { url, stop } = await startBroker("allowedOrigins=https://app.example.com");
after(stop);

for (const protocolVersion of /** @type {const} */ ([3, 4, 5])) {
  test(`MQTT.js gets its own messages back at each QoS, at protocol level ${protocolVersion}`, async (t) => {
    const protocolId = protocolVersion === 3 ? "MQIsdp" : "MQTT";
    const { client, inbox } = await mqttClient(t, url, { protocolVersion, protocolId });
    const topic = `echo/${protocolVersion}`;
    await client.subscribeAsync(topic, { qos: 2 });
    for (const qos of /** @type {const} */ ([0, 1, 2])) {
      await client.publishAsync(topic, BINARY, { qos });
      const packet = await inbox.take();
      assert.deepEqual([packet.topic, packet.qos], [topic, qos]);
      assert.ok(BINARY.equals(Buffer.from(packet.payload)));
    }
  });
}

test("a persistent MQTT.js session gets what was published while it was away", async (t) => {
  const session = { clientId: "phone", clean: false };
  const before = await mqttClient(t, url, session);
  await before.client.subscribeAsync("news", { qos: 1 });
  await before.client.endAsync();
  await (await mqttClient(t, url)).client.publishAsync("news", TEXT, { qos: 1 });
  const back = await mqttClient(t, url, session);
  assert.equal((await back.inbox.take()).payload.toString(), TEXT);
});

test("stomp.js gets text and bytes back in order, also when it cuts its frames into pieces", async (t) => {
  const { client, subscribe } = await stompClient(t, url, { splitLargeFrames: true });
  assert.equal(client.connectedVersion, "1.2");
  const inbox = await subscribe("/queue/echo", { ack: "client-individual" });
  const texts = Array.from({ length: 200 }, (_, index) => `${index} ${TEXT.repeat(index * 10)}`);
  texts.forEach((body) => client.publish({ destination: "/queue/echo", body }));
  client.publish({ destination: "/queue/echo", binaryBody: BINARY });
  for (const text of texts) {
    const message = await inbox.take();
    assert.equal(message.body, text);
    message.ack();
  }
  assert.ok(BINARY.equals((await inbox.take()).binaryBody));
});

test("MQTT.js and stomp.js reach each other", async (t) => {
  const [device, page] = [await mqttClient(t, url), await stompClient(t, url)];
  const readings = await page.subscribe("/topic/up.*");
  await device.client.subscribeAsync("down/+", { qos: 1 });

  await device.client.publishAsync("up/kitchen", BINARY, { qos: 1 });
  const reading = await readings.take();
  assert.equal(reading.headers.destination, "/topic/up.kitchen");
  assert.ok(BINARY.equals(reading.binaryBody));

  page.client.publish({ destination: "/topic/down.kitchen", body: TEXT });
  const order = await device.inbox.take();
  assert.deepEqual([order.topic, order.payload.toString()], ["down/kitchen", TEXT]);
});

test("a bare WebSocket speaks STOMP, and gets each frame and heart-beat as one text message", async (t) => {
  const socket = new WebSocket(url);
  t.after(() => socket.terminate());
  /** @type {Inbox<string>} */
  const inbox = new Inbox();
  socket.on("message", (data, isBinary) => inbox.put(isBinary ? "binary" : data.toString()));
  await once(socket, "open");
  const send = `SEND\ndestination:/queue/bare\n\n${TEXT}\0`;
  socket.send("CONNECT\naccept-version:1.2\nhost:localhost\nheart-beat:0,100\n\n\0");
  socket.send(`${send.repeat(3)}SUBSCRIBE\nid:1\ndestination:/queue/bare\n\n\0`);

  const frames = [];
  while (frames.length < 4) {
    const message = await inbox.take();
    if (message !== "\n") frames.push(message.replace(/\n.*\n\n/s, " "));
  }
  assert.deepEqual(frames, ["CONNECTED \0", ...Array(3).fill(`MESSAGE ${TEXT}\0`)]);
  assert.equal(await inbox.take(), "\n");
  socket.close(1000);
  assert.equal((await once(socket, "close"))[0], 1000);
});

test("only pages of loopback and of the listed sites may connect", async () => {
  for (const origin of ["http://localhost:5173", "https://app.example.com"]) {
    const socket = new WebSocket(url, "mqtt", { origin });
    await once(socket, "open");
    socket.terminate();
  }
  await assert.rejects(once(new WebSocket(url, "mqtt", { origin: "https://other.example.com" }), "open"), /403/);
});
