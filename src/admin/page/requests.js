// A row of the list of requests, and the status that it has there.

import { timeline } from "./timeline.js";
import { clock, element, time, words } from "./view.js";

/** @import { Ended, Head, Tone, Waiting } from "./types.js" */
/** @typedef {{label: string, mark: string, tone: Tone}} Status */

const AWAITED = { first_token: "its first token", next_token: "its next token", response: "its response" };

/**
 * Each has its own symbol, so that colour is never needed.
 * @param {Ended} request
 * @returns {Status}
 */
function endedStatus({ log, stalled, given_up: isGivenUp }) {
  const isLate = log.slo_missed.length > 0;
  if (log.outcome === "http_error") return { label: `HTTP ${log.status}`, mark: "✕", tone: "bad" };
  if (isGivenUp) return { label: "client gave up", mark: "✕", tone: "bad" };
  if (log.outcome === "client_cancelled" && !stalled) {
    return { label: `client cancelled${isLate ? ", over SLO" : ""}`, mark: "○", tone: isLate ? "bad" : "quiet" };
  }
  if (log.delivery === "buffered" && log.outcome === "ok") return { label: "buffered", mark: "■", tone: "bad" };
  if (log.outcome !== "ok" && log.outcome !== "client_cancelled") return { label: words(log.outcome), mark: "✕", tone: "bad" };
  if (stalled) return { label: "stalled", mark: "▲", tone: "bad" };
  if (log.delivery === "bursty") return { label: "bursty", mark: "◆", tone: "warn" };
  if (isLate) return { label: "over SLO", mark: "▲", tone: "bad" };
  if (log.delivery === "smooth") return { label: "smooth", mark: "✓", tone: "good" };
  return { label: log.operation === "other" ? "other" : (log.delivery ?? "no stream"), mark: "○", tone: "quiet" };
}

/** @param {Ended | Waiting} request */
export function statusOf(request) {
  /** @type {Status} */
  let status = { label: "waiting", mark: "…", tone: "warn" };
  if ("log" in request) status = endedStatus(request);
  else if (request.is_hanging) status = { label: "hanging", mark: "▲", tone: "bad" };
  return element("span", { class: `verdict ${status.tone}`, "data-mark": status.mark }, status.label);
}

/** @param {Waiting} request */
export const describeWait = ({ wait_ms: wait, awaited, is_connected: isConnected }) =>
  `${time(wait)} without ${isConnected ? AWAITED[awaited] : "a connection"}`;

/**
 * An id is unique only until the proxy restarts.
 * @param {Ended} request
 */
export const keyOf = ({ id, log }) => `${id} ${log.time}`;

/** @type {(head: Head, subject: string) => HTMLElement} */
const name = ({ route }, subject) =>
  element("span", { class: "name" }, element("b", {}, route), " ", element("span", { class: "quiet" }, subject));

/** @param {Ended} request */
export function endedRow(request) {
  const { log } = request;
  return element(
    "div",
    { class: "request", role: "button", tabindex: 0, "data-key": keyOf(request) },
    element("span", { class: "when quiet" }, clock(Date.parse(log.time) + request.offsets.end)),
    name(log, log.operation === "other" ? `${log.method} ${log.path}` : log.model),
    statusOf(request),
    element("span", { class: "ttft number" }, time(log.ttft_ms)),
    element("span", { class: "arrivals", "data-final": "" }, timeline(request)),
    element("span", { class: "total number" }, time(log.duration_ms)),
  );
}

/**
 * @param {Waiting} request
 * @param {number} place
 */
export function waitingRow(request, place) {
  return element(
    "div",
    { class: "request", role: "button", tabindex: 0, "data-place": place },
    element("span", { class: "when quiet" }, "not yet"),
    name(request, request.model),
    statusOf(request),
    element("span", { class: "waited" }, describeWait(request)),
  );
}
