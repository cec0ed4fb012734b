// Numbers, sizes and times as people read them.

export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
// Sweden writes dates as ISO 8601 does.
const stamp = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value */
export const short = (value) => compact.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} share From 0 to 1. */
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${count(share * 100)}%`);

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; value >= 1000; unit++) value /= 1024;
  return `${rounded.format(value)} ${units[unit]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${rounded.format(Math.max(ms, 0))} ms`;
  const seconds = Math.floor(ms / 1000);
  const parts = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  const named = parts.map((part, place) => part && `${count(part)} ${["d", "h", "min", "s"][place]}`);
  return named
    .slice(first, first + 2)
    .filter(Boolean)
    .join(" ");
}

/** @param {number | null | undefined} at Milliseconds since the epoch. A client may have set any number. */
export function time(at) {
  if (!at) return NONE;
  return Number.isNaN(new Date(at).getTime()) ? String(at) : stamp.format(at);
}

/** @param {number | null | undefined} at Milliseconds since the epoch. */
export const since = (at) => (at ? duration(Math.max(Date.now() - at, 1000)) : NONE);
