// Keeps the visible page up to date: one round of requests at a time, and none while the tab is hidden.

import { find, show } from "./dom.js";

const PERIOD_MS = 2000;
const MOST_PERIODS = 15;

/** @type {() => Promise<unknown>} */
let load = () => Promise.resolve();
let round = 0;
let timer = 0;
let paused = false;
let periods = 1;

/** @param {() => Promise<unknown>} loader Fetches and shows the page that is visible from now on. */
export function follow(loader) {
  load = loader;
  report(null);
  refresh();
}

/** Updates the page at once. */
export async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  periods = 1;
  const problem = await load().then(
    () => null,
    (error) => String(error.message),
  );
  if (mine !== round) return;
  report(problem);
  timer = setTimeout(tick, periods * PERIOD_MS);
}

/** @param {number} calls How many this round took. A long search is repeated less often, so it costs the broker no more. */
export function slowDown(calls) {
  periods = Math.min(periods + calls - 1, MOST_PERIODS);
}

function tick() {
  if (!paused && !document.hidden) refresh();
}

/** @param {string | null} problem */
function report(problem) {
  show(find("#problem"), problem && (paused ? problem : `${problem} The console keeps trying.`));
  find("#problem").hidden = !problem;
  find("#page").classList.toggle("stale", Boolean(problem));
  const [state, label] = paused ? ["paused", "Paused"] : problem ? ["failed", "Stale"] : ["live", "Live"];
  find("#live").dataset.state = state;
  show(find("#live"), label);
}

document.addEventListener("visibilitychange", tick);
find("#live").onclick = () => {
  paused = !paused;
  refresh();
};
