// Fetches the page's data every second.

/** @import { Live } from "./types.js" */

const TIMEOUT_MS = 3000;
/** A hidden tab shows only its title, so it asks less often. */
const HIDDEN_INTERVAL_MS = 4500;

/** @returns {Promise<Live | null>} */
async function load() {
  try {
    const response = await fetch(`live.json${location.search}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/**
 * @param {(live: Live | null) => void} receive Gets `null` if the proxy did not answer.
 * @returns {() => Promise<void>} Fetches at once, and drops any answer that is still on its way.
 */
export function subscribe(receive) {
  let [asked, answered, askedAt] = [0, 0, 0];
  async function refresh() {
    const number = ++asked;
    askedAt = performance.now();
    const live = await load();
    if (number !== asked) return;
    answered = number;
    receive(live);
  }
  new Worker("ticker.js").addEventListener("message", () => {
    const isDue = !document.hidden || performance.now() - askedAt >= HIDDEN_INTERVAL_MS;
    if (isDue && answered === asked) void refresh();
  });
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  return refresh;
}
