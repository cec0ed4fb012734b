// Turns the broker's counters, as this tab has seen them, into the points of charts.

/** @import { Overview } from "./types.js" */

export const KEPT_MS = 600_000;

/** @type {Overview[]} */
let samples = [];

/** @param {Overview} sample */
export function record(sample) {
  const last = samples.at(-1);
  // A restart sets the counters back.
  if (last?.started_at !== sample.started_at || sample.now < last.now) samples = [];
  else if (sample.now - last.now < 500) return;
  samples = [...samples.filter(({ now }) => sample.now - now <= KEPT_MS), sample];
}

/** @param {(sample: Overview) => number} read */
export const levels = (read) => samples.map((sample) => ({ at: sample.now, value: read(sample) }));

/** @param {(sample: Overview) => number} read A counter. Gives its growth per second. */
export const rates = (read) =>
  changes((before, after) => ((read(after) - read(before)) * 1000) / (after.now - before.now));

/** In milliseconds. */
export const meanSyncs = () =>
  changes(({ sync: before }, { sync: after }) => {
    const syncs = after.count - before.count;
    return syncs > 0 ? (after.total_micros - before.total_micros) / syncs / 1000 : null;
  });

/** The upper bound, in milliseconds, of the histogram bucket that has the 99th percentile. */
export const slowSyncs = () =>
  changes(({ sync: before }, { sync: after }) => {
    const syncs = after.count - before.count;
    const bounded = after.buckets.filter(({ le_micros }) => le_micros !== null);
    const bucket = bounded.find(({ count }, place) => count - before.buckets[place].count >= syncs * 0.99);
    return syncs > 0 ? ((bucket ?? bounded.at(-1))?.le_micros ?? 0) / 1000 : null;
  });

/** @param {(before: Overview, after: Overview) => number | null} measure */
function changes(measure) {
  return samples.slice(1).map((after, place) => ({ at: after.now, value: measure(samples[place], after) }));
}
