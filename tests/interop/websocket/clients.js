// MQTT.js and stomp.js clients that close when their test ends, and keep what they receive.

import { EventEmitter, on } from "node:events";

import { Client } from "@stomp/stompjs";
import mqtt from "mqtt";
import { WebSocket } from "ws";

/** @import { TestContext } from "node:test" */
/** @import { IMessage, StompConfig, StompHeaders } from "@stomp/stompjs" */

/** @template T */
export class Inbox {
  #emitter = new EventEmitter();
  #items = on(this.#emitter, "item");

  /** @param {T} item */
  put(item) {
    this.#emitter.emit("item", item);
  }

  /** @returns {Promise<T>} */
  async take() {
    return (await this.#items.next()).value[0];
  }
}

/**
 * @param {TestContext} test
 * @param {string} url
 * @param {mqtt.IClientOptions} options
 */
export async function mqttClient(test, url, options = {}) {
  const client = mqtt.connect(`${url}/mqtt`, { reconnectPeriod: 0, ...options });
  test.after(() => client.endAsync(true));
  /** @type {Inbox<mqtt.IPublishPacket>} */
  const inbox = new Inbox();
  client.on("message", (_topic, _payload, packet) => inbox.put(packet));
  await new Promise((resolve, reject) => client.once("connect", resolve).once("error", reject));
  return { client, inbox };
}

/**
 * @param {TestContext} test
 * @param {string} url
 * @param {StompConfig} options
 */
export async function stompClient(test, url, options = {}) {
  const webSocketFactory = () => new WebSocket(`${url}/stomp`, ["v10.stomp", "v11.stomp", "v12.stomp"]);
  const client = new Client({ webSocketFactory, reconnectDelay: 0, ...options });
  test.after(() => client.deactivate());
  await new Promise((resolve, reject) => {
    client.configure({ onConnect: resolve, onStompError: reject, onWebSocketError: reject, onWebSocketClose: reject });
    client.activate();
  });

  /**
   * Resolves once the broker has the subscription.
   * @param {string} destination
   * @param {StompHeaders} headers
   */
  async function subscribe(destination, headers = {}) {
    /** @type {Inbox<IMessage>} */
    const inbox = new Inbox();
    const subscribed = new Promise((resolve) => client.watchForReceipt(destination, resolve));
    client.subscribe(destination, (message) => inbox.put(message), { ...headers, receipt: destination });
    await subscribed;
    return inbox;
  }
  return { client, subscribe };
}
