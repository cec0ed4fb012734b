// A line chart of the last minutes.

import { h, svg } from "../lib/dom.js";
import { NONE, duration } from "../lib/format.js";
import { KEPT_MS } from "../lib/history.js";

/** @import { Tone } from "./parts.js" */
/** @typedef {{at: number, value: number | null}} Point A null value breaks the line. */
/** @typedef {{label: string, tone: Tone, points: Point[]}} Line */

const SPANS_MS = [60_000, 120_000, 300_000, KEPT_MS];

/**
 * @param {string} title
 * @param {(value: number) => string} format
 * @param {Line[]} lines
 */
export function chart(title, format, ...lines) {
  const points = lines.flatMap((line) => line.points);
  const end = Math.max(0, ...points.map(({ at }) => at));
  const covered = end - Math.min(end, ...points.map(({ at }) => at));
  const span = SPANS_MS.find((span) => span >= covered) ?? KEPT_MS;
  const top = ceiling(Math.max(...points.map(({ value }) => value ?? 0), 0));

  const shapes = lines.flatMap(({ tone, points }) =>
    runs(points).flatMap((run) => {
      const places = run.map(({ at, value }) => [100 - ((end - at) / span) * 100, 100 - ((value ?? 0) / top) * 100]);
      const d = `M${places.map((place) => place.map((part) => part.toFixed(2))).join("L")}h0`;
      const area = `${d}V100H${places[0][0]}Z`;
      return [svg("path", { class: `area ${tone}`, d: area }), svg("path", { class: `line ${tone}`, d })];
    }),
  );
  const legend = lines.map(({ label, tone, points }) => {
    const value = points.at(-1)?.value ?? null;
    return h("span", { class: tone }, `${label} `, h("b", {}, value === null ? NONE : format(value)));
  });
  const rules = svg("path", { class: "rules", d: "M0,0H100M0,50H100M0,100H100" });
  const plot = h(
    "div",
    { class: "plot", "aria-hidden": "true" },
    h("div", { class: "levels" }, ...[top, top / 2, 0].map((level) => h("span", {}, format(level)))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, rules, ...shapes),
    h("div", { class: "times" }, h("span", {}, `${duration(span)} ago`), h("span", {}, "now")),
  );
  const header = h("header", {}, h("h2", {}, title));
  return h("section", { class: "card chart" }, header, h("div", { class: "legend" }, ...legend), plot);
}

/** @param {number} highest Gets a round number above it, whose half is round too. */
function ceiling(highest) {
  if (highest <= 0) return 2;
  const magnitude = 10 ** Math.floor(Math.log10(highest));
  return magnitude * ([2, 4, 6, 8].find((step) => step * magnitude >= highest) ?? 10);
}

/** @param {Point[]} points */
function runs(points) {
  /** @type {Point[][]} */
  const all = [[]];
  for (const point of points) {
    if (point.value === null) all.push([]);
    else all[all.length - 1].push(point);
  }
  return all.filter((run) => run.length > 0);
}
