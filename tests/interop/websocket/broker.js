// Starts a broker with one WebSocket connector and HTTP, each on a free loopback port.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const BINARY = process.env.CAIRN_BINARY ?? fileURLToPath(new URL("../../../target/debug/cairnmq", import.meta.url));

/**
 * @param {string} options The query of the connector's URI.
 * @param {{flags?: string[], dump?: object[]}} more Further flags, and the lines of a dump to start from.
 */
export async function startBroker(options, { flags: more = [], dump } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "cairnmq-check-"));
  const store = join(folder, "store");
  if (dump) {
    const file = join(folder, "dump.jsonl");
    await writeFile(file, dump.map((line) => `${JSON.stringify(line)}\n`).join(""));
    execFileSync(BINARY, ["load", file, "--into", store]);
  }
  const flags = [
    "run",
    "--data-dir",
    store,
    "--listen",
    `ws://127.0.0.1:0?${options}`,
    "--http",
    "127.0.0.1:0",
    ...more,
  ];
  const child = spawn(BINARY, flags, { stdio: ["ignore", "ignore", "pipe"] });
  process.once("exit", () => child.kill("SIGKILL"));
  // The test runner ends a file that hangs with this signal, which would skip the line above.
  process.once("SIGTERM", () => process.exit(1));
  const ended = once(child, "close").finally(() => rm(folder, { recursive: true }));
  let log = "";
  /** @type {string[]} */
  const [url, http] = await new Promise((resolve, reject) => {
    child.stderr.on("data", (text) => {
      log += text;
      const announced = /listening on (ws:\S+) .*listening on (http:\S+) /s.exec(log);
      if (announced) resolve(announced.slice(1));
    });
    ended.then(() => reject(new Error(`the broker did not start:\n${log}`)), reject);
  });
  async function stop() {
    child.kill();
    await ended;
  }
  return { url, http, stop };
}
