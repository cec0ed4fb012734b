// Starts a broker with one WebSocket connector on a free loopback port.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const BINARY = process.env.CAIRN_BINARY ?? fileURLToPath(new URL("../../../target/debug/cairnmq", import.meta.url));

/** @param {string} options The query of the connector's URI. */
export async function startBroker(options) {
  const store = await mkdtemp(join(tmpdir(), "cairnmq-check-"));
  const flags = ["run", "--data-dir", store, "--listen", `ws://127.0.0.1:0?${options}`];
  const child = spawn(BINARY, flags, { stdio: ["ignore", "ignore", "pipe"] });
  process.once("exit", () => child.kill("SIGKILL"));
  // The test runner ends a file that hangs with this signal, which would skip the line above.
  process.once("SIGTERM", () => process.exit(1));
  const ended = once(child, "close").finally(() => rm(store, { recursive: true }));
  let log = "";
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    child.stderr.on("data", (text) => {
      log += text;
      const announced = /listening on (ws:\S+) /.exec(log);
      if (announced) resolve(announced[1]);
    });
    ended.then(() => reject(new Error(`the broker did not start:\n${log}`)), reject);
  });
  async function stop() {
    child.kill();
    await ended;
  }
  return { url, stop };
}
