// Draws when a request's tokens arrived.

import { shape, time } from "./view.js";

/** @import { Ended } from "./types.js" */

const BASE = 21; // the height of the timeline's axis

/**
 * The ends of the longest gap, counting the wait for the first token.
 * @param {Ended} request
 */
function longestGap({ log, arrivals }) {
  const ends = [...arrivals.map(([at]) => at), log.duration_ms];
  const gaps = ends.map((to, index) => ({ from: ends[index - 1] ?? 0, to }));
  return gaps.reduce((longest, gap) => (gap.to - gap.from > longest.to - longest.from ? gap : longest));
}

/** @param {Ended} request */
export function timeline(request) {
  const { log, arrivals } = request;
  const x = (/** @type {number} */ ms) => `${Math.min(100, (100 * ms) / Math.max(log.duration_ms, 0.001))}%`;
  /** @type {(kind: string, from: number, to: number, y?: number) => SVGElement} */
  const line = (kind, from, to, y = BASE) => shape("line", { class: kind, x1: x(from), x2: x(to), y1: y, y2: y });
  const events = arrivals.reduce((sum, [, events]) => sum + events, 0);
  const bars = arrivals.map(([at, together], index) => {
    // A slot is reasoning if it is over before the answer begins.
    const isReasoning = (arrivals[index + 1]?.[0] ?? at) <= (log.time_to_answer_ms ?? Infinity) - 1;
    const height = 4 + 16 * Math.min(1, Math.sqrt((4 * together) / events));
    const [kind, y2] = isReasoning ? ["reasoning", BASE + Math.min(height, 8)] : ["answer", BASE - height];
    return shape("line", { class: kind, x1: x(at), x2: x(at), y1: BASE, y2 });
  });
  const first = arrivals[0]?.[0] ?? log.duration_ms;
  const parts = [line("wait", 0, first), line("base", first, log.duration_ms), ...bars];
  if (request.stalled) {
    const { from, to } = longestGap(request);
    const label = `no token for ${time(Math.max(log.max_gap_ms ?? 0, log.ttft_ms ?? log.duration_ms))}`;
    parts.push(line("stall", from + (to - from) / 50, to - (to - from) / 50, BASE - 3));
    parts.push(shape("text", { x: x((from + to) / 2), y: 11 }, label));
  }
  if (log.outcome !== "ok") parts.push(shape("text", { x: "100%", y: BASE + 4 }, "✕"));
  return shape("svg", { role: "img", "aria-label": `${events} token events` }, ...parts);
}
